// A scatter of any size and with any combiner, by sorting the entries.
#pragma once

#include "cuda/chunk_tree.h"
#include "cuda/indexing/sorted_entries.h"
#include "cuda/indexing/total.h"

namespace bten::cuda {

// The totals of a ChunkTree over sorted entries. A run is the entries that have one key.
template <class T, int Lanes, class Combiner>
struct RunTree {
  using Totals = PackTotal<T, Lanes>;

  Combiner combiner;
  SortedEntries sorted;
  const char* data;
  int64_t columns;  // packs in a slice
  ChunkTree chunks;
  char* items;

  // `at` is an iteration of SortedScatter::over.
  BTEN_DEVICE char* item_address(int level, int64_t item, Offsets<4> at) const {
    return items + (chunks.number(level, item) * columns + at[3]) * sizeof(Totals);
  }

  BTEN_DEVICE Totals with_items(Totals totals, int level, int64_t begin, int64_t end,
                                Offsets<4> at) const {
    if (level > 0) {
      return totals.with_totals(item_address(level, 0, at), columns * sizeof(Totals), begin, end,
                                combiner);
    }
    const auto fetch = [&](Several<int64_t, 4> positions) {
      const auto slices = sorted.data_offsets(positions);
      return each<4>([&](int i) { return load<Pack<T, Lanes>>(data + slices[i][0] + at[1]); });
    };
    return totals.template with_each<4>(begin, end, fetch, combiner);
  }

  BTEN_DEVICE Totals item_at(int level, int64_t item, Offsets<4> at) const {
    if (level > 0) return load<Totals>(item_address(level, item, at));
    return Totals::at(data + sorted.data_offsets<1>({item})[0][0] + at[1]);
  }
};

// At level 0, the thread at the start of each run takes it into the table. The launches before that
// compute the items of each further level.
template <class T, int Lanes, class Combiner>
struct CombineRuns {
  using Totals = PackTotal<T, Lanes>;
  RunTree<T, Lanes, Combiner> tree;
  char* table;
  int level;
  OffsetCalculator<4> calculator;
  int64_t count;

  BTEN_DEVICE void operator()() const {
    for_each_position(count, [&](int64_t i) {
      const Offsets<4> at = calculator.at(i);
      const ChunkTree& chunks = tree.chunks;
      const Numbers& keys = tree.sorted.keys;
      const int64_t begin = chunks.first_entry(level, at[2]), key = keys.get(begin);
      int64_t end = chunks.first_entry(level, at[2] + 1);
      Totals totals;
      char* slot;
      if (level == 0) {
        if (begin > 0 && keys.get(begin - 1) == key) return;
        slot = table + key * tree.sorted.granule + at[0];
        const auto old = load<Pack<T, Lanes>>(slot);
        end = end_of_run(begin, key);
        totals = Totals::of(old);
      } else {
        if (keys.get(end - 1) != key) return;
        slot = tree.item_address(level, at[2], at);
        // A combiner need have no identity, so a chunk starts from its first child.
        totals = tree.item_at(level - 1, chunks.first_child(at[2]), at);
      }
      const auto take = [&](int from_level, int64_t from, int64_t to) {
        totals = tree.with_items(totals, from_level, from + (from_level == level - 1), to, at);
      };
      chunks.cover(begin, end, level == 0 ? chunks.top_level() : level - 1, take);
      level == 0 ? store(slot, totals.rounded()) : store(slot, totals);
    });
  }

  // Doubles its step while it stays in the run, then halves it.
  BTEN_DEVICE int64_t end_of_run(int64_t last, int64_t key) const {
    const auto in_run = [&](int64_t position) {
      return position < tree.sorted.count && tree.sorted.keys.get(position) == key;
    };
    int64_t step = 1;
    for (; in_run(last + step); step *= 2) last += step;
    while ((step /= 2) > 0) last += in_run(last + step) ? step : 0;
    return last + 1;
  }
};

template <class T, int Lanes, class Combiner>
void combine_sorted(const IndexPlan& plan, const Combiner& combiner, Context& context) {
  using Tree = RunTree<T, Lanes, Combiner>;
  const SortedScatter scatter = sort_entries(plan, context);
  const ChunkTree chunks(scatter.sorted.count, tuning().chunk_bits);
  const int64_t columns = scatter.inner.count() * scatter.outer.count();
  const int64_t bytes = chunks.all_items() * columns * sizeof(typename Tree::Totals);
  char* items = bytes > 0 ? context.scratch(bytes) : nullptr;
  const Tree tree{combiner, scatter.sorted, plan.data.data, columns, chunks, items};
  const auto compute = [&](int level) {
    const Loop<4> loop = scatter.over(chunks.items(level));
    launch(grid_for(loop.count()),
           CombineRuns<T, Lanes, Combiner>{tree, plan.table, level,
                                           OffsetCalculator<4>(loop, context), loop.count()});
  };
  for (int level = 1; level <= chunks.top_level(); ++level) compute(level);
  compute(0);
}

// On 16 bytes at a time, if the rows allow it.
template <class T, class Combiner>
void combine_sorted_packs(const IndexPlan& plan, const Combiner& combiner, Context& context) {
  if constexpr (sizeof(T) > 1) {
    IndexPlan in_words = plan;
    if (widen_to_words(in_words) == kWidestAccess) {
      return combine_sorted<T, kFullLanes<T>>(in_words, combiner, context);
    }
  }
  combine_sorted<T, 1>(plan, combiner, context);
}

}  // namespace bten::cuda
