// Sorts the rows, marks where each run of equal ones starts, and numbers the runs by a running sum.
#include "cuda/bisection.h"
#include "cuda/entries.h"
#include "cuda/grid.h"
#include "cuda/sort/element_keys.h"
#include "cuda/sort/grouping.h"

namespace bten::cuda {
namespace {

// The rows of a plan, in some order.
struct ListedRows {
  ElementKeys keys;
  const char* in;
  int64_t count, columns;
  Numbers order;  // without data, as they lie

  BTEN_DEVICE int64_t row_at(int64_t i) const { return order.data ? order.get(i) : i; }

  BTEN_DEVICE const char* element(int64_t row, int64_t column) const {
    return in + (row * columns + column) * keys.width();
  }

  // Negative, zero or positive. Where NaNs differ, they never give zero.
  BTEN_DEVICE int compare(int64_t a, int64_t b, bool nans_differ) const {
#pragma unroll 1
    for (int64_t c = 0; c < columns; ++c) {
      const uint64_t x = keys.at(element(a, c)), y = keys.at(element(b, c));
      if (x != y || (nans_differ && keys.is_nan(x))) return x < y ? -1 : 1;
    }
    return 0;
  }
};

struct WriteColumnKeys {
  ListedRows rows;
  int64_t first, end;  // the columns
  KeyedEntries unsorted;

  BTEN_DEVICE void operator()() const {
    for_each_position(rows.count, [&](int64_t i) {
      const int64_t row = rows.row_at(i);
      uint64_t key = rows.keys.at(rows.element(row, first));
#pragma unroll 1
      for (int64_t c = first + 1; c < end; ++c) {
        key = key << rows.keys.bits() | rows.keys.at(rows.element(row, c));
      }
      unsorted.keys.set(i, static_cast<int64_t>(key));
      unsorted.entries.set(i, row);
    });
  }
};

// By 64 bits of columns at a time, from the last to the first.
Numbers order_by_radix(ListedRows rows, Context& context) {
  const int64_t at_once = std::min<int64_t>(8 / rows.keys.width(), rows.columns);
  const Grouping grouping(rows.count, KeyBits{static_cast<int>(at_once) * rows.keys.bits()},
                          context);
  for (int64_t end = rows.columns; end > 0; end -= at_once) {
    const int64_t first = std::max<int64_t>(end - at_once, 0);
    launch(grid_for(rows.count), WriteColumnKeys{rows, first, end, grouping.unsorted()});
    rows.order =
        grouping.sorted(KeyBits{static_cast<int>(end - first) * rows.keys.bits()}, context).entries;
  }
  return rows.order;
}

// Merges sorted stretches in pairs. Each row finds its place by a search of the other stretch.
struct MergeRows {
  ListedRows rows;
  int64_t stretch;
  Numbers merged;

  BTEN_DEVICE void operator()() const {
    for_each_position(rows.count, [&](int64_t i) {
      const int64_t row = rows.row_at(i), own = i & -stretch, other = own ^ stretch;
      const int64_t left = rows.count - other, size = left < stretch ? left : stretch;
      const int64_t before = first_where(int64_t{0}, size, [&](int64_t k) {
        const int sign = rows.compare(rows.row_at(other + k), row, false);
        return sign > 0 || (sign == 0 && other > own);
      });
      merged.set((own & ~stretch) + (i - own) + before, row);
    });
  }
};

Numbers order_by_merging(ListedRows rows, Context& context) {
  char* lists = context.scratch(2 * rows.count * int64_t{sizeof(int64_t)});
  for (int64_t stretch = 1, turn = 0; stretch < rows.count; stretch *= 2, turn ^= 1) {
    const Numbers merged{lists + turn * rows.count * sizeof(int64_t), true};
    launch(grid_for(rows.count), MergeRows{rows, stretch, merged});
    rows.order = merged;
  }
  return rows.order;
}

struct MarkRuns {
  ListedRows rows;
  int64_t* starts;

  BTEN_DEVICE void operator()() const {
    for_each_position(rows.count, [&](int64_t i) {
      store<int64_t>(starts + i,
                     i == 0 || rows.compare(rows.row_at(i - 1), rows.row_at(i), true) != 0);
    });
  }
};

struct ListRuns {
  ListedRows rows;
  const int64_t* runs_through;
  int64_t* firsts;  // and the end of the last
  int64_t* inverse;

  BTEN_DEVICE void operator()() const {
    for_each_position(rows.count, [&](int64_t i) {
      const int64_t run = load<int64_t>(runs_through + i) - 1;
      if (inverse) store(inverse + rows.row_at(i), run);
      if (i == 0 || load<int64_t>(runs_through + i - 1) == run) store(firsts + run, i);
      if (i + 1 == rows.count) store(firsts + run + 1, rows.count);
    });
  }
};

struct WriteRuns {
  ListedRows rows;
  const int64_t* firsts;
  int64_t runs;
  UniquePlan::Results results;

  BTEN_DEVICE void operator()() const {
    for_each_position(runs * rows.columns, [&](int64_t i) {
      const int64_t run = i / rows.columns, column = i - run * rows.columns;
      const auto first = load<int64_t>(firsts + run);
      rows.keys.move(results.values + i * rows.keys.width(),
                     rows.element(rows.row_at(first), column));
      if (results.counts && column == 0) {
        store(results.counts + run, load<int64_t>(firsts + run + 1) - first);
      }
    });
  }
};

}  // namespace

void unique(const UniquePlan& plan, Context& context) {
  ListedRows rows{ElementKeys(plan.dtype), plan.in, plan.rows, plan.columns, {}};
  if (!plan.consecutive) {
    const bool is_short = plan.columns * rows.keys.width() <= tuning().radix_row_bytes;
    rows.order = is_short ? order_by_radix(rows, context) : order_by_merging(rows, context);
  }
  auto* runs_through = context.scratch_array<int64_t>(plan.rows);
  launch(grid_for(plan.rows), MarkRuns{rows, runs_through});
  char* marks = reinterpret_cast<char*>(runs_through);
  cumulate({marks, Dtype::Int64, marks, Dtype::Int64, 1, plan.rows, 1}, context);
  int64_t runs = 0;
  copy_to_host(&runs, runs_through + plan.rows - 1, sizeof(runs));

  const UniquePlan::Results results = plan.results->allocate(runs);
  auto* firsts = context.scratch_array<int64_t>(runs + 1);
  launch(grid_for(plan.rows), ListRuns{rows, runs_through, firsts, plan.inverse});
  launch(grid_for(runs * plan.columns), WriteRuns{rows, firsts, runs, results});
}

}  // namespace bten::cuda
