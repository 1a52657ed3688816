// A thread takes a few columns of one segment. A ChunkTree shares out the entries of long segments.
#include "cuda/chunk_tree.h"
#include "cuda/entries.h"
#include "cuda/segment/folds.h"

namespace bten::cuda {
namespace {

// At level 0 it writes the segments. The launches before that compute the items of further levels.
template <class Fold>
struct FoldSegments {
  static constexpr int kMinBlocks = 2;
  using Partial = typename Fold::Partial;

  SegmentPlan plan;
  ChunkTree chunks;
  char* items;
  int64_t packs;  // in a row
  int level;
  int64_t count;

  BTEN_DEVICE void operator()() const {
    for_each_position(count, [&](int64_t i) {
      const int64_t number = i / packs, pack = i - number * packs, column = pack * Fold::kLanes;
      int64_t begin = chunks.first_entry(level, number),
              end = chunks.first_entry(level, number + 1);
      const int64_t segment =
          level == 0 ? number : segment_reaching(plan.offsets, plan.segments, begin);
      if (segment == plan.segments) return;
      const int64_t first = index_at(plan.offsets, segment),
                    last = index_at(plan.offsets, segment + 1);
      if (level == 0) begin = first, end = last;
      if (begin < first || end > last) return;

      const Cell at{segment, column, column / plan.span};
      Partial all{};
      chunks.cover(begin, end, level == 0 ? chunks.top_level() : level - 1,
                   [&](int from_level, int64_t from, int64_t to) {
                     all = with_items(all, from_level, from, to, at, pack);
                   });
      if (level > 0) return store(item_address(level, number, pack), all);
      if (plan.sizes.data != nullptr && pack == 0) set_index(plan.sizes, segment, all.terms);
      Fold::finish(plan, at, all);
    });
  }

  BTEN_DEVICE char* item_address(int of_level, int64_t item, int64_t pack) const {
    return items + (chunks.number(of_level, item) * packs + pack) * sizeof(Partial);
  }

  BTEN_DEVICE Partial item_at(int of_level, int64_t item, Cell at, int64_t pack) const {
    if (of_level > 0) return load<Partial>(item_address(of_level, item, pack));
    const int64_t row = index_at(plan.rows, item);
    return row == plan.skipped_row ? Partial{} : Fold::of_entry(plan, item, row, at);
  }

  BTEN_DEVICE Partial with_items(Partial all, int of_level, int64_t from, int64_t to, Cell at,
                                 int64_t pack) const {
#pragma unroll 1
    for (; from < to; ++from) {
      const Partial next = item_at(of_level, from, at, pack);
      if (next.terms != 0) all = all.terms == 0 ? next : Fold::joined(plan, all, next);
    }
    return all;
  }
};

template <class Fold>
void fold_segments(const SegmentPlan& plan, Context& context) {
  // Chunks of 128, so that scratch stays far below a row for each entry.
  const ChunkTree chunks(plan.offsets.data == nullptr ? 0 : plan.entries, tuning().chunk_bits + 2);
  const int64_t packs = plan.columns / Fold::kLanes;
  const int64_t bytes = chunks.all_items() * packs * sizeof(typename Fold::Partial);
  char* items = bytes > 0 ? context.scratch(bytes) : nullptr;
  const auto compute = [&](int level, int64_t count) {
    launch(grid_for(count * packs),
           FoldSegments<Fold>{plan, chunks, items, packs, level, count * packs});
  };
  for (int level = 1; level <= chunks.top_level(); ++level) compute(level, chunks.items(level));
  compute(0, plan.segments);
}

// Whether every row can be read in packs of `lanes` columns, each within one head.
bool has_whole_packs(const SegmentPlan& plan, int64_t lanes) {
  const int64_t width = width_of(plan.dtype);
  uint64_t bits = (plan.span == 1 ? plan.columns : plan.span) * width;
  const auto include = [&](std::initializer_list<RowArray> arrays) {
    for (const RowArray& rows : arrays) bits |= address_bits(rows.data) | rows.stride;
  };
  include({plan.table, plan.out, plan.start, plan.if_empty, plan.shared, plan.ties.at_source,
           plan.ties.at_target});
  if (plan.span == 1) include({plan.weights, plan.ties.scale});
  return access_bytes(bits) >= lanes * width;
}

template <template <class, int> class Fold, class T>
void fold_in_packs(const SegmentPlan& plan, Context& context) {
  if constexpr (kIsFloat<T> && (sizeof(T) == 2 || sizeof(T) == 4)) {
    if (has_whole_packs(plan, 4)) return fold_segments<Fold<T, 4>>(plan, context);
  }
  fold_segments<Fold<T, 1>>(plan, context);
}

}  // namespace

void reduce_segments(const SegmentPlan& plan, Context& context) {
  with_type(plan.dtype, [&]<class T>(T) {
    if constexpr (std::is_floating_point_v<T>) {
      if (plan.ties.at_source.data != nullptr) return fold_in_packs<TiedFold, T>(plan, context);
    }
    if constexpr (!kIsComplex<T>) {
      if (plan.winners.data != nullptr) return fold_segments<WinnerFold<T>>(plan, context);
    }
    fold_in_packs<PlainFold, T>(plan, context);
  });
}

}  // namespace bten::cuda
