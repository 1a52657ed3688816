// table[indices] = combine(table[indices], data), in index order.
#include "cpu/indexing/scatter_add.h"
#include "cpu/indexing/scatter_sorted.h"
#include "cpu/indexing/scatter_team.h"

#include "core/functors.h"
#include "core/ordering.h"

namespace bten::cpu::BTEN_ISA {

namespace {

// A combiner takes one element, or with `vector` kVectorBytes of them, from `from` into `to`.
template <class K, Coding How>
struct KeepExtreme {
  static constexpr int64_t kBytes = sizeof(K);
  static constexpr int64_t span() { return 1; }
  Keys<K> keys;
  Keys<Vec<K>> vector_keys;

  explicit KeepExtreme(const Ordering& ordering) : keys(ordering), vector_keys(ordering) {}

  template <class Bits>
  static BTEN_INLINE void keep(const Keys<Bits>& keys, char* to, const char* from) {
    const auto old = load<Bits>(to), next = load<Bits>(from);
    const auto wins =
        keys.template of<How, Zeros::Tie>(next) > keys.template of<How, Zeros::Tie>(old);
    store(to, wins ? next : old);
  }
  BTEN_INLINE void operator()(char* to, const char* from) const { keep(keys, to, from); }
  BTEN_INLINE void vector(char* to, const char* from) const { keep(vector_keys, to, from); }
};

// The same for floats, by the processor's own comparison, which is several times quicker.
template <class T, Combine Which>
struct KeepFloat {
  static constexpr int64_t kBytes = sizeof(T);
  static constexpr int64_t span() { return 1; }

  explicit KeepFloat(const Ordering&) {}

  BTEN_INLINE void vector(char* to, const char* from) const {
    const auto old = load<Vec<T>>(to), next = load<Vec<T>>(from);
    const auto loses = Which == Combine::Max ? next <= old : next >= old;
    store(to, loses || old != old ? old : next);
  }
  BTEN_INLINE void operator()(char* to, const char* from) const {
    const T old = load<T>(to), next = load<T>(from);
    if (next != next) [[unlikely]] {
      if (old == old) store(to, next);
    } else if constexpr (Which == Combine::Max) {
      store(to, next > old ? next : old);
    } else {
      store(to, next < old ? next : old);
    }
  }
};

template <class T>
struct Multiply {
  static constexpr int64_t kBytes = sizeof(T);

  explicit Multiply(const Ordering&) {}

  BTEN_INLINE void operator()(char* to, const char* from) const {
    store(to, to_stored<T>(times(to_value(load<T>(to)), to_value(load<T>(from)))));
  }
  BTEN_INLINE void vector(char* to, const char* from) const {
    constexpr int kCount = kVectorBytes / sizeof(T);
    if constexpr (kIsComplex<T>) {
      for (int i = 0; i < kCount; ++i) (*this)(to + i * kBytes, from + i * kBytes);
    } else {
      store_values<T, kCount>(to, times(load_values<T, kCount>(to), load_values<T, kCount>(from)));
    }
  }
};

// Combines a row through a pointer, so that the loops over entries are compiled only once.
struct RowCombiner {
  void (*combine)(const RowCombiner&, char* to, const char* from);
  Ordering ordering;
  const Loop<2>* row;
  int64_t run_bytes;  // 0 unless the row is contiguous on both sides

  BTEN_INLINE int64_t span() const { return std::max<int64_t>(run_bytes, 1); }
  BTEN_INLINE void operator()(char* to, const char* from) const { combine(*this, to, from); }
};

template <class Combiner>
BTEN_INLINE void combine_run(const Combiner& combiner, char* to, const char* from, int64_t bytes) {
  int64_t i = 0;
  for (; i + kVectorBytes <= bytes; i += kVectorBytes) combiner.vector(to + i, from + i);
  for (; i < bytes; i += Combiner::kBytes) combiner(to + i, from + i);
}

// Brings elements that lie apart together, and returns how many it took: those that fill vectors.
template <class Combiner>
[[gnu::noinline]] int64_t combine_gathered(const Combiner& combiner, char* to, const char* from,
                                           Loop<2>::Offsets step, int64_t count) {
  constexpr int64_t kWidth = Combiner::kBytes, kTogether = 1024 / kWidth;
  const auto move = [](char* out, int64_t out_step, const char* in, int64_t in_step, int64_t n) {
    for (int64_t i = 0; i < n; ++i) std::memcpy(out + i * out_step, in + i * in_step, kWidth);
  };
  const int64_t taken = count & -(kVectorBytes / kWidth);
  const bool is_in_place = step[0] == kWidth;
  for (int64_t left = taken, n = 0; left > 0; left -= n, to += n * step[0], from += n * step[1]) {
    alignas(kCacheLine) char olds[kTogether * kWidth], news[kTogether * kWidth];
    n = std::min(left, kTogether);
    if (!is_in_place) move(olds, kWidth, to, step[0], n);
    move(news, kWidth, from, step[1], n);
    combine_run(combiner, is_in_place ? to : olds, news, n * kWidth);
    if (!is_in_place) move(to, step[0], olds, kWidth, n);
  }
  return taken;
}

template <class Combiner>
BTEN_INLINE void combine_line(const Combiner& combiner, char* to, const char* from,
                              Loop<2>::Offsets step, int64_t count) {
  constexpr int64_t kWidth = Combiner::kBytes;
  if (step[0] == kWidth && step[1] == kWidth)
    return combine_run(combiner, to, from, count * kWidth);
  const bool gathers = kWidth <= 4 && step[0] != 0 && count * kWidth >= kVectorBytes;
  for (int64_t i = gathers ? combine_gathered(combiner, to, from, step, count) : 0; i < count;
       ++i) {
    combiner(to + i * step[0], from + i * step[1]);
  }
}

template <class Combiner>
void combine_row(const RowCombiner& row, char* to, const char* from) {
  const Combiner combiner(row.ordering);
  if (row.run_bytes != 0) return combine_run(combiner, to, from, row.run_bytes);
  const Loop<2>& loop = *row.row;
  for (int64_t line = 0, lines = loop.count(1); line < lines; ++line) {
    const auto at = loop.offsets_at(line, 1);
    combine_line(combiner, to + at[0], from + at[1], loop.stride[0], loop.size[0]);
  }
}

void combine_rows(const IndexPlan& plan, RowCombiner combiner, Context& context) {
  const int width = width_of(plan.dtype);
  partition_scatter(plan, plan.inner, context, [&](ScatterPartition& partition) {
    RowCombiner own = combiner;
    own.row = &partition.inner;
    const bool is_run = own.row->is_run(0, width) && own.row->is_run(1, width);
    own.run_bytes = is_run ? own.row->size[0] * width : 0;
    return partition.for_each_row(plan.table, own);
  });
}

// Threads that cannot divide a small table each take a stretch of the entries into a copy of it.
// The copies are then combined in order, so the first of equals still stays.
template <class Combiner>
void keep_elements(const IndexPlan& plan, Combiner combiner, Context& context) {
  const int threads = private_table_threads(plan, plan.entries * Combiner::kBytes);
  if (threads <= scatter_threads(plan, context)) {
    return partition_scatter(plan, plan.inner, context, [&](ScatterPartition& partition) {
      return partition.for_each_row(plan.table, combiner);
    });
  }
  const int64_t bytes = plan.table_bytes;
  scatter_into_private_tables(
      plan, plan.inner, threads, context,
      [&](char* table, ScatterPartition& partition) {
        std::memcpy(table, plan.table, bytes);
        return partition.for_each_row(table, combiner);
      },
      [&](char* to, const char* from, int64_t count) {
        for (int64_t at = 0; at < count; at += Combiner::kBytes) combiner(to + at, from + at);
      });
}

template <class Combiner>
void keep_with(const IndexPlan& plan, const Ordering& ordering, Context& context) {
  if (plan.inner.rank == 0) return keep_elements(plan, Combiner(ordering), context);
  combine_rows(plan, {combine_row<Combiner>, ordering}, context);
}

void keep_extremes(const IndexPlan& plan, Context& context) {
  const Ordering ordering = ordering_of(plan.dtype, plan.combine == Combine::Min);
  with_keys(plan.dtype, [&]<class K, Coding How>(K, std::integral_constant<Coding, How>) {
    if constexpr (sizeof(K) >= 4 && How == Coding::Float) {
      using T = std::conditional_t<sizeof(K) == 4, float, double>;
      plan.combine == Combine::Max ? keep_with<KeepFloat<T, Combine::Max>>(plan, ordering, context)
                                   : keep_with<KeepFloat<T, Combine::Min>>(plan, ordering, context);
    } else if constexpr (sizeof(K) > 1 || How == Coding::Integer) {
      keep_with<KeepExtreme<K, How>>(plan, ordering, context);
    } else {
      combine_rows(plan, {combine_row<KeepExtreme<K, How>>, ordering}, context);
    }
  });
}

void multiply(const IndexPlan& plan, Context& context) {
  with_type(plan.dtype, [&]<class T>(T) {
    if constexpr (kIsNarrow<Real<T>>) {
      combine_by_destination(plan, plan.inner, context);
    } else {
      combine_rows(plan, {combine_row<Multiply<KernelType<functor::Mul, T>>>}, context);
    }
  });
}

}  // namespace

void scatter_reduce(const IndexPlan& plan, Context& context) {
  if (plan.combine == Combine::Sum) return scatter_add(plan, context);
  plan.combine == Combine::Product ? multiply(plan, context) : keep_extremes(plan, context);
}

}  // namespace bten::cpu::BTEN_ISA
