// A dot product for each edge. Floats add in the lanes of 64 bytes, whatever the registers hold.
#include "cpu/kernels.h"
#include "cpu/segment/entry_block.h"
#include "cpu/vec/across_lanes.h"
#include "cpu/vec/elements.h"

namespace bten::cpu::BTEN_ISA {

namespace {

// The rows of one head of one edge.
template <class T, bool Tied>
struct Pair {
  const char *a, *b;
  const char *scaled = nullptr, *other = nullptr;
  Number<T> scale{1};

  // The products in the columns that `read` gives from the start of a row.
  template <class Read>
  BTEN_INLINE auto products(const Read& read) const {
    const auto all = times(read(a), read(b));
    if constexpr (Tied) {
      return if_tied(scale * read(scaled), read(other), all);
    } else {
      return all;
    }
  }
};

// `Width` lanes take the columns in turn. Fewer lanes give the same sum if they hold every column.
template <int Width, class T, bool Tied>
BTEN_INLINE Number<T> dot_in_lanes(const Pair<T, Tied>& pair, int64_t span) {
  constexpr int kLanes = std::min(Width, kFullLanes<T>), kRegisters = Width / kLanes;
  Values<T, kLanes> totals[kRegisters] = {};
  const auto add = [&](int k, int64_t column, auto count) BTEN_LAMBDA {
    totals[k] += pair.products([=](const char* row) BTEN_LAMBDA {
      return load_values<T, kLanes>(row + column * sizeof(T), count);
    });
  };
  int64_t column = 0;
  for (; column + Width <= span; column += Width) {
    BTEN_UNROLL
    for (int k = 0; k < kRegisters; ++k) add(k, column + k * kLanes, Whole{});
  }
  BTEN_UNROLL
  for (int k = 0; k < kRegisters; ++k, column += kLanes) {
    if (column < span) add(k, column, std::min<int64_t>(span - column, kLanes));
  }
  BTEN_UNROLL
  for (int half = kRegisters / 2; half > 0; half /= 2) {
    BTEN_UNROLL
    for (int k = 0; k < half; ++k) totals[k] += totals[k + half];
  }
  return sum_of_lanes(totals[0]);
}

template <class T, bool Tied>
BTEN_INLINE auto dot_in_order(const Pair<T, Tied>& pair, int64_t span) {
  Number<DotResult<T>> total{};
  for (int64_t column = 0; column < span; ++column) {
    const auto read = [=](const char* row)
                          BTEN_LAMBDA { return load_value<T>(row + column * sizeof(T)); };
    total = plus(total, cast_value<DotResult<T>>(pair.products(read)));
  }
  return total;
}

// `Span` is that of a plan with one head, where the compiler is to know it, and otherwise 0.
template <class T, int Width, bool Tied, int Span = 0>
void dot_edges(const PairDotPlan& given, int64_t begin, int64_t end) {
  constexpr int64_t kMostPrefetched = 1024;  // the hardware follows a longer row by itself
  const PairDotPlan plan = given;
  const int64_t span = Span != 0 ? Span : plan.span, heads = Span != 0 ? 1 : plan.heads;
  const int64_t head_bytes = span * sizeof(T), out_bytes = heads * sizeof(DotResult<T>);
  const int64_t prefetched = std::min(heads * head_bytes, kMostPrefetched);
  const int64_t ahead = std::clamp<int64_t>(4096 / prefetched, 6, EntryBlock::kMostAhead);
  const auto prefetch = [&](const char* row) BTEN_LAMBDA {
    for (int64_t at = 0; at < prefetched; at += kCacheLine) __builtin_prefetch(row + at);
    if (prefetched > 16) __builtin_prefetch(row + prefetched - 1);
  };

  EntryBlock a_rows, b_rows;
  for (; begin < end; begin += EntryBlock::kEntries) {
    const int64_t count = std::min(EntryBlock::kEntries, end - begin);
    a_rows.list(plan.a_rows, begin, count, end);
    b_rows.list(plan.b_rows, begin, count, end);
    for (int64_t e = 0; e < count; ++e) {
      prefetch(plan.a[a_rows.at[e + ahead]]);
      // Edges that are grouped or sorted come to the same row many times running.
      const int64_t later = b_rows.at[e + ahead];
      if (prefetched <= kCacheLine || later != b_rows.at[e + ahead - 1]) prefetch(plan.b[later]);
      const int64_t i = a_rows.at[e], j = b_rows.at[e];
      char* out = plan.out + (begin + e) * out_bytes;
      for (int64_t head = 0; head < heads; ++head, out += sizeof(DotResult<T>)) {
        const int64_t at = head * head_bytes;
        Pair<T, Tied> pair{plan.a[i] + at, plan.b[j] + at};
        if constexpr (Tied) {
          const Ties& ties = plan.ties;
          pair.scaled = ties.at_source[i] + at, pair.other = ties.at_target[j] + at;
          if (!ties.scales_source) std::swap(pair.scaled, pair.other);
          if (ties.scale.data != nullptr)
            pair.scale = load<T>(ties.scale[begin + e] + head * sizeof(T));
        }
        if constexpr (Width == 1) {
          store_value<DotResult<T>>(out, dot_in_order(pair, span));
        } else {
          store_value<T>(out, dot_in_lanes<Width>(pair, span));
        }
      }
    }
  }
}

using DotKernel = void (*)(const PairDotPlan&, int64_t, int64_t);

// Rows so short that loops over their length would cost more than their loads.
DotKernel short_row_kernel(int64_t span) {
  switch (span) {
    case 1: return dot_edges<float, 1, false, 1>;
    case 2: return dot_edges<float, 1, false, 2>;
    case 3: return dot_edges<float, 1, false, 3>;
    case 4: return dot_edges<float, 4, false, 4>;
    case 8: return dot_edges<float, 8, false, 8>;
    case 16: return dot_edges<float, 16, false, 16>;
    case 32: return dot_edges<float, 16, false, 32>;
    case 64: return dot_edges<float, 16, false, 64>;
    default: return nullptr;
  }
}

template <class T, bool Tied>
DotKernel dot_kernel(const PairDotPlan& plan) {
  if constexpr (kIsFloat<T>) {
    constexpr int kWidth = 64 / sizeof(Number<T>);
    if constexpr (std::is_same_v<T, float> && !Tied) {
      if (const DotKernel kernel = short_row_kernel(plan.span); kernel && plan.heads == 1)
        return kernel;
      if (plan.span >= 4 && plan.span <= 8) return dot_edges<T, 8, Tied>;
    }
    if (plan.span >= 4) return dot_edges<T, kWidth, Tied>;
  }
  return dot_edges<T, 1, Tied>;
}

}  // namespace

void pair_dot(const PairDotPlan& plan, Context&) {
  const DotKernel kernel = with_type(plan.dtype, [&]<class T>(T) {
    if constexpr (std::is_floating_point_v<T>) {
      if (plan.ties.at_source.data != nullptr) return dot_kernel<T, true>(plan);
    }
    return dot_kernel<T, false>(plan);
  });
  const int64_t row_bytes =
      std::max<int64_t>(plan.heads * plan.span * width_of(plan.dtype), kCacheLine);
  parallel_ranges(plan.edges, threads_for(2 * plan.edges * row_bytes, plan.edges),
                  [&](int64_t begin, int64_t end) { kernel(plan, begin, end); });
}

}  // namespace bten::cpu::BTEN_ISA
