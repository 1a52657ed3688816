// Entries that a block collects in shared memory, in any order, and adds in the order of the index.
#pragma once

#include "cuda/bisection.h"
#include "cuda/indexing/scatter_path.h"
#include "cuda/indexing/scatter_rows.h"
#include "cuda/sort/bitonic.h"

namespace bten::cuda {

// Declare it BTEN_SHARED. Every thread must reach each member but append().
class GatheredEntries {
 public:
  BTEN_DEVICE void clear() {
    if (thread_index() == 0) count_.set(0, 0);
    block_barrier();
  }

  // There is room for kMostGathered.
  BTEN_DEVICE void append(uint32_t destination, uint32_t entry) {
    items_.set(count_.atomic_add(0, 1), uint64_t{destination} << 32 | entry);
  }

  BTEN_DEVICE int count() const {
    block_barrier();
    const int count = count_.get(0);
    block_barrier();
    return count;
  }

  // Replaces `read(destination, column)` by its total with that destination's terms, through
  // `write(destination, column, total)`. A run of up to `chunk` entries is added one by one.
  template <class Sum, class Read, class Write>
  BTEN_DEVICE void add_runs(const Rows& rows, int count, int chunk, const Read& read,
                            const Write& write) {
    count <= kBlockSize ? sort_by_counting(count) : sort_by_network(count);
    const auto entry_at = [&](int position) { return static_cast<uint32_t>(items_.get(position)); };
    // The whole block takes a longer run. This leaves it few of those, which it takes in turn.
    const int longest = count / 16 > chunk ? count / 16 : chunk;

    const int share = (count + rows.groups() - 1) / rows.groups(), first = rows.group() * share;
    const int last = first + share < count ? first + share : count;
    rows.for_each_column([&](Column column) {
      if (first >= last) return;
#pragma unroll 1
      for (int begin = first == 0 ? 0 : end_of_run(first - 1, count), end; begin < last;
           begin = end) {
        end = end_of_run(begin, count);
        if (end - begin > longest) continue;
        const uint32_t to = destination_at(begin);
        write(to, column, rows.with_terms(read(to, column), column, begin, end, entry_at));
      }
    });

    // A long run holds a multiple of `longest` past its start, and is taken at the first.
#pragma unroll 1
    for (int probe = longest; probe < count; probe += longest) {
      const uint32_t to = destination_at(probe);
      const int begin = first_from(to, 0, probe), end = end_of_run(probe, count);
      if (end - begin <= longest || begin == probe || begin < probe - longest) continue;
      rows.for_each_span([&](int64_t span, int64_t span_end) {
#pragma unroll 1
        for (; span < span_end; span += kTotalsAbreast) {
          const int64_t number = span + thread_index() % kTotalsAbreast;
          const bool exists = number < span_end;
          const Column column = rows.column(exists ? number : span);
          const auto piece = [&](int from, int until) {
            return rows.with_terms(Sum::identity(), column, from, exists ? until : from, entry_at);
          };
          total_in_pieces(begin, end, piece, [&](Sum total) {
            if (exists) write(to, column, read(to, column).with(total));
          });
        }
      });
    }
  }

 private:
  // An item for each thread, whose place is the number of smaller ones.
  BTEN_DEVICE void sort_by_counting(int count) {
    const bool has_item = thread_index() < count;
    const uint64_t item = has_item ? items_.get(thread_index()) : 0;
    int place = 0;
    for (int other = 0; has_item && other < count; ++other) place += items_.get(other) < item;
    block_barrier();
    if (has_item) items_.set(place, item);
    block_barrier();
  }

  BTEN_DEVICE void sort_by_network(int count) {
    bitonic_sort(count, count, [&](int low, int high) {
      const uint64_t a = items_.get(low), b = items_.get(high);
      if (a < b) return;
      items_.set(low, b);
      items_.set(high, a);
    });
  }

  BTEN_DEVICE uint32_t destination_at(int position) const {
    return static_cast<uint32_t>(items_.get(position) >> 32);
  }

  // The first position in [low, high) whose destination is at least this one, or else `high`.
  BTEN_DEVICE int first_from(uint32_t destination, int low, int high) const {
    return first_where(low, high, [&](int i) { return destination_at(i) >= destination; });
  }

  BTEN_DEVICE int end_of_run(int position, int count) const {
    const uint32_t destination = destination_at(position);
    const bool is_last = position + 1 == count || destination_at(position + 1) != destination;
    return is_last ? position + 1 : first_from(destination + 1, position + 2, count);
  }

  SharedArray<uint64_t, kMostGathered> items_;
  SharedArray<int, 1> count_;
};

}  // namespace bten::cuda
