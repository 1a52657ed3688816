// Applies the entries of a scatter in index order at every destination, on any number of threads.
//
// Threads never share a destination. They take different slices where the plan has enough, and
// otherwise each reads all the indices and keeps the entries whose destinations it owns.
#pragma once

#include "cpu/indexing/plain_entries.h"
#include "cpu/kernels.h"

namespace bten::cpu::BTEN_ISA {

struct ScatterPartition : ThreadPartition {
  // `row` is the plan's inner loop, or one that the caller has derived from it.
  ScatterPartition(const IndexPlan& whole, const Loop<2>& row, int part, int parts);

  // Calls apply(in table, in data) for each row; `apply.span()` is as in cpu/shape/moves.h. The
  // table is at `table`, with every offset multiplied by 2^Widen. False if it stopped at a bad
  // index.
  template <int Widen = 0, class Apply>
  bool for_each_row(char* table, Apply apply) {
    if constexpr (kIsSingleElement<Apply>) {
      if (owns_all()) take_plain_entries<Apply::kBytes>(*this, table, Widen, apply);
    }
    const bool misses_cache = plan.table_bytes / plan.outer.count() > kCachedTableBytes;
    const int64_t ahead = misses_cache ? rows_ahead(apply.span()) : 0;
    Block block;
    bool good = true;
    for_each_block([&](int64_t begin, int64_t count) { return good = list(begin, count, block); },
                   [&](int64_t table_offset, int64_t data_offset) BTEN_LAMBDA {
                     apply_block<Widen>(block, table + (table_offset << Widen),
                                        plan.data.data + data_offset, ahead, apply);
                   });
    return good;
  }

 private:
  struct Block {
    EntryOffsets to, from;
    int64_t count;
  };

  bool owns_all() const { return hashes_ == kHashes; }
  // False if an index is out of range.
  bool list(int64_t begin, int64_t count, Block& block) const;
  void keep_owned(Block& block) const;

  template <int Widen, class Apply>
  static BTEN_INLINE void apply_block(const Block& block, char* table, const char* data,
                                      int64_t ahead, Apply apply) {
    const auto to = [&](int64_t i) BTEN_LAMBDA { return table + (block.to.at[i] << Widen); };
    const auto from = [&](int64_t i) BTEN_LAMBDA { return data + block.from.at[i]; };
    run_behind<kIsSingleElement<Apply>>(
        block.count, ahead, to,
        [&](int64_t i) BTEN_LAMBDA {
          prefetch_row<true>(to(i), apply.span());
          // Rows with gaps between them are too irregular for the hardware to follow.
          if (apply.span() > 1) prefetch_row<false>(from(i), apply.span());
        },
        [&](int64_t i, char* row) BTEN_LAMBDA { apply(row, from(i)); });
  }

  // The partition owns the destinations that have one of `hashes_` hashes, from `first_hash_` on.
  static constexpr int64_t kHashes = int64_t{1} << 32;
  int64_t first_hash_ = 0, hashes_ = kHashes;
  int granule_bits_ = 0;
};

int scatter_threads(const IndexPlan& plan, const Context& context);

// Sees to it that a bad index leaves the table as it was. Keeping a copy of a small table is
// cheaper than reading all the indices twice; for any other, they are checked at once.
class Safeguard {
 public:
  Safeguard(const IndexPlan& plan, Context& context);
  void undo_and_raise() const;

 private:
  const IndexPlan& plan_;
  Context& context_;
  char* copy_ = nullptr;
};

// Calls body(share) on each thread, which returns what `for_each_row` does.
template <class Body>
void partition_scatter(const IndexPlan& plan, const Loop<2>& row, Context& context,
                       const Body& body) {
  const Safeguard safeguard(plan, context);
  const int threads = scatter_threads(plan, context);
  std::atomic<bool> bad = false;
  parallel_tasks(threads, [&](int part) {
    ScatterPartition partition(plan, row, part, threads);
    if (!body(partition)) bad = true;
  });
  if (bad) safeguard.undo_and_raise();
}

// How many threads could each fill a table of their own with a share of `scattered_bytes`.
inline int private_table_threads(const IndexPlan& plan, int64_t scattered_bytes) {
  const bool is_small = plan.table_is_dense && plan.table_bytes <= kCachedTableBytes;
  return is_small ? threads_for(cost_of(plan), scattered_bytes / plan.table_bytes / 2) : 1;
}

// Calls fill(its table, its stretch of the entries) on each thread, and then merge(table) for each
// of those tables in order. `fill` returns what `for_each_row` does.
template <class Fill, class Merge>
void scatter_into_private_tables(const IndexPlan& plan, const Loop<2>& row, int threads,
                                 Context& context, const Fill& fill, const Merge& merge) {
  const int64_t pitch = divide_up(plan.table_bytes, kCacheLine) * kCacheLine + kCacheLine;
  char* tables = context.scratch(threads * pitch);
  std::atomic<bool> bad = false;
  parallel_tasks(threads, [&](int part) {
    ScatterPartition partition(plan, row, 0, 1);
    partition.take_entries(part, threads);
    if (!fill(tables + part * pitch, partition)) bad = true;
  });
  if (bad) check_indices(plan, context);
  for (int part = 0; part < threads; ++part) merge(tables + part * pitch);
}

}  // namespace bten::cpu::BTEN_ISA
