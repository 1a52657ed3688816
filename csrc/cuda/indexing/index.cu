// Gather and scatter, on words of any dtype.
#include "cuda/entries.h"
#include "cuda/indexing/sorted_entries.h"

namespace bten::cuda {
namespace {

// Moves a word between the two places of each element: `From` and `To` say which way.
template <class W, int64_t Place::*From, int64_t Place::*To>
struct MoveIndexed {
  Places places;
  WordSource from;
  char* to;

  BTEN_DEVICE void operator()() const {
    places.for_each([&](auto batch, const auto& at) {
      const auto words =
          each<Places::kUnroll>([&](int step) { return from.at<W>(at[step].*From); });
      batch.for_each([&](int step) { store(to + at[step].*To, words[step]); });
    });
  }
};

template <int64_t Place::*From, int64_t Place::*To>
void move_indexed(IndexPlan plan, const WordSource& from, char* to, Context& context) {
  const int word = widen_to_words(plan);
  PlaceLoop loop = place_loop(plan);
  loop.order_by_stride();
  const Places places(loop, plan.indices, plan.entries, context);
  with_word(word, [&]<class W>(W) {
    launch(grid_for(places.count(), Places::kTile), MoveIndexed<W, From, To>{places, from, to});
  });
}

// Only the last entry of each run writes.
template <class W>
struct ScatterLast {
  SortedEntries sorted;
  OffsetCalculator<3> calculator;  // table, data, sorted position
  int64_t count;
  WordSource from;
  char* table;

  BTEN_DEVICE void operator()() const {
    for_each_position(count, [&](int64_t i) {
      const Offsets<3> at = calculator.at(i);
      const int64_t position = at[2], key = sorted.keys.get(position);
      if (position + 1 < sorted.count && sorted.keys.get(position + 1) == key) return;
      const int64_t slice = sorted.data_offsets<1>({position})[0][0];
      store(table + key * sorted.granule + at[0], from.at<W>(slice + at[1]));
    });
  }
};

void scatter_last(IndexPlan plan, Context& context) {
  const int word = widen_to_words(plan);
  const SortedScatter scatter = sort_entries(plan, context);
  const Loop<3> loop = first_operands<3>(scatter.over(scatter.sorted.count));
  with_word(word, [&]<class W>(W) {
    launch(grid_for(loop.count()),
           ScatterLast<W>{scatter.sorted, OffsetCalculator<3>(loop, context), loop.count(),
                          WordSource::of(plan), plan.table});
  });
}

// Whether two writes to one address can differ.
bool order_matters(const IndexPlan& plan, const Context& context) {
  const bool entries_differ = stride_bits(plan.data.loop, 0) != 0;
  const bool slices_vary = (stride_bits(plan.inner, 1) | stride_bits(plan.outer, 1)) != 0;
  return entries_differ || (context.output_overlaps_itself && slices_vary);
}

}  // namespace

void gather(const IndexPlan& plan, Context& context) {
  move_indexed<&Place::table, &Place::data>(plan, {plan.table, {}}, plan.data.data, context);
}

void scatter(const IndexPlan& plan, Context& context) {
  if (context.deterministic && order_matters(plan, context)) return scatter_last(plan, context);
  move_indexed<&Place::data, &Place::table>(plan, WordSource::of(plan), plan.table, context);
}

}  // namespace bten::cuda
