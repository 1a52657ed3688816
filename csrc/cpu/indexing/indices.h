// Turns indices into offsets a block at a time, and divides an IndexPlan among threads.
#pragma once

#include "cpu/shape/moves.h"
#include "cpu/shape/sequence.h"

namespace bten::cpu::BTEN_ISA {

inline constexpr int64_t kEntriesPerBlock = 1024;
using EntryOffsets = OffsetBuffer<kEntriesPerBlock>;

// A smaller table stays in the core's own caches, where prefetching only costs.
inline constexpr int64_t kCachedTableBytes = int64_t{1024} * 1024;

// How many entries ahead to prefetch rows of `span` bytes: none, if a slice stays in the cache.
BTEN_INLINE int64_t entries_ahead(const IndexPlan& plan, int64_t span) {
  return plan.table_bytes / plan.outer.count() > kCachedTableBytes ? rows_ahead(span) : 0;
}

// Lists the table offsets of entries [begin, begin + count). False if an index is out of range.
bool resolve_entries(const IndexPlan& plan, int64_t begin, int64_t count, int64_t* offsets);

// Faults on the first index that is out of range, if any is.
void check_indices(const IndexPlan& plan, Context& context);

// What the plan costs, in bytes of streaming work.
int64_t cost_of(const IndexPlan& plan);

// One thread's part of an IndexPlan.
struct ThreadPartition {
  ThreadPartition(const IndexPlan& whole, const Loop<2>& row)
      : plan(whole), outer_end(whole.outer.count()), entry_end(whole.entries) {
    for (int d = 0; d < row.rank; ++d) inner.add_outer(row.size[d], row.stride[d]);
  }

  // Narrows the partition to some of every slice, if the slices are large enough to divide. Such
  // partitions never meet in the table, whatever the indices.
  bool divide_slices(int part, int parts);

  // Narrows the partition to some of the entries.
  void take_entries(int part, int parts) {
    entry_begin = part_start(plan.entries, part, parts);
    entry_end = part_start(plan.entries, part + 1, parts);
  }

  // Calls prepare(first entry, count) for a block of entries, and then visit(offsets into table
  // and data) for the slices that it applies to. Each slice sees the blocks in order.
  template <class Prepare, class Visit>
  BTEN_INLINE void for_each_block(const Prepare& prepare, const Visit& visit) const {
    const bool one_block = entry_end - entry_begin <= kEntriesPerBlock;
    const int64_t slices = one_block ? outer_end - outer_begin : slices_per_pass();
    const int64_t prefetched = slice_bytes_to_prefetch(), slices_ahead = one_block ? 1 : slices;
    for (int64_t slice = outer_begin; slice < outer_end; slice += slices) {
      for (int64_t entry = entry_begin; entry < entry_end; entry += kEntriesPerBlock) {
        if (!prepare(entry, std::min(kEntriesPerBlock, entry_end - entry))) return;
        for_each_iteration(
            plan.outer, slice, std::min(slices, outer_end - slice), [&](auto at) BTEN_LAMBDA {
              const char* later = plan.table + at[0] + slices_ahead * plan.outer.stride[0][0];
              for (int64_t i = 0; entry == entry_begin && i < prefetched; i += kCacheLine) {
                __builtin_prefetch(later + i);
              }
              visit(at[0] + start[0], at[1] + start[1]);
            });
      }
    }
  }

  // Whether the plan has many slices, in each of which the entries have too little to do to repay a
  // loop. The answer is the same for every partition.
  bool is_tall() const;

  // For such a plan: calls visit(in table, in data), one entry at a time, for a band of slices that
  // stays in the cache. Each slice still sees the entries in order.
  template <int Widen = 0, class Visit>
  [[gnu::noinline]] void for_each_across(char* table, const int64_t* in_table,
                                         const int64_t* in_data, int64_t entries,
                                         Visit visit) const {
    constexpr int64_t kBandBytes = int64_t{8} * 1024;
    Loop<2> outer = plan.outer;
    outer.lengthen_innermost(kManySlices);
    const int64_t table_step = outer.stride[0][0] << Widen, data_step = outer.stride[0][1];
    const int64_t band =
        std::max(kManySlices, kBandBytes / std::max({table_step, data_step, int64_t{1}}));
    for_each_run(
        outer, outer_begin, outer_end - outer_begin, [&](auto at, int64_t, int64_t length) {
          for (int64_t first = 0; first < length; first += band) {
            const int64_t count = std::min(band, length - first);
            for (int64_t e = 0; e < entries; ++e) {
              char* slice =
                  table + ((at[0] + start[0] + in_table[e]) << Widen) + first * table_step;
              char* data = plan.data.data + at[1] + start[1] + in_data[e] + first * data_step;
#pragma GCC unroll 4
              for (int64_t i = 0; i < count; ++i, slice += table_step, data += data_step)
                visit(slice, data);
            }
          }
        });
  }

  const IndexPlan& plan;
  Loop<2> inner;
  Loop<2>::Offsets start{};  // of `inner`
  int64_t outer_begin = 0, outer_end;
  int64_t entry_begin = 0, entry_end;

 private:
  static constexpr int64_t kManySlices = 16;

  // Indices that touch most lines of a small slice do so in an order that hardware cannot follow.
  int64_t slice_bytes_to_prefetch() const {
    const int64_t bytes = plan.table_bytes / plan.outer.count();
    const bool worthwhile = plan.outer.rank > 0 && plan.table_bytes > kCachedTableBytes &&
                            bytes >= 4 * kCacheLine && bytes <= kCachedTableBytes / 4 &&
                            bytes <= plan.entries * kCacheLine;
    return worthwhile ? bytes : 0;
  }

  // As many as stay in the cache while the entries go by, to share the work of resolving them.
  int64_t slices_per_pass() const {
    constexpr int64_t kPassBytes = int64_t{32} * 1024;
    return std::max<int64_t>(1, kPassBytes * plan.outer.count() / plan.table_bytes);
  }
};

}  // namespace bten::cpu::BTEN_ISA
