// table[indices] += data, in index order.
#include "cpu/indexing/scatter_add.h"

#include "cpu/indexing/scatter_sorted.h"
#include "cpu/indexing/scatter_team.h"

#include "core/functors.h"

namespace bten::cpu::BTEN_ISA {

namespace {

// Adds rows of `From` to rows of `To`: the same dtype, or float32 for a narrow float.
template <class To, class From>
struct ElementAdd {
  static constexpr int64_t kBytes = sizeof(To);
  static constexpr int64_t span() { return 1; }
  BTEN_INLINE void operator()(char* to, const char* from) const {
    const auto sum = plus(load_value<To>(to), load_value<From>(from));
    store(to, to_stored<To>(in_range_of<To>(sum)));
  }
};

// A complex number, or a row of two.
template <class T>
struct PairAdd {
  static constexpr int64_t kBytes = 2 * sizeof(T);
  static constexpr int64_t span() { return 1; }
  BTEN_INLINE void operator()(char* to, const char* from) const {
    store(to, load<Vec<T, 2>>(to) + load<Vec<T, 2>>(from));
  }
};

template <class T>
struct RunAdd {
  int64_t bytes;
  BTEN_INLINE int64_t span() const { return bytes; }

  template <int Bytes>
  BTEN_INLINE int64_t add_vectors(char* to, const char* from, int64_t i) const {
    constexpr int kCount = Bytes / sizeof(T);
    for (; i + Bytes <= bytes; i += Bytes) {
      const auto sum = plus(load_values<T, kCount>(to + i), load_values<T, kCount>(from + i));
      store_values<T, kCount>(to + i, in_range_of<T>(sum));
    }
    return i;
  }

  // No masked tail: a duplicate's load could not be forwarded from a masked store.
  BTEN_INLINE void operator()(char* to, const char* from) const {
    int64_t i = add_vectors<16>(to, from, add_vectors<kVectorBytes>(to, from, 0));
    for (; i < bytes; i += sizeof(T)) ElementAdd<T, T>{}(to + i, from + i);
  }
};

template <class To, class From>
struct NestAdd {
  const Loop<2>* row;
  int64_t count;
  static constexpr int64_t span() { return 1; }
  BTEN_INLINE void operator()(char* to, const char* from) const {
    for_each_iteration(*row, 0, count, [=](auto at) BTEN_LAMBDA {
      ElementAdd<To, From>{}(to + at[0] * int64_t{sizeof(To) / sizeof(From)}, from + at[1]);
    });
  }
};

template <class To, class From>
bool add_partition(char* table, ScatterPartition& partition) {
  constexpr int kWiden = std::countr_zero(sizeof(To) / sizeof(From));
  const Loop<2>& inner = partition.inner;
  if (inner.rank == 0) return partition.for_each_row<kWiden>(table, ElementAdd<To, From>{});
  if constexpr (kWiden == 0) {
    if (inner.is_run(0, sizeof(To)) && inner.is_run(1, sizeof(To))) {
      if constexpr (std::is_floating_point_v<To>) {
        if (inner.size[0] == 2) return partition.for_each_row(table, PairAdd<To>{});
      }
      return partition.for_each_row(table, RunAdd<To>{inner.size[0] * int64_t{sizeof(To)}});
    }
  }
  return partition.for_each_row<kWiden>(table, NestAdd<To, From>{&inner, inner.count()});
}

template <class To, class From>
void add_in_place(char* table, const IndexPlan& plan, const Loop<2>& row, Context& context) {
  partition_scatter(plan, row, context, [table](ScatterPartition& partition) {
    return add_partition<To, From>(table, partition);
  });
}

// Integers add in any order, so threads that cannot divide a small table fill one each.
template <class T>
void add_integers(const IndexPlan& plan, const Loop<2>& row, Context& context) {
  const int64_t bytes = plan.table_bytes, added = plan.entries * row.count() * int64_t{sizeof(T)};
  const int threads = private_table_threads(plan, added);
  if (threads <= scatter_threads(plan, context)) {
    return add_in_place<T, T>(plan.table, plan, row, context);
  }
  scatter_into_private_tables(
      plan, row, threads, context,
      [&](char* table, ScatterPartition& partition) {
        std::memset(table, 0, bytes);
        return add_partition<T, T>(table, partition);
      },
      [](char* to, const char* from, int64_t count) { RunAdd<T>{count}(to, from); });
}

// Adds into a float32 copy of the whole table.
template <class T>
void add_in_wide_copy(const IndexPlan& plan, const Loop<2>& row, Context& context) {
  constexpr int kCount = kFullLanes<T>;
  constexpr int64_t kWidth = sizeof(T);
  using Bits = Stored<T, kCount>;
  const int64_t count = plan.table_bytes / kWidth;
  char* wide = context.scratch(count * 4);
  const auto for_each_piece = [&](const auto& visit) {
    parallel_ranges(count, threads_for(count * 6, count), [&](int64_t begin, int64_t end) {
      for_each_vector<kCount>(end - begin, [&](int64_t i, auto lanes) BTEN_LAMBDA {
        visit((begin + i) * kWidth, wide + (begin + i) * 4, lanes);
      });
    });
  };
  // The gaps of a table are not its own, and may change meanwhile.
  char* before = plan.table_is_dense ? plan.table : context.scratch(plan.table_bytes);
  if (!plan.table_is_dense) std::memcpy(before, plan.table, plan.table_bytes);
  for_each_piece([=](int64_t at, char* sums, auto lanes) BTEN_LAMBDA {
    store_values<float, kCount>(sums, load_values<T, kCount>(before + at, lanes), lanes);
  });
  add_in_place<float, T>(wide, plan, row, context);
  for_each_piece([before, table = plan.table](int64_t at, char* sums, auto lanes) BTEN_LAMBDA {
    const auto old = load_lanes<Bits>(before + at, lanes);
    const auto sum = load_values<float, kCount>(sums, lanes);
    // An untouched NaN keeps its payload, which rounding would replace.
    const auto same =
        reinterpret<Vec<int32_t>>(sum) == reinterpret<Vec<int32_t>>(unpack<T, kCount>(old));
    const Bits keep = convert<Lane<Bits>>(same), rounded = pack<T, kCount>(sum);
    if (before == table) return store_lanes(table + at, (old & keep) | (rounded & ~keep), lanes);
    for (uint64_t changed = lane_bits(~same); changed != 0; changed &= changed - 1) {
      const int lane = std::countr_zero(changed);
      store(table + at + lane * kWidth, rounded[lane]);
    }
  });
}

// Sorting costs a fixed amount for each entry, which only rows of some length repay.
bool prefers_wide_copy(const IndexPlan& plan, const Loop<2>& row, const Context& context) {
  constexpr int64_t kLongRow = 16, kMostlyTouched = 4, kSortingCost = 12;  // in elements copied
  const int64_t added = plan.outer.count() * plan.entries * row.count();
  const int64_t elements = plan.table_bytes / width_of(real_dtype(plan.dtype));
  return !context.output_overlaps_itself && row.count() < kLongRow &&
         elements <= kMostlyTouched * added + kSortingCost * plan.entries;
}

// The inner loop over real numbers: the parts of a complex one add separately.
Loop<2> real_row(const IndexPlan& plan) {
  const int64_t part = width_of(real_dtype(plan.dtype));
  Loop<2> row;
  row.add_outer(width_of(plan.dtype) / part, {part, part});
  for (int d = 0; d < plan.inner.rank; ++d) row.add_outer(plan.inner.size[d], plan.inner.stride[d]);
  return row;
}

}  // namespace

void scatter_add(const IndexPlan& plan, Context& context) {
  const Loop<2> row = real_row(plan);
  with_type(plan.dtype, [&]<class Entire>(Entire) {
    using T = Real<Entire>;
    if constexpr (std::is_integral_v<T>) {
      add_integers<UnsignedOfWidth<sizeof(T)>>(plan, row, context);
    } else if constexpr (!kIsNarrow<T>) {
      add_in_place<T, T>(plan.table, plan, row, context);
    } else if (prefers_wide_copy(plan, row, context)) {
      add_in_wide_copy<T>(plan, row, context);
    } else {
      combine_by_destination(plan, row, context);
    }
  });
}

}  // namespace bten::cpu::BTEN_ISA
