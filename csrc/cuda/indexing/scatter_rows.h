// The rows of a scatter, for kernels in which a block has listed some entries and now adds them.
#pragma once

#include "cuda/indexing/scatter_keys.h"
#include "cuda/indexing/scatter_path.h"
#include "cuda/indexing/total.h"

namespace bten::cuda {

// One pack of every row.
struct Column {
  int64_t number;
  int64_t table;
  int64_t data;
};

// A block is groups of threads. Each group takes a row at a time, and each of its threads a column.
// The y of the grid spreads the columns.
class Rows {
 public:
  // The columns of a span, unless there are too few rows to occupy the groups.
  static constexpr int kUsualSpan = 16;

  Rows(const IndexPlan& plan, const KeyedScatter& scatter, Context& context)
      : table_(plan.table),
        data_(plan.data.data),
        granule_(scatter.keys.granule()),
        entries_(first_operands<1>(scatter.entries), context) {
    Loop<2> row = scatter.inner;
    add_dimensions(row, scatter.outer, std::identity{});
    calculator_ = OffsetCalculator<2>(row, context);
    columns_ = row.count();
    const int64_t wanted = std::max(scatter.inner.count(), kBlockSize / scatter.keys.count());
    const int64_t widest =
        std::max(std::min<int64_t>(wanted, kUsualSpan), kBlockSize / scatter.entries.count());
    const auto width = static_cast<uint32_t>(std::min(columns_, widest));
    width_bits_ = static_cast<int>(std::bit_width(width - 1));
  }

  Grid grid(int64_t blocks) const {
    const int64_t most = std::max<int64_t>(tuning().resident_blocks / blocks, 1);
    return {blocks, std::min(divide_up(columns_, int64_t{1} << width_bits_), most)};
  }

  BTEN_INLINE int64_t columns() const { return columns_; }
  BTEN_DEVICE int group() const { return thread_index() >> width_bits_; }
  BTEN_DEVICE int groups() const { return kBlockSize >> width_bits_; }

  BTEN_DEVICE Column column(int64_t number) const {
    const Offsets<2> at = calculator_.at(number);
    return {number, at[0], at[1]};
  }

  // Calls `body(first, end)` for each span of columns that belongs to this block.
  template <class Body>
  BTEN_DEVICE void for_each_span(const Body& body) const {
    const int64_t width = int64_t{1} << width_bits_;
#pragma unroll 1
    for (int64_t first = block_index().y * width; first < columns_;
         first += grid_size().y * width) {
      body(first, first + width < columns_ ? first + width : columns_);
    }
  }

  // Calls `body(column)` for this thread's columns.
  template <class Body>
  BTEN_DEVICE void for_each_column(const Body& body) const {
    for_each_span([&](int64_t first, int64_t end) {
      const int64_t number = first + (thread_index() & ((1 << width_bits_) - 1));
      if (number < end) body(column(number));
    });
  }

  BTEN_DEVICE char* destination(uint32_t key, Column column) const {
    return table_ + key * granule_ + column.table;
  }

  // `total` with the terms of entries `entry_at(begin)` up to `entry_at(end)`, in that order.
  template <class Sum, class EntryAt>
  BTEN_DEVICE Sum with_terms(Sum total, Column column, int begin, int end,
                             const EntryAt& entry_at) const {
    return total.template with_each<4>(begin, end, [&](Several<int, 4> positions) {
      const auto at =
          entries_.at(each<4>([&](int i) -> int64_t { return entry_at(positions[i]); }));
      return each<4>(
          [&](int i) { return load<typename Sum::Stored>(data_ + at[i][0] + column.data); });
    });
  }

 private:
  char* table_;
  const char* data_;
  int64_t granule_;
  OffsetCalculator<1> entries_;
  OffsetCalculator<2> calculator_;
  int64_t columns_;
  int width_bits_;
};

// Calls `visit(PackTotal<T, Lanes>{}, scatter)`, with the rows of `scatter` in packs of that size.
// The packs change which thread adds a term, and never the order.
template <class Visit>
void with_rows_in_packs(const IndexPlan& plan, const Context& context, const Visit& visit) {
  with_path_type(plan.dtype, [&]<class T>(T) {
    IndexPlan in_words = plan;
    if (!context.output_overlaps_itself && widen_to_words(in_words) == kWidestAccess) {
      visit(PackTotal<T, kFullLanes<T>>{}, KeyedScatter(in_words, context));
    } else {
      visit(PackTotal<T, 1>{}, KeyedScatter(plan, context));
    }
  });
}

}  // namespace bten::cuda
