// The two ways to reduce: along the direction in which the input is contiguous, or across it.
//
// The blocks along y split the terms and each write a partial result. Nothing is atomic, so the
// order of additions follows from the loops alone.
//
// `Terms` says what is combined, and how (sum_terms.h, extrema.cu):
//   fetch(a offset, b offset, valid)   loads the first `valid` of kLanes, and only loads
//   term(fetched, lane), of_lanes(fetched)   give the `Result` of one lane, or of them all
//   identity(), combined(a, b)
//   Output::put(offsets in `kept`, result)
// With kFindsPositions, the offset of b is the number of an iteration of `reduced`.
#pragma once

#include "cuda/block.h"
#include "cuda/grid.h"
#include "cuda/offset_calculator.h"
#include "cuda/pack.h"

namespace bten::cuda {

// A loop whose innermost dimension is taken `lanes` at a step. The last operand is the coordinate
// in that dimension, which says how much of the final pack is there.
template <int N>
struct RaggedOffsetCalculator {
  OffsetCalculator<N + 1> calculator;
  int64_t packs;
  int64_t length;

  RaggedOffsetCalculator(const Loop<N>& loop, int lanes, Context& context) : length(loop.size[0]) {
    const auto extended = [](const auto& strides) {
      typename Loop<N + 1>::Offsets result{};
      std::copy(strides.begin(), strides.end(), result.begin());
      return result;
    };
    auto step = extended(loop.stride[0]);
    step[N] = 1;
    for (int64_t& stride : step) stride *= lanes;
    Loop<N + 1> steps;
    steps.add_outer(divide_up(length, lanes), step);
    add_dimensions(steps, loop, extended, 1);
    calculator = OffsetCalculator<N + 1>(steps, context);
    packs = steps.count();
  }

  BTEN_DEVICE int valid_lanes(Offsets<N + 1> at, int lanes) const {
    return length - at[N] < lanes ? static_cast<int>(length - at[N]) : lanes;
  }
};

// Calls `take(fetch(calculator.at(i)))`, in order, for the i below `count` that fall to one of
// `members` threads in this block and as many in each other split.
template <class Terms, int N, class Fetch, class Take>
BTEN_DEVICE void take_share(const OffsetCalculator<N>& calculator, int64_t count, int member,
                            int members, const Fetch& fetch, const Take& take) {
  constexpr int kUnroll = Terms::kUnroll;
  const int64_t split = block_index().y, splits = grid_size().y;
  int stride = members * static_cast<int>(splits);
  int64_t first = split * members;
  if (Terms::kFindsPositions && splits > 1) {
    // Each split takes one stretch, so that the first split with an extreme has its first position.
    const int64_t length = count / splits;
    stride = members;
    first = split * length;
    if (split + 1 < splits) count = first + length;
  }
#pragma unroll 1
  for (int64_t i = first + member; i < count; i += kUnroll * stride) {
    const auto has = [&](int step) { return step == 0 || step * stride < count - i; };
    const auto at =
        calculator.at(each<kUnroll>([&](int step) { return i + (has(step) ? step * stride : 0); }));
    const auto fetched = each<kUnroll>(
        [&](int step) { return has(step) ? fetch(at[step]) : typename Terms::Fetched{}; });
    unrolled<kUnroll>([&](int step) {
      if (Terms::kIgnoresZeros || has(step)) take(fetched[step]);
    });
  }
}

template <class Terms, int M, int N>
BTEN_DEVICE auto fetch_terms(const Terms& terms, Offsets<M> kept, Offsets<N> reduced, int valid) {
  return terms.fetch(kept[0] + reduced[0], (Terms::kFindsPositions ? 0 : kept[1]) + reduced[1],
                     valid);
}

// 2**group_bits neighbouring threads make each result.
template <class Terms>
struct ReduceAlong {
  using Result = typename Terms::Result;
  static constexpr int kMinBlocks = Terms::kFindsPositions ? 3 : 4;
  Terms terms;
  typename Terms::Output output;
  OffsetCalculator<3> kept;
  int64_t outputs;
  RaggedOffsetCalculator<2> reduced;
  int group_bits;
  int64_t tiles;

  BTEN_DEVICE void operator()() const {
    const int group = 1 << group_bits, member = thread_index() & (group - 1);
    for_each_tile(tiles, [&](int64_t tile) {
      const int64_t number = (tile * kBlockSize + thread_index()) >> group_bits;
      const bool exists = number < outputs;
      const Offsets<3> base = kept.at(exists ? number : 0);
      Result result = Terms::identity();
      take_share<Terms>(
          reduced.calculator, exists ? reduced.packs : 0, member, group,
          [&](Offsets<3> at) {
            return fetch_terms(terms, base, at, reduced.valid_lanes(at, Terms::kLanes));
          },
          [&](const auto& fetched) { result = Terms::combined(result, terms.of_lanes(fetched)); });
      result = combine_in_groups(result, group,
                                 [](Result a, Result b) { return Terms::combined(a, b); });
      if (exists && member == 0) output.put(base, result);
    });
  }
};

// A block is 2**width_bits threads wide, each with a pack of results, and its rows share the terms.
template <class Terms>
struct ReduceAcross {
  using Results = Pack<typename Terms::Result, Terms::kLanes>;
  static constexpr int kMinBlocks = sizeof(Results) > 32 || Terms::kFindsPositions ? 3 : 4;
  Terms terms;
  typename Terms::Output output;
  RaggedOffsetCalculator<3> kept;
  Offsets<3> lane_stride;
  OffsetCalculator<2> reduced;
  int64_t count;
  int width_bits;
  int64_t tiles;

  BTEN_DEVICE void operator()() const {
    const int width = 1 << width_bits, row = thread_index() >> width_bits;
    for_each_tile(tiles, [&](int64_t tile) {
      const int64_t pack = tile * width + (thread_index() & (width - 1));
      const bool exists = pack < kept.packs;
      const Offsets<4> base = kept.calculator.at(exists ? pack : 0);
      const int valid = kept.valid_lanes(base, Terms::kLanes);
      Results results = Results::filled(Terms::identity());
      take_share<Terms>(
          reduced, exists ? count : 0, row, kBlockSize >> width_bits,
          [&](Offsets<2> at) { return fetch_terms(terms, base, at, valid); },
          [&](const auto& fetched) {
            results = Results::of([&](int lane) {
              return Terms::combined(results.get(lane), terms.term(fetched, lane));
            });
          });
      results = of_all_rows(results, width);
      if (!exists || row != 0) return;
      unrolled<Terms::kLanes>([&](int lane) {
        const auto at = each<3>([&](int k) { return base[k] + lane * lane_stride[k]; });
        if (lane < valid) output.put(at, results.get(lane));
      });
    });
  }

  // Folds the upper half of the rows onto the lower until the first has it all.
  static BTEN_DEVICE Results of_all_rows(Results results, int width) {
    BTEN_SHARED SharedArray<Results, kBlockSize / 2> upper;
#pragma unroll 1
    for (int half = kBlockSize / 2; half >= width; half /= 2) {
      if (thread_index() >= half && thread_index() < 2 * half) {
        upper.set(thread_index() - half, results);
      }
      block_barrier();
      if (thread_index() < half) {
        const Results other = upper.get(thread_index());
        results = Results::of(
            [&](int lane) { return Terms::combined(results.get(lane), other.get(lane)); });
      }
      block_barrier();
    }
    return results;
  }
};

}  // namespace bten::cuda
