// Reshaping a plan's loops on the host, before they become kernel parameters.
#pragma once

#include <functional>

#include "core/loop.h"
#include "cuda/launch_shape.h"

namespace bten::cuda {

// Wraps `loop` in the dimensions of `other` from `first` outwards, with `strides(theirs)`.
template <int N, int M, class Strides>
void add_dimensions(Loop<N>& loop, const Loop<M>& other, const Strides& strides, int first = 0) {
  for (int d = first; d < other.rank; ++d) loop.add_outer(other.size[d], strides(other.stride[d]));
}

// `loop` with its first `M` operands; any further ones stand still.
template <int M, int N>
Loop<M> first_operands(const Loop<N>& loop) {
  Loop<M> result;
  add_dimensions(result, loop, [](const auto& strides) {
    typename Loop<M>::Offsets first{};
    std::copy_n(strides.begin(), std::min(M, N), first.begin());
    return first;
  });
  return result;
}

// The strides of operand `k` from dimension `first` outwards, or-ed for access_bytes.
template <int N>
uint64_t stride_bits(const Loop<N>& loop, int k, int first = 0) {
  uint64_t bits = 0;
  for (int d = first; d < loop.rank; ++d) bits |= static_cast<uint64_t>(loop.stride[d][k]);
  return bits;
}

// `loop`, taking `lanes` innermost iterations at a step and leaving out any remainder.
template <int N>
Loop<N> in_steps_of(int64_t lanes, const Loop<N>& loop) {
  typename Loop<N>::Offsets step = loop.stride[0];
  for (int64_t& stride : step) stride *= lanes;
  Loop<N> steps;
  steps.add_outer(loop.size[0] / lanes, step);
  add_dimensions(steps, loop, std::identity{}, 1);
  return steps;
}

// The widest word that can move the innermost run of `loop`, or `width` if an operand has no run.
// `bits` is every address and outside stride of the operands, or-ed.
template <int N>
int widest_word(const Loop<N>& loop, int width, uint64_t bits) {
  for (int k = 0; k < N; ++k) {
    if (loop.stride[0][k] != width) return width;
    bits |= stride_bits(loop, k, 1);
  }
  return access_bytes(bits | static_cast<uint64_t>(loop.size[0] * width));
}

}  // namespace bten::cuda
