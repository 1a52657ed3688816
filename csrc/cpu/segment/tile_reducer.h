// The one loop behind every TileKernel.
#pragma once

#include "cpu/segment/entry_block.h"
#include "cpu/segment/strip.h"
#include "cpu/segment/tile_kernels.h"

namespace bten::cpu::BTEN_ISA {

// Winner is a maximum that also gives its row, and Tied is a sum over ties.
enum class Fold { Sum, Product, Extreme, Winner, Tied };

// Where the strips of a tile lie in a row, in bytes: half of them from each end.
template <class T, int N, int S>
class EvenStrips {
 public:
  BTEN_INLINE EvenStrips(Range columns, int64_t span)
      : first_(columns.begin * sizeof(T)),
        end_(columns.end * sizeof(T)),
        weight_(columns.begin / span * sizeof(T)),
        weighs_columns_(span == 1) {}

  BTEN_INLINE int64_t operator[](int k) const {
    constexpr int64_t kBytes = Strip<T, N>::kBytes;
    return 2 * k < S ? first_ + k * kBytes : end_ - (S - k) * kBytes;
  }

  // Calls use(k, the weights of strip k) for each strip.
  template <class Use>
  BTEN_INLINE void with_weights(const char* weights, const Use& use) const {
    if (S * N > 1 && weighs_columns_) {
      BTEN_UNROLL
      for (int k = 0; k < S; ++k) use(k, Strip<T, N>::read(weights + (*this)[k]));
    } else {
      const auto weight = Strip<T, N>::all_from(weights + weight_);
      BTEN_UNROLL
      for (int k = 0; k < S; ++k) use(k, weight);
    }
  }

 private:
  int64_t first_, end_, weight_;
  bool weighs_columns_;
};

// The same for a tile of whole heads, where no strip lies in two. Spare strips repeat the last.
template <class T, int N, int S>
class HeadStrips {
 public:
  BTEN_INLINE HeadStrips(Range columns, int64_t span) {
    int64_t head = columns.begin / span, within = 0;
    for (int k = 0; k < S; ++k) {
      columns_[k] = (head * span + std::min(within, span - N)) * sizeof(T);
      weights_[k] = head * sizeof(T);
      within += N;
      if (within >= span && (head + 1) * span < columns.end) ++head, within = 0;
    }
  }

  BTEN_INLINE int64_t operator[](int k) const { return columns_[k]; }

  template <class Use>
  BTEN_INLINE void with_weights(const char* weights, const Use& use) const {
    BTEN_UNROLL
    for (int k = 0; k < S; ++k) use(k, Strip<T, N>::all_from(weights + weights_[k]));
  }

 private:
  int64_t columns_[S], weights_[S];
};

template <class T, int N, int S, Fold How, class Strips>
class TileReducer {
 public:
  static void run(const SegmentPlan& plan, Range columns, Range segments) {
    const TileReducer reducer(plan, columns);
    if constexpr (N == 1 && (How == Fold::Sum || How == Fold::Extreme)) {
      if (plan.rows.data == nullptr && plan.weights.data == nullptr && plan.skipped_row < 0) {
        return reducer.reduce_consecutive(segments);
      }
    }
    int64_t begin = plan.offsets[segments.begin];
    Listed listed;
    listed.first = listed.end = begin;
    listed.last = plan.offsets[segments.end];
    for (int64_t s = segments.begin; s < segments.end; ++s) {
      const int64_t end = plan.offsets[s + 1];
      reducer.reduce(s, begin, end, listed);
      begin = end;
    }
  }

  // A sum that skips no row, and reads `rows` and any `edges` where they lie, as Index.
  template <class Index, bool Weighted>
  static void run_direct(const SegmentPlan& plan, Range columns, Range segments) {
    const TileReducer reducer(plan, columns);
    int64_t begin = plan.offsets[segments.begin];
    for (int64_t s = segments.begin; s < segments.end; ++s) {
      const int64_t end = plan.offsets[s + 1];
      reducer.sum_directly<Index, Weighted>(s, begin, end);
      begin = end;
    }
  }

 private:
  using Part = Strip<T, N>;
  using V = typename Part::Value;
  using Row = std::conditional_t<N == 1, int64_t, Signed<Real<V>>>;

  static constexpr int64_t kCoreCacheBytes = int64_t{256} * 1024;
  static constexpr int kLines = divide_up(S * Part::kBytes, kCacheLine);
  // Enough entries to keep every line that the cache can fetch at once under way.
  static constexpr int kAhead =
      std::clamp(64 / kLines / (How == Fold::Tied ? 2 : 1), 6, int{EntryBlock::kMostAhead});

  // The entries from `first` to `end`, of those up to `last`.
  struct Listed {
    EntryBlock rows, edges;
    int64_t first, end, last;
  };

  BTEN_INLINE TileReducer(const SegmentPlan& plan, Range columns)
      : plan_(plan),
        columns_(columns),
        strips_(columns, plan.span),
        misses_cache_(plan.table_rows * plan.columns * int64_t{sizeof(T)} > kCoreCacheBytes) {}

  template <class Body>
  static BTEN_INLINE void each_strip(const Body& body) {
    BTEN_UNROLL
    for (int k = 0; k < S; ++k) body(k);
  }

  // A minimum is the maximum of the opposites.
  BTEN_INLINE V oriented(V x) const {
    if constexpr (How != Fold::Extreme) {
      return x;
    } else {
      using Bits = Unsigned<V>;
      const Bits flip = kHasIntegerLanes<V> ? Bits(~Bits{}) : sign_bit<V>();
      return reinterpret<V>(
          Bits(reinterpret<Bits>(x) ^ (plan_.combine == Combine::Min ? flip : Bits{})));
    }
  }

  static BTEN_INLINE V identity() {
    if constexpr (How == Fold::Extreme) {
      using Limits = std::numeric_limits<Number<T>>;
      return Part::all(Limits::has_infinity ? -Limits::infinity() : Limits::lowest());
    } else {
      return Part::all(Number<T>{How == Fold::Product});
    }
  }

  BTEN_INLINE V folded(V total, V term) const {
    if constexpr (How == Fold::Extreme) {
      term = oriented(term);
      const V larger = term > total ? term : total;
      return term != term ? term : larger;
    } else {
      return How == Fold::Product ? times(total, term) : plus(total, term);
    }
  }

  BTEN_INLINE void prefetch_tile(const char* row) const {
    const char* first = row + columns_.begin * sizeof(T);
    const char* last = row + columns_.end * sizeof(T) - 1;
    BTEN_UNROLL
    for (int line = 0; line < kLines; ++line) {
      __builtin_prefetch(2 * line < kLines ? first + line * kCacheLine
                                           : last - (kLines - line) * kCacheLine);
    }
    if (S * Part::kBytes > 16) __builtin_prefetch(last);
  }

  BTEN_INLINE bool reads_edges() const {
    return plan_.weights.data != nullptr || (How == Fold::Tied && plan_.ties.scale.data != nullptr);
  }

  BTEN_INLINE void list_more(Listed& listed) const {
    const int64_t count = std::min(EntryBlock::kEntries, listed.last - listed.end);
    listed.first = std::exchange(listed.end, listed.end + count);
    listed.rows.list(plan_.rows, listed.first, count, listed.last);
    if (reads_edges()) listed.edges.list(plan_.edges, listed.first, count, listed.last);
  }

  BTEN_INLINE void prefetch(const Listed& listed, int64_t i) const {
    const int64_t row = listed.rows.at[i];
    if (How != Fold::Tied || plan_.table.data != nullptr) prefetch_tile(plan_.table[row]);
    if constexpr (How == Fold::Tied) prefetch_tile(plan_.ties.at_source[row]);
    if (reads_edges()) {
      const RowArray& weights =
          How != Fold::Tied || plan_.weights.data != nullptr ? plan_.weights : plan_.ties.scale;
      __builtin_prefetch(weights[listed.edges.at[i]]);
    }
  }

  // Calls use(k, term) for each strip of an entry.
  template <class Use>
  BTEN_INLINE void with_terms(const int64_t& edge, int64_t row, const Use& use) const {
    const char* from = plan_.table[row];
    if (plan_.weights.data == nullptr) {
      return each_strip([&](int k) BTEN_LAMBDA { use(k, Part::read(from + strips_[k])); });
    }
    strips_.with_weights(plan_.weights[edge], [&](int k, V weight) BTEN_LAMBDA {
      use(k, times(weight, Part::read(from + strips_[k])));
    });
  }

  BTEN_INLINE void add_ties(V (&totals)[S], int64_t s, const int64_t& edge, int64_t row) const {
    const Ties& ties = plan_.ties;
    V terms[S];
    if (plan_.table.data == nullptr) {
      each_strip([&](int k) BTEN_LAMBDA { terms[k] = Part::all(1); });
    } else {
      with_terms(edge, row, [&](int k, V term) BTEN_LAMBDA { terms[k] = term; });
    }
    const char *scaled = ties.at_source[row], *other = ties.at_target[s];
    if (!ties.scales_source) std::swap(scaled, other);
    const auto add = [&](int k, V candidate) BTEN_LAMBDA {
      totals[k] += if_tied(candidate, Part::read(other + strips_[k]), terms[k]);
    };
    if (ties.scale.data == nullptr) {
      return each_strip([&](int k) BTEN_LAMBDA { add(k, Part::read(scaled + strips_[k])); });
    }
    strips_.with_weights(ties.scale[edge], [&](int k, V scale) BTEN_LAMBDA {
      add(k, scale * Part::read(scaled + strips_[k]));
    });
  }

  BTEN_INLINE void write_winners(int64_t s, const Row (&winners)[S]) const {
    const IndexArray out = plan_.winners;
    each_strip([&](int k) BTEN_LAMBDA {
      const int64_t first = s * plan_.columns + strips_[k] / int64_t{sizeof(T)};
      const auto rows = reinterpret<std::array<Lane<Row>, N>>(winners[k]);
      if (out.width == 4) {
        std::copy_n(rows.begin(), N, reinterpret_cast<int32_t*>(out.data) + first);
      } else {
        for (int i = 0; i < N; ++i) reinterpret_cast<int64_t*>(out.data)[first + i] = rows[i];
      }
    });
  }

  BTEN_INLINE void start(int64_t s, V (&totals)[S]) const {
    if (plan_.start.data == nullptr) {
      each_strip([&](int k) BTEN_LAMBDA { totals[k] = identity(); });
    } else {
      each_strip([&](int k) BTEN_LAMBDA {
        totals[k] = oriented(Part::read(plan_.start[s] + strips_[k]));
      });
    }
  }

  template <class Index, bool Weighted>
  BTEN_INLINE void sum_directly(int64_t s, int64_t begin, int64_t end) const {
    const Unaligned<Index> rows{plan_.rows.data}, edges{plan_.edges.data};
    V totals[S];
    start(s, totals);
    for (int64_t p = begin; p < end; ++p) {
      const int64_t later = std::min(p + kAhead, plan_.entries - 1);
      if (misses_cache_) prefetch_tile(plan_.table[rows[later]]);
      const char* from = plan_.table[rows[p]];
      if constexpr (Weighted) {
        if (edges.data != nullptr) __builtin_prefetch(plan_.weights[edges[later]]);
        const char* weights = plan_.weights[edges.data != nullptr ? edges[p] : p];
        strips_.with_weights(weights, [&](int k, V weight) BTEN_LAMBDA {
          totals[k] += weight * Part::read(from + strips_[k]);
        });
      } else {
        each_strip([&](int k) BTEN_LAMBDA { totals[k] += Part::read(from + strips_[k]); });
      }
    }
    finish(s, totals, end - begin);
  }

  // Short rows that lie in order need neither a list nor a prefetch.
  BTEN_INLINE void reduce_consecutive(Range segments) const {
    int64_t row = plan_.offsets[segments.begin];
    for (int64_t s = segments.begin; s < segments.end; ++s) {
      const int64_t end = plan_.offsets[s + 1], terms = end - row;
      V totals[S];
      start(s, totals);
      for (; row < end; ++row) {
        each_strip([&](int k) BTEN_LAMBDA {
          totals[k] = folded(totals[k], Part::read(plan_.table[row] + strips_[k]));
        });
      }
      finish(s, totals, terms);
    }
  }

  BTEN_INLINE void reduce(int64_t s, int64_t begin, int64_t end, Listed& listed) const {
    V totals[S];
    Row winners[S] = {};
    start(s, totals);
    int64_t terms = 0;
    const auto take = [&](const int64_t& edge, int64_t row) BTEN_LAMBDA {
      if constexpr (How == Fold::Tied) {
        add_ties(totals, s, edge, row);
      } else if constexpr (How == Fold::Winner) {
        const Row number = splat<Row>(static_cast<Lane<Row>>(row));
        each_strip([&](int k) BTEN_LAMBDA {
          const V term = Part::read(plan_.table[row] + strips_[k]);
          if (terms == 0) totals[k] = term, winners[k] = number;
          winners[k] = term > totals[k] ? number : winners[k];
          totals[k] = term > totals[k] ? term : totals[k];
        });
      } else {
        with_terms(edge, row,
                   [&](int k, V term) BTEN_LAMBDA { totals[k] = folded(totals[k], term); });
      }
      ++terms;
    };
    while (begin < end) {
      if (begin == listed.end) list_more(listed);
      const int64_t stop = std::min(end, listed.end) - listed.first;
      for (int64_t i = begin - listed.first; i < stop; ++i) {
        prefetch(listed, i + kAhead);
        if (listed.rows.at[i] != plan_.skipped_row) take(listed.edges.at[i], listed.rows.at[i]);
      }
      begin = listed.first + stop;
    }

    if constexpr (How == Fold::Winner) write_winners(s, winners);
    finish(s, totals, terms);
  }

  BTEN_INLINE void finish(int64_t s, V (&totals)[S], int64_t terms) const {
    if (plan_.sizes.data != nullptr && columns_.begin == 0) plan_.sizes.set(s, terms);
    char* out = plan_.out[s];
    if constexpr (How == Fold::Tied) {
      if (plan_.shared.data != nullptr) {
        return each_strip([&](int k) BTEN_LAMBDA {
          const V count = totals[k] > 1 ? totals[k] : Part::all(1);
          Part::write(out + strips_[k], Part::read(plan_.shared[s] + strips_[k]) / count);
        });
      }
    }
    if (terms == 0) {
      if (plan_.if_empty[s] == out) return;
      using Bytes = Vec<char, std::min<int>(Part::kBytes, kVectorBytes)>;
      return each_strip([&](int k) BTEN_LAMBDA {
        for (int64_t at = strips_[k]; at < strips_[k] + Part::kBytes; at += sizeof(Bytes)) {
          store(out + at, load<Bytes>(plan_.if_empty[s] + at));
        }
      });
    }
    if constexpr (How == Fold::Sum) {
      if (plan_.mean) {
        each_strip([&](int k)
                       BTEN_LAMBDA { totals[k] = mean_of(totals[k], terms + plan_.counts_start); });
      }
    }
    each_strip([&](int k) BTEN_LAMBDA { Part::write(out + strips_[k], oriented(totals[k])); });
  }

  const SegmentPlan plan_;  // a copy, which no store can change
  const Range columns_;
  const Strips strips_;
  const bool misses_cache_;
};

}  // namespace bten::cpu::BTEN_ISA
