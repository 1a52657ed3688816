// The kernel under copies, fills, casts, predicates and arithmetic.
//
// A body supplies `fetch<Lanes>(offsets)`, which only loads, and `finish<Lanes>(offsets, fetched)`,
// which computes and stores. A thread fetches several times before it finishes any.
#pragma once

#include "cuda/grid.h"
#include "cuda/offset_calculator.h"
#include "cuda/pack.h"

namespace bten::cuda {

template <class Body, int N, int Lanes, int Unroll>
struct PointwiseLoop {
  // One input needs more threads, unless it has long work to do on sixteen lanes.
  static constexpr int kMinBlocks = Lanes > 1 && N == 2 && (Lanes < 16 || Unroll > 1) ? 0 : 4;
  Body body;
  OffsetCalculator<N> calculator;
  int64_t packs;
  int tail;  // elements after the last pack; only a one-dimensional loop has any
  Offsets<N> element_stride;

  BTEN_DEVICE void operator()() const {
    for_each_batch<Unroll>(packs, [&](Batch<Unroll> batch) {
      const auto at = calculator.at(batch.positions());
      const auto fetched =
          each<Unroll>([&](int step) { return body.template fetch<Lanes>(at[step]); });
      batch.for_each([&](int step) { body.template finish<Lanes>(at[step], fetched[step]); });
    });
    if constexpr (Lanes > 1) {
      if (block_index().x != 0 || thread_index() >= tail) return;
      const int64_t element = packs * Lanes + thread_index();
      const auto at = each<N>([&](int k) { return element * element_stride[k]; });
      body.template finish<1>(at, body.template fetch<1>(at));
    }
  }
};

// With several `Lanes`, `loop` must divide into packs and each operand must suit them.
template <int Lanes, int Unroll = (Lanes > 1 ? 2 : 4), class Body, int N>
void launch_pointwise(const Body& body, const Loop<N>& loop, Context& context) {
  PointwiseLoop<Body, N, Lanes, Unroll> kernel{
      body,
      OffsetCalculator<N>(in_steps_of(Lanes, loop), context),
      loop.count() / Lanes,
      static_cast<int>(loop.size[0] % Lanes),
      {}};
  std::copy(loop.stride[0].begin(), loop.stride[0].end(), kernel.element_stride.items);
  launch(grid_for(kernel.packs, int64_t{Unroll} * kBlockSize), kernel);
}

// Whether each pack of operand `k` is one aligned access.
template <int N>
bool has_aligned_packs(const Loop<N>& loop, int k, const char* data, int width, int lanes) {
  return loop.stride[0][k] == width &&
         access_bytes(address_bits(data) | stride_bits(loop, k, 1)) >= width * lanes;
}

// Whether `loop` divides into packs, and each of those of its first operand is one aligned access.
template <int N>
bool divides_into_packs(const Loop<N>& loop, const char* first, int width, int lanes) {
  const bool divides = loop.size[0] % lanes == 0 || (loop.rank == 1 && loop.size[0] > lanes);
  return divides && has_aligned_packs(loop, 0, first, width, lanes);
}

// An operand that is read: aligned packs, or one element for all the lanes.
template <class T>
struct PackSource {
  const char* data;
  bool repeats;

  template <int N>
  static PackSource of(const Loop<N>& loop, int k, const char* data) {
    return {data, loop.stride[0][k] == 0};
  }

  template <int N>
  bool suits(const Loop<N>& loop, int k, int lanes) const {
    return repeats || has_aligned_packs(loop, k, data, sizeof(T), lanes);
  }

  template <int Lanes>
  BTEN_DEVICE Pack<T, Lanes> fetch(int64_t offset) const {
    if (Lanes == 1 || !repeats) return load<Pack<T, Lanes>>(data + offset);
    const T element = load<T>(data + offset);
    return Pack<T, Lanes>::of([&](int lane) { return lane == 0 ? element : T{}; });
  }

  // Completes what `fetch` gave. Doing so there would make the next load wait for this one.
  template <int Lanes>
  BTEN_DEVICE Pack<T, Lanes> spread(Pack<T, Lanes> fetched) const {
    return repeats ? Pack<T, Lanes>::filled(fetched.get(0)) : fetched;
  }
};

}  // namespace bten::cuda
