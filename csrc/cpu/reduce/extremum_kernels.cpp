#include "cpu/reduce/extremum_kernels.h"

#include "cpu/vec/across_lanes.h"

namespace bten::cpu::BTEN_ISA {

namespace {

template <class K, Coding How, bool WithPositions>
struct Extremes {
  using V = Vec<K>;
  static constexpr int64_t kCount = kLanes<V>, kWidth = sizeof(K);
  static constexpr Zeros kZeros = WithPositions ? Zeros::Tie : Zeros::Differ;
  static constexpr K kLowest = Keys<K>::kLowest;
  // A lane counts the steps that are left, so that the earliest has the largest number.
  static constexpr int64_t kMostSteps = 120;
  static constexpr int64_t kFewTerms = 16;

  // The best key of each lane, and the step at which it came.
  struct Lanes {
    V keys, steps_left;

    BTEN_INLINE void take(V key, V left) {
      if constexpr (WithPositions) steps_left = key > keys ? left : steps_left;
      keys = maximum(key, keys);
    }
  };

  template <class Bits>
  static BTEN_INLINE Bits key_at(const Keys<Bits>& keys, const char* from) {
    return keys.template of<How, kZeros>(load<Bits>(from));
  }

  static BTEN_INLINE void offer(Leaders leaders, int64_t i, K key, int64_t position) {
    const K old = load<K>(leaders.keys + i * kWidth);
    store(leaders.keys + i * kWidth, maximum(key, old));
    if constexpr (WithPositions) {
      leaders.positions[i] = key > old ? position : leaders.positions[i];
    }
  }

  // For tiles too small for a vector.
  template <bool AlongRows>
  static void one_by_one(const ExtremumCall& call) {
    const Keys<K> keys(call.ordering);
    for (int64_t r = 0; r < call.rows; ++r) {
      for (int64_t c = 0; c < call.columns; ++c) {
        const K key = key_at(keys, call.in.data + r * call.in.stride + c * kWidth);
        offer(call.leaders, AlongRows ? r : c, key, call.first + (AlongRows ? c : r));
      }
    }
  }

  // Whichever way floats are ordered, the winner or a NaN is an extreme of their bits, taken as
  // signed or unsigned integers. So only three vectors need keys.
  struct Candidates {
    static constexpr bool kAreQuick =
        How == Coding::Float && !WithPositions && (kWidth < 8 || BTEN_AVX512);
    V highest;
    Unsigned<V> low, high;

    static BTEN_INLINE Candidates at(const char* from) {
      return {load<V>(from), load<Unsigned<V>>(from), load<Unsigned<V>>(from)};
    }
    BTEN_INLINE void take(const char* from) {
      const auto bits = load<Unsigned<V>>(from);
      highest = maximum(highest, reinterpret<V>(bits));
      low = minimum(low, bits), high = maximum(high, bits);
    }
    BTEN_INLINE V best(const Keys<V>& keys) const {
      const auto key = [&](auto bits) BTEN_LAMBDA {
        return keys.template of<How, kZeros>(reinterpret<V>(bits));
      };
      return maximum(key(highest), maximum(key(low), key(high)));
    }
  };

  static void along_rows_of_floats(const ExtremumCall& given) {
    const ExtremumCall call = given;
    const Keys<V> keys(call.ordering);
    const int64_t last = (call.columns - kCount) * kWidth;
    for (int64_t r = 0; r < call.rows; ++r) {
      const char* row = call.in.data + r * call.in.stride;
      auto candidates = Candidates::at(row + last);
#pragma GCC unroll 2
      for (int64_t i = 0; i < last; i += kVectorBytes) candidates.take(row + i);
      offer(call.leaders, r, largest_lane(candidates.best(keys))[0], 0);
    }
  }

  static void along_rows(const ExtremumCall& given) {
    if (given.columns < kCount) return one_by_one<true>(given);
    if constexpr (Candidates::kAreQuick) {
      if (given.columns >= 4 * kCount) return along_rows_of_floats(given);
    }
    const ExtremumCall call = given;  // a copy, which no store can alias
    const Keys<V> keys(call.ordering);
    // The last vector overlaps the one before it. What it sees again cannot win again.
    const int64_t last = call.columns - kCount;
    for (int64_t r = 0; r < call.rows; ++r) {
      const char* row = call.in.data + r * call.in.stride;
      for (int64_t start = 0; start < call.columns; start += kMostSteps * kCount) {
        const int64_t end = std::min(start + kMostSteps * kCount, call.columns);
        V left = splat<V>(kMostSteps);
        Lanes best{splat<V>(kLowest), left};
        int64_t i = start;
        for (; i + 2 * kCount <= end; i += 2 * kCount, left -= 2) {
          prefetch_lines<2 * kVectorBytes>(row + i * kWidth + kStreamAhead);
          best.take(key_at(keys, row + i * kWidth), left);
          best.take(key_at(keys, row + (i + kCount) * kWidth), left - 1);
        }
        for (; i < end; i += kCount, left -= 1) {
          best.take(key_at(keys, row + std::min(i, last) * kWidth), left);
        }
        const V top = largest_lane(best.keys);
        int64_t position = 0;
        if constexpr (WithPositions) {
          const V candidates = best.keys == top ? best.steps_left : V{};
          const V earliest = largest_lane(candidates);
          position = std::min(start + (kMostSteps - earliest[0]) * kCount, last) +
                     std::countr_zero(lane_bits(candidates == earliest));
        }
        offer(call.leaders, r, top[0], call.first + position);
      }
    }
  }

  template <int Vectors, class Count = Whole>
  static BTEN_INLINE void strip(const ExtremumCall& call, int64_t column, Count lanes = {}) {
    const Keys<V> keys(call.ordering);
    char* leaders = call.leaders.keys + column * kWidth;
    Lanes best[Vectors];
    BTEN_UNROLL
    for (int v = 0; v < Vectors; ++v) best[v] = {load<V>(leaders + v * kVectorBytes), V{}};
    const char* from = call.in.data + column * kWidth;
    V left = splat<V>(static_cast<K>(WithPositions ? call.rows : 0));
    for (int64_t r = 0; r < call.rows; ++r, from += call.in.stride, left -= WithPositions ? 1 : 0) {
      prefetch_lines<Vectors * kVectorBytes>(from + call.ahead);
      BTEN_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        best[v].take(keys.template of<How, kZeros>(load_lanes<V>(from + v * kVectorBytes, lanes)),
                     left);
      }
    }
    BTEN_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      store(leaders + v * kVectorBytes, best[v].keys);
      if constexpr (WithPositions) {
        note_positions(call.leaders.positions + column + v * kCount, best[v].steps_left,
                       call.first + call.rows);
      }
    }
  }

  template <int Vectors>
  static BTEN_INLINE void strip_of_floats(const ExtremumCall& call, int64_t column) {
    const char* from = call.in.data + column * kWidth;
    Candidates candidates[Vectors];
    BTEN_UNROLL
    for (int v = 0; v < Vectors; ++v) candidates[v] = Candidates::at(from + v * kVectorBytes);
    for (int64_t r = 1; r < call.rows; ++r) {
      prefetch_lines<Vectors * kVectorBytes>(from + call.ahead);
      from += call.in.stride;
      BTEN_UNROLL
      for (int v = 0; v < Vectors; ++v) candidates[v].take(from + v * kVectorBytes);
    }
    const Keys<V> keys(call.ordering);
    BTEN_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      char* leaders = call.leaders.keys + column * kWidth + v * kVectorBytes;
      store(leaders, maximum(load<V>(leaders), candidates[v].best(keys)));
    }
  }

  static BTEN_INLINE void note_positions(int64_t* positions, V steps_left, int64_t end) {
    if (!any(steps_left > 0)) return;
    using Wide = Vec<int64_t>;
    const auto pieces = reinterpret<std::array<Vec<K, kLanes<Wide>>, 8 / kWidth>>(steps_left);
    for (const auto& piece : pieces) {
      const Wide left = convert<int64_t>(piece);
      store(positions, left > 0 ? end - left : load<Wide>(positions));
      positions += kLanes<Wide>;
    }
  }

  static void in_strips(ExtremumCall call) {
    constexpr int kStrip = 4, kManyRows = 7;
    for (int64_t rows = call.rows; rows > 0; rows -= call.rows) {
      call.rows = WithPositions ? std::min(rows, kMostSteps) : rows;
      int64_t column = 0;
      for (; column + kStrip * kCount <= call.columns; column += kStrip * kCount) {
        const bool by_candidates = Candidates::kAreQuick && call.rows >= kManyRows;
        by_candidates ? strip_of_floats<kStrip>(call, column) : strip<kStrip>(call, column);
      }
      if (call.columns < kCount) strip<1>(call, 0, column = call.columns);
      for (; column < call.columns; column += kCount) {
        strip<1>(call, std::min(column, call.columns - kCount));
      }
      call.in.data += call.rows * call.in.stride;
      call.first += call.rows;
    }
  }

  // Takes several short rows at a time as one, and returns how many rows that covered.
  static int64_t folded(const ExtremumCall& call) {
    const int64_t fold = divide_up(4 * kCount, call.columns), wide = fold * call.columns;
    if (call.in.stride != call.columns * kWidth || call.rows < 4 * fold) return 0;
    K keys[6 * kCount];
    int64_t steps[6 * kCount];
    const Leaders lanes{reinterpret_cast<char*>(keys), WithPositions ? steps : nullptr};
    start(lanes, wide, 0);
    in_strips({lanes,
               {call.in.data, wide * kWidth},
               wide,
               call.rows / fold,
               0,
               call.ordering,
               kStreamAhead});
    for (int64_t c = 0; c < call.columns; ++c) {
      std::pair<K, int64_t> best{kLowest, std::numeric_limits<int64_t>::min()};
      for (int64_t j = 0; j < fold; ++j) {
        const int64_t i = j * call.columns + c;
        best = std::max(best, {keys[i], WithPositions ? -(steps[i] * fold + j) : 0});
      }
      offer(call.leaders, c, best.first, call.first - best.second);
    }
    return call.rows / fold * fold;
  }

  static void down_columns(const ExtremumCall& given) {
    ExtremumCall call = given;
    const int64_t done = call.columns < 2 * kCount ? folded(call) : 0;
    call.in.data += done * call.in.stride;
    call.rows -= done;
    call.first += done;
    const int64_t terms = call.columns * call.rows;
    terms < kFewTerms ? one_by_one<false>(call) : in_strips(call);
  }

  static void start(Leaders leaders, int64_t count, int64_t first) {
    for_each_vector<kCount>(count, [&](int64_t i, auto lanes) BTEN_LAMBDA {
      store_lanes(leaders.keys + i * kWidth, splat<V>(kLowest), lanes);
    });
    if constexpr (WithPositions) std::fill_n(leaders.positions, count, first);
  }

  static void merge(Leaders leaders, Leaders later, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      offer(leaders, i, load<K>(later.keys + i * kWidth), WithPositions ? later.positions[i] : 0);
    }
  }

  static void decode(char* data, int64_t count, const Ordering& ordering) {
    const Keys<V> keys(ordering);
    for_each_vector<kCount>(count, [&](int64_t i, auto lanes) BTEN_LAMBDA {
      char* at = data + i * kWidth;
      store_lanes(at, keys.template element<How>(load_lanes<V>(at, lanes)), lanes);
    });
  }

  static ExtremumKernels kernels() {
    if constexpr (WithPositions) {
      return {along_rows, down_columns, start, merge, nullptr};
    } else {
      return {along_rows, down_columns, start, merge, decode};
    }
  }
};

}  // namespace

ExtremumKernels extremum_kernels(Dtype dtype, bool with_positions) {
  return with_keys(dtype, [=]<class K, Coding How>(K, std::integral_constant<Coding, How>) {
    return with_positions ? Extremes<K, How, true>::kernels() : Extremes<K, How, false>::kernels();
  });
}

}  // namespace bten::cpu::BTEN_ISA
