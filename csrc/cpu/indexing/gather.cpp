// data = table[indices]
#include "cpu/indexing/plain_entries.h"
#include "cpu/kernels.h"
#include "cpu/shape/nest_copier.h"

namespace bten::cpu::BTEN_ISA {

namespace {

// False if an index is out of range.
template <class Move>
bool gather_partition(ThreadPartition& partition, Move move) {
  const IndexPlan& plan = partition.plan;
  if constexpr (kIsSingleElement<Move>) {
    take_plain_entries<Move::kBytes>(
        partition, plan.table, 0, [](const char* from, char* to) BTEN_LAMBDA { Move{}(to, from); });
  }
  const Loop<1>& entries = plan.data.loop;
  const int64_t step = entries.stride[0][0];
  const int64_t ahead = entries_ahead(plan, move.span());

  const auto gather_run = [=](char* to, const char* table, const int64_t* offsets,
                              int64_t count) BTEN_LAMBDA {
    const auto row = [=](int64_t i) BTEN_LAMBDA { return table + offsets[i]; };
    run_behind<kIsSingleElement<Move>>(
        count, ahead, row, [=](int64_t i) BTEN_LAMBDA { prefetch_row<false>(row(i), move.span()); },
        [&](int64_t, const char* from) BTEN_LAMBDA {
          if (move.span() > 1) prefetch_row<true>(to + kStreamAhead, move.span());
          move(std::exchange(to, to + step), from);
        });
  };

  EntryOffsets offsets;
  if (partition.is_tall()) {
    const int64_t begin = partition.entry_begin, length = partition.entry_end - begin;
    if (length > 0 && !resolve_entries(plan, begin, length, offsets.at)) return false;
    EntryOffsets places;
    list_offsets(entries, begin, length, places.at);
    partition.for_each_across(plan.table, offsets.at, places.at, length,
                              [move](const char* from, char* to) BTEN_LAMBDA { move(to, from); });
    return true;
  }
  int64_t first = 0, count = 0, run = 0;
  bool good = true;
  partition.for_each_block(
      [&](int64_t begin, int64_t length) {
        first = begin;
        count = length;
        // What is left of the run of the output in which the block starts.
        run = entries.rank > 1 ? entries.size[0] - begin % entries.size[0] : length;
        return good = resolve_entries(plan, begin, length, offsets.at);
      },
      [&](int64_t table_offset, int64_t data_offset) BTEN_LAMBDA {
        for (int64_t done = 0, length = run; done < count;
             done += length, length = entries.size[0]) {
          const int64_t at = entries.rank > 1 ? entries.offsets_at(first + done)[0] : first * step;
          length = std::min(length, count - done);
          gather_run(plan.data.data + data_offset + at, plan.table + table_offset,
                     offsets.at + done, length);
        }
      });
  return good;
}

}  // namespace

void gather(const IndexPlan& plan, Context& context) {
  if (context.result_is_callers) check_indices(plan, context);
  const int threads = threads_for(cost_of(plan), std::numeric_limits<int>::max());
  std::atomic<bool> bad = false;
  parallel_tasks(threads, [&](int part) {
    ThreadPartition partition(plan, plan.inner);
    if (!partition.divide_slices(part, threads)) partition.take_entries(part, threads);
    const Loop<2> row = exchanged(partition.inner);
    with_row_move(row, width_of(plan.dtype), plan.entries, [&](auto move) {
      if (!gather_partition(partition, move)) bad = true;
    });
  });
  if (bad) check_indices(plan, context);
}

}  // namespace bten::cpu::BTEN_ISA
