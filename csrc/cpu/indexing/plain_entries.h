// The shortest way from an index to a single element: check it, multiply it, and use it at once.
#pragma once

#include "cpu/indexing/indices.h"
#include "cpu/shape/moves.h"

namespace bten::cpu::BTEN_ISA {

// Consecutive values of one index, into one contiguous line of the table.
struct PlainRun {
  char* table;
  char* data;
  int64_t data_step;
  const char* values;
  int64_t count;
  uint64_t bound;
  bool misses_cache;
};

// Returns how many entries it visited. It stops short of a value that is negative or too large.
template <int64_t Width, class Value, class Visit>
[[gnu::noinline]] int64_t visit_plain_run(PlainRun run, Visit visit) {
  constexpr int64_t kBatch = 8, kAhead = 128;  // see run_behind
  const auto value = [&](int64_t i) BTEN_LAMBDA {
    return static_cast<uint64_t>(load<Value>(run.values + i * int64_t{sizeof(Value)}));
  };
  const auto visit_next = [&](uint64_t checked) BTEN_LAMBDA {
    visit(run.table + checked * Width, run.data);
    run.data += run.data_step;
  };
  const int64_t last_prefetch = run.misses_cache ? run.count - kAhead - kBatch : -1;
  int64_t done = 0;
  for (; done + kBatch <= run.count; done += kBatch) {
    prefetch_stream(run.values + done * int64_t{sizeof(Value)});
    prefetch_stream(run.data);
    if (done <= last_prefetch) {
      BTEN_UNROLL
      for (int i = 0; i < kBatch; ++i) {
        // Not yet checked, so it is kept out of pointer arithmetic.
        const uintptr_t address =
            reinterpret_cast<uintptr_t>(run.table) + value(done + kAhead + i) * Width;
        __builtin_prefetch(reinterpret<char*>(address));
      }
    }
    uint64_t values[kBatch];
    BTEN_UNROLL
    for (int i = 0; i < kBatch; ++i) {
      if ((values[i] = value(done + i)) >= run.bound) return done;
    }
    BTEN_UNROLL
    for (const uint64_t checked : values) visit_next(checked);
  }
  for (; done < run.count && value(done) < run.bound; ++done) visit_next(value(done));
  return done;
}

// Calls visit(in table, in data) for the leading entries of `partition` that need no listed
// offsets, and takes them out of it. The table is at `table`, with every offset multiplied by
// 2^widen.
template <int64_t Width, class Visit>
void take_plain_entries(ThreadPartition& partition, char* table, int widen, Visit visit) {
  const IndexPlan& plan = partition.plan;
  if (!has_plain_runs(plan, Width >> widen)) return;
  const Index& index = plan.indices.back();
  const Loop<1>* positions = plan.indices.size() > 1 ? &plan.indices[0].target : nullptr;
  for (int64_t& entry = partition.entry_begin; entry < partition.entry_end;) {
    int64_t count = partition.entry_end - entry;
    const auto start_of_run = [&](const Loop<1>& loop) {
      if (loop.rank > 1) count = std::min(count, loop.size[0] - entry % loop.size[0]);
      return loop.offsets_at(entry)[0];
    };
    const int64_t line = partition.start[0] + (positions != nullptr ? start_of_run(*positions) : 0);
    char* data = plan.data.data + partition.start[1] + start_of_run(plan.data.loop);
    const char* values = index.values.data + start_of_run(index.values.loop);
    const PlainRun run{.table = table + (line << widen),
                       .data = data,
                       .data_step = plan.data.loop.stride[0][0],
                       .values = values,
                       .count = count,
                       .bound = static_cast<uint64_t>(index.bound),
                       .misses_cache = index.bound * Width > kCachedTableBytes};
    const int64_t done = index.width == 8 ? visit_plain_run<Width, int64_t>(run, visit)
                                          : visit_plain_run<Width, int32_t>(run, visit);
    entry += done;
    if (done < count) return;
  }
}

}  // namespace bten::cpu::BTEN_ISA
