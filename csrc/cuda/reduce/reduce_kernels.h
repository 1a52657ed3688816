// The two ways to sum: along the direction in which the input is contiguous, or across it.
//
// The blocks along y split the terms and each write a partial sum. Nothing is atomic, so the order
// of additions follows from the loops alone.
#pragma once

#include "cuda/block.h"
#include "cuda/grid.h"
#include "cuda/offset_calculator.h"
#include "cuda/reduce/reduce_terms.h"

namespace bten::cuda {

struct SumOutput {
  char* data;
  int64_t split_stride;
  Dtype dtype;      // that of the sums, or for float32 sums also float16 or bfloat16
  int64_t divisor;  // 1 unless these are finished means

  template <class V>
  BTEN_DEVICE void put(int64_t offset, V sum) const {
    char* to = data + block_index().y * split_stride + offset;
    if constexpr (kIsComplex<V>) {
      const auto count = static_cast<Real<V>>(divisor);
      if (divisor != 1) sum = {sum.re / count, sum.im / count};
    } else if constexpr (kIsFloat<V>) {
      if (divisor != 1) sum /= static_cast<V>(divisor);
    }
    if constexpr (std::is_same_v<V, float>) {
      if (dtype == Dtype::Float16) return store(to, stored_as<Float16>(sum));
      if (dtype == Dtype::BFloat16) return store(to, stored_as<BFloat16>(sum));
    }
    store(to, sum);
  }
};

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

// Calls `add(fetch(calculator.at(i)))`, in order, for the i below `count` that fall to one of
// `members` threads in this block and as many in each other split.
template <class Terms, int N, class Fetch, class Add>
BTEN_DEVICE void add_share(const OffsetCalculator<N>& calculator, int64_t count, int member,
                           int members, const Fetch& fetch, const Add& add) {
  constexpr int kUnroll = Terms::kUnroll;
  const int stride = members * static_cast<int>(grid_size().y);
#pragma unroll 1
  for (int64_t i = block_index().y * members + member; i < count; i += kUnroll * stride) {
    const auto has = [&](int step) { return step == 0 || step * stride < count - i; };
    const auto at =
        calculator.at(each<kUnroll>([&](int step) { return i + (has(step) ? step * stride : 0); }));
    const auto fetched = each<kUnroll>(
        [&](int step) { return has(step) ? fetch(at[step]) : typename Terms::Fetched{}; });
    unrolled<kUnroll>([&](int step) { add(fetched[step]); });
  }
}

// 2**group_bits neighbouring threads make each sum.
template <class Terms>
struct SumAlong {
  Terms terms;
  SumOutput output;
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
      typename Terms::Sum sum{};
      add_share<Terms>(
          reduced.calculator, exists ? reduced.packs : 0, member, group,
          [&](Offsets<3> at) {
            return terms.fetch(base[0] + at[0], base[1] + at[1],
                               reduced.valid_lanes(at, Terms::kLanes));
          },
          [&](const auto& fetched) { sum = plus(sum, sum_of_lanes<Terms>(fetched)); });
      sum = sum_in_groups(sum, group);
      if (exists && member == 0) output.put(base[2], sum);
    });
  }
};

// A block is 2**width_bits threads wide, each with a pack of sums, and its rows share the terms.
template <class Terms>
struct SumAcross {
  using Sum = typename Terms::Sum;
  using Sums = Pack<Sum, Terms::kLanes>;
  static constexpr int kMinBlocks = sizeof(Sums) > 32 ? 3 : 4;
  Terms terms;
  SumOutput output;
  RaggedOffsetCalculator<3> kept;
  int64_t out_stride;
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
      Sums sums{};
      add_share<Terms>(
          reduced, exists ? count : 0, row, kBlockSize >> width_bits,
          [&](Offsets<2> at) { return terms.fetch(base[0] + at[0], base[1] + at[1], valid); },
          [&](const auto& fetched) {
            sums = Sums::of(
                [&](int lane) { return plus(sums.get(lane), Terms::term(fetched, lane)); });
          });
      sums = sum_of_rows(sums, width);
      if (!exists || row != 0) return;
      unrolled<Terms::kLanes>([&](int lane) {
        if (lane < valid) output.put(base[2] + lane * out_stride, sums.get(lane));
      });
    });
  }

  // Folds the upper half of the rows onto the lower until the first has it all.
  static BTEN_DEVICE Sums sum_of_rows(Sums sums, int width) {
    BTEN_SHARED SharedArray<Sums, kBlockSize / 2> upper;
#pragma unroll 1
    for (int half = kBlockSize / 2; half >= width; half /= 2) {
      if (thread_index() >= half && thread_index() < 2 * half) {
        upper.set(thread_index() - half, sums);
      }
      block_barrier();
      if (thread_index() < half) {
        const Sums other = upper.get(thread_index());
        sums = Sums::of([&](int lane) { return plus(sums.get(lane), other.get(lane)); });
      }
      block_barrier();
    }
    return sums;
  }
};

}  // namespace bten::cuda
