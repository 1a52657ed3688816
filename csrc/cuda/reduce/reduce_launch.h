// Chooses a reduction's kernel and grid.
#pragma once

#include "cuda/reduce/reduce_kernels.h"

namespace bten::cuda {

// Backend::reduce for Max and Min.
void find_extrema(const ReducePlan& plan, Context& context);

// The exponent of the largest power of two in [1, limit] that `count` reaches.
inline int floor_bits(int64_t count, int limit = kBlockSize) {
  const auto bounded = static_cast<uint32_t>(std::clamp<int64_t>(count, 1, limit));
  return std::countr_zero(std::bit_floor(bounded));
}

// Into how many parts to cut the `loads` of each thread, when `tiles` blocks are busy already.
inline int64_t splits_for(int64_t tiles, int64_t loads) {
  constexpr int64_t kFewest = 4;  // fewer would not repay the second launch
  const int64_t most = loads / tuning().loads_per_split;
  return most < kFewest ? 1 : std::clamp<int64_t>(tuning().resident_blocks / tiles, 1, most);
}

// `loop`, with operand `k` a dense array of elements `width` wide.
template <int N>
Loop<N> with_dense_operand(Loop<N> loop, int k, int64_t width) {
  for (int d = 0; d < loop.rank; ++d) {
    loop.stride[d][k] = width;
    width *= loop.size[d];
  }
  return loop;
}

// Whether neighbouring terms lie closer together than neighbouring results, in any input.
inline bool runs_along(const ReducePlan& plan) {
  if (plan.kept.rank == 0 || plan.reduced.rank == 0) return plan.kept.rank == 0;
  const auto farthest = [&](const auto& strides) {
    return std::max(std::abs(strides[0]), plan.b ? std::abs(strides[1]) : 0);
  };
  return farthest(plan.reduced.stride[0]) <= farthest(plan.kept.stride[0]);
}

// These two call `in_steps(splits, start)`, which decides where the results of each split go,
// launches the kernel with `start(output, kept)`, and finishes what that leaves.
template <class Terms, class InSteps>
void reduce_along(const Terms& terms, const ReducePlan& plan, Context& context,
                  const InSteps& in_steps) {
  const RaggedOffsetCalculator<2> reduced(plan.reduced, Terms::kLanes, context);
  const int64_t outputs = plan.kept.count();
  // Four loads to a thread, but at least four threads to a row, which then read whole sectors.
  const int64_t threads = std::max(reduced.packs / 4, std::min<int64_t>(reduced.packs, 4));
  // A group within one warp needs no barrier.
  const bool warps_fill_gpu = outputs >= tuning().resident_blocks * kWarpsPerBlock;
  const int group_bits = floor_bits(threads, warps_fill_gpu ? kWarpSize : kBlockSize);
  const int64_t tiles = divide_up(outputs << group_bits, kBlockSize);
  const int64_t splits = splits_for(tiles, reduced.packs >> group_bits);
  in_steps(splits, [&](const typename Terms::Output& output, const Loop<3>& kept) {
    const OffsetCalculator<3> calculator(kept, context);
    launch({grid_for(tiles, 1).x, splits},
           ReduceAlong<Terms>{terms, output, calculator, outputs, reduced, group_bits, tiles});
  });
}

template <class Terms, class InSteps>
void reduce_across(const Terms& terms, const ReducePlan& plan, Context& context,
                   const InSteps& in_steps) {
  const OffsetCalculator<2> reduced(plan.reduced, context);
  const int64_t packs = divide_up(plan.kept.size[0], Terms::kLanes) * plan.kept.count(1);
  const int64_t count = plan.reduced.count();
  // A warp wide if there are that many columns, and wider if the rows would have too few terms.
  const int width_bits = std::max(floor_bits(2 * packs - 1, kWarpSize),
                                  floor_bits(kBlockSize) - floor_bits(count / 8));
  const int64_t tiles = divide_up(packs, int64_t{1} << width_bits);
  const int64_t splits = splits_for(tiles, count / (kBlockSize >> width_bits));
  in_steps(splits, [&](const typename Terms::Output& output, const Loop<3>& kept) {
    const RaggedOffsetCalculator<3> calculator(kept, Terms::kLanes, context);
    const Offsets<3> lane_stride{kept.stride[0][0], kept.stride[0][1], kept.stride[0][2]};
    launch({grid_for(tiles, 1).x, splits},
           ReduceAcross<Terms>{terms, output, calculator, lane_stride, reduced, count, width_bits,
                               tiles});
  });
}

}  // namespace bten::cuda
