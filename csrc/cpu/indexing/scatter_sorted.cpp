#include "cpu/indexing/scatter_sorted.h"

#include "cpu/indexing/indices.h"
#include "cpu/kernels.h"
#include "cpu/shape/moves.h"

namespace bten::cpu::BTEN_ISA {

namespace {

struct Entry {
  int64_t to, from;
};

// A stable radix sort, over only the bits in which destinations differ.
std::span<const Entry> sort_by_destination(const IndexPlan& plan, Context& context) {
  const int64_t count = plan.entries;
  auto* entries = context.scratch_array<Entry>(2 * count);
  Entry* spare = entries + count;
  uint64_t used_bits = 0;
  for (int64_t begin = 0; begin < count; begin += kEntriesPerBlock) {
    const int64_t length = std::min(kEntriesPerBlock, count - begin);
    EntryOffsets to, from;
    resolve_entries(plan, begin, length, to.at);
    list_offsets(plan.data.loop, begin, length, from.at);
    for (int64_t i = 0; i < length; ++i) {
      entries[begin + i] = {to.at[i], from.at[i]};
      used_bits |= to.at[i];
    }
  }

  constexpr int kDigitBits = 8, kDigits = 1 << kDigitBits;
  const auto end_bit = static_cast<int>(std::bit_width(used_bits));
  for (int shift = std::countr_zero(used_bits); shift < end_bit; shift += kDigitBits) {
    const auto digit = [shift](const Entry& entry) { return entry.to >> shift & (kDigits - 1); };
    int64_t next[kDigits + 1] = {};
    for (int64_t i = 0; i < count; ++i) ++next[digit(entries[i]) + 1];
    for (int d = 1; d < kDigits; ++d) next[d] += next[d - 1];
    for (int64_t i = 0; i < count; ++i) spare[next[digit(entries[i])]++] = entries[i];
    std::swap(entries, spare);
  }
  return {entries, static_cast<size_t>(count)};
}

// Adds `Vectors` vectors of the rows of `group`, which share a destination.
template <class T, int Vectors, class Count>
BTEN_INLINE void add_vectors(char* to, const char* data, std::span<const Entry> group,
                             Count lanes) {
  constexpr int kCount = kFullLanes<T>;
  constexpr int64_t kBytes = kCount * sizeof(T);
  Values<T, kCount> sums[Vectors];
  for (int v = 0; v < Vectors; ++v) sums[v] = load_values<T, kCount>(to + v * kBytes, lanes);
  for (const Entry& entry : group) {
    for (int v = 0; v < Vectors; ++v) {
      sums[v] += load_values<T, kCount>(data + entry.from + v * kBytes, lanes);
    }
  }
  for (int v = 0; v < Vectors; ++v) store_values<T, kCount>(to + v * kBytes, sums[v], lanes);
}

template <class T>
BTEN_INLINE void add_group(char* to, const char* data, std::span<const Entry> group,
                           const Loop<2>& row) {
  constexpr int kCount = kFullLanes<T>, kVectors = 4;
  constexpr int64_t kWidth = sizeof(T);
  if (row.rank == 1 && row.is_run(0, kWidth) && row.is_run(1, kWidth)) {
    int64_t left = row.size[0];
    for (; left >= kVectors * kCount; left -= kVectors * kCount) {
      add_vectors<T, kVectors>(to, data, group, Whole{});
      to += kVectors * kCount * kWidth;
      data += kVectors * kCount * kWidth;
    }
    for_each_vector<kCount>(left, [&](int64_t i, auto lanes) BTEN_LAMBDA {
      add_vectors<T, 1>(to + i * kWidth, data + i * kWidth, group, lanes);
    });
    return;
  }
  for_each_iteration(row, 0, row.count(), [&](auto at) BTEN_LAMBDA {
    float sum = to_value(load<T>(to + at[0]));
    for (const Entry& entry : group) sum += to_value(load<T>(data + entry.from + at[1]));
    store(to + at[0], to_stored<T>(sum));
  });
}

template <class T>
void add_groups(const ThreadPartition& partition, std::span<const Entry> entries) {
  const IndexPlan& plan = partition.plan;
  const int64_t span = partition.inner.rank == 1 ? partition.inner.size[0] * int64_t{sizeof(T)} : 1;
  const auto ahead = static_cast<size_t>(rows_ahead(span) / 2);
  for_each_iteration(
      plan.outer, partition.outer_begin, partition.outer_end - partition.outer_begin, [&](auto at) {
        char* table = plan.table + at[0] + partition.start[0];
        const char* data = plan.data.data + at[1] + partition.start[1];
        for (size_t first = 0, end = 0; first < entries.size(); first = end) {
          for (; end < entries.size() && entries[end].to == entries[first].to; ++end) {
            const Entry& later = entries[std::min(end + ahead, entries.size() - 1)];
            prefetch_row<true>(table + later.to, span);
            prefetch_row<false>(data + later.from, span);
          }
          add_group<T>(table + entries[first].to, data, entries.subspan(first, end - first),
                       partition.inner);
        }
      });
}

}  // namespace

void add_by_destination(const IndexPlan& plan, const Loop<2>& row, Context& context) {
  check_indices(plan, context);
  const std::span<const Entry> entries = sort_by_destination(plan, context);
  const int threads = writers_for(cost_of(plan), std::numeric_limits<int>::max(), context);
  const auto group_start = [&](int part) {
    int64_t i = part_start(plan.entries, part, threads);
    while (i > 0 && i < plan.entries && entries[i].to == entries[i - 1].to) ++i;
    return static_cast<size_t>(i);
  };
  parallel_tasks(threads, [&](int part) {
    ThreadPartition partition(plan, row);
    const bool divided = partition.divide_slices(part, threads);
    const size_t begin = divided ? 0 : group_start(part);
    const size_t end = divided ? entries.size() : group_start(part + 1);
    with_type(plan.dtype, [&]<class T>(T) {
      if constexpr (kIsNarrow<Real<T>>) {
        add_groups<Real<T>>(partition, entries.subspan(begin, end - begin));
      }
    });
  });
}

}  // namespace bten::cpu::BTEN_ISA
