// Applies the entries of a scatter in index order at every destination, on any number of threads.
//
// Threads never share a destination. They take different slices where the plan has enough, and
// otherwise each reads all the indices and keeps the entries whose destinations it owns.
#pragma once

#include "cpu/indices.h"
#include "cpu/kernels.h"
#include "cpu/moves.h"

namespace bten::cpu::BTEN_ISA {

struct ScatterShare : Share {
  // `row` is the plan's inner loop, or one that the caller has derived from it.
  ScatterShare(const IndexPlan& whole, const Loop<2>& row, int part, int parts);

  // Lists the table and data offsets of the owned entries of a block, and returns how many.
  int64_t list_owned(int64_t begin, int64_t count, int64_t* to, int64_t* from) const;

  // Calls apply(in table, in data) for each row. The table is at `table`, with every offset
  // multiplied by 2^Widen; `apply.span()` is as in cpu/moves.h.
  template <int Widen = 0, class Apply>
  void for_each_row(char* table, Apply apply) const {
    const bool misses_cache = plan.table_bytes / plan.outer.count() > kCachedTableBytes;
    const int64_t ahead = misses_cache ? rows_ahead(apply.span()) : 0;
    if constexpr (kIsSingleElement<Apply>) {
      if (reads_one_plain_index()) {
        const Index& index = plan.indices[0];
        const auto* values = reinterpret_cast<const int64_t*>(index.values.data);
        const int64_t bound = index.bound, to_step = index.target.stride[0][0] << Widen;
        const int64_t from_step = plan.data.loop.stride[0][0];
        const char* data = plan.data.data;
        return apply_rows(
            plan.entries, ahead, apply,
            [=](int64_t i)
                BTEN_LAMBDA { return table + (values[i] + (values[i] >> 63 & bound)) * to_step; },
            [=](int64_t i) BTEN_LAMBDA { return data + i * from_step; });
      }
    }
    EntryOffsets to, from;
    int64_t count = 0;
    for_each_block(
        [&](int64_t begin, int64_t length) {
          count = list_owned(begin, length, to.at, from.at);
          return true;
        },
        [&](int64_t table_offset, int64_t data_offset) BTEN_LAMBDA {
          char* slice = table + (table_offset << Widen);
          const char* data = plan.data.data + data_offset;
          apply_rows(
              count, ahead, apply,
              [&](int64_t i) BTEN_LAMBDA { return slice + (to.at[i] << Widen); },
              [&](int64_t i) BTEN_LAMBDA { return data + from.at[i]; });
        });
  }

 private:
  bool owns_all() const { return end_hash_ - first_hash_ == kHashes; }
  // Packs the owned entries of `to` and `from`. place(i) gives the vector of `to` at i.
  template <class Place>
  int64_t keep_owned(int64_t count, int64_t* to, int64_t* from, const Place& place) const;

  // Whether the share is a whole plan whose offsets are cheaper to compute than to list.
  bool reads_one_plain_index() const;

  template <class Apply, class To, class From>
  static BTEN_INLINE void apply_rows(int64_t count, int64_t ahead, Apply apply, const To& to,
                                     const From& from) {
    run_behind<kIsSingleElement<Apply>>(
        count, ahead, to,
        [&](int64_t i) BTEN_LAMBDA {
          prefetch_row<true>(to(i), apply.span());
          // Rows with gaps between them are too irregular for the hardware to follow.
          if (apply.span() > 1) prefetch_row<false>(from(i), apply.span());
        },
        [&](int64_t i, char* row) BTEN_LAMBDA { apply(row, from(i)); });
  }

  // The share owns the destinations whose hash lies in [first_hash_, end_hash_).
  static constexpr int64_t kHashes = int64_t{1} << 32;
  int64_t first_hash_ = 0, end_hash_ = kHashes;
  int granule_bits_ = 0;
};

int scatter_threads(const IndexPlan& plan, const Context& context);

// Calls body(share) on each thread.
template <class Body>
void share_scatter(const IndexPlan& plan, const Loop<2>& row, Context& context, const Body& body) {
  const int threads = scatter_threads(plan, context);
  parallel_tasks(threads, [&](int part) { body(ScatterShare(plan, row, part, threads)); });
}

}  // namespace bten::cpu::BTEN_ISA
