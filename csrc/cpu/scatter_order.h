// Applies the entries of a scatter in index order at every destination, on any number of threads.
//
// Threads never share a destination. They take different slices where the plan has enough, and
// otherwise each reads all the indices and keeps the entries whose destinations it owns.
#pragma once

#include "cpu/indices.h"
#include "cpu/kernels.h"
#include "cpu/moves.h"

namespace bten::cpu::BTEN_ISA {

// A row of one element, which is applied in a few instructions.
template <class Apply>
inline constexpr bool kIsSingleMove = std::is_empty_v<Apply>;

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
          const auto prefetch = [&](int64_t i) BTEN_LAMBDA {
            prefetch_row<true>(slice + (to.at[i] << Widen), apply.span());
            // Rows with gaps between them are too irregular for the hardware to follow.
            if (apply.span() > 1) prefetch_row<false>(data + from.at[i], apply.span());
          };
          int64_t done = 0;
          if constexpr (kIsSingleMove<Apply>) {
            // Where loads may not pass a store whose address is unknown, as on many cloud machines,
            // reading a batch of addresses first keeps the stores from forming a chain.
            for (int64_t i = 0; i < std::min(ahead, count); ++i) prefetch(i);
            for (; done + kBatch <= count; done += kBatch) {
              int64_t offsets[kBatch];
              BTEN_UNROLL
              for (int i = 0; i < kBatch; ++i) offsets[i] = to.at[done + i];
              if (ahead != 0 && done + ahead + kBatch <= count) {
                BTEN_UNROLL
                for (int i = 0; i < kBatch; ++i) prefetch(done + ahead + i);
              }
              BTEN_UNROLL
              for (int i = 0; i < kBatch; ++i)
                apply(slice + (offsets[i] << Widen), data + from.at[done + i]);
            }
          }
          run_behind(
              count - done, ahead, [&](int64_t i) BTEN_LAMBDA { prefetch(done + i); },
              [&](int64_t i) BTEN_LAMBDA {
                apply(slice + (to.at[done + i] << Widen), data + from.at[done + i]);
              });
        });
  }

 private:
  static constexpr int kBatch = 8;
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
