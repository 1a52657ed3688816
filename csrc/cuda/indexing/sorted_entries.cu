#include "cuda/indexing/sorted_entries.h"

#include "cuda/indexing/scatter_keys.h"

namespace bten::cuda {
namespace {

struct WriteKeys {
  Places places;
  Divisor<uint64_t> granule;
  KeyedEntries unsorted;

  BTEN_DEVICE void operator()() const {
    places.for_each([&](auto batch, const auto& at) {
      const auto numbers = batch.positions();
      batch.for_each([&](int step) {
        unsorted.set_key(numbers[step], static_cast<int64_t>(granule.quotient(at[step].table)));
      });
    });
  }
};

}  // namespace

Loop<4> SortedScatter::over(int64_t rows) const {
  Loop<4> loop;
  int64_t columns = 1;
  const auto add_slice = [&](const Loop<2>& slice) {
    for (int d = 0; d < slice.rank; ++d) {
      loop.add_outer(slice.size[d], {slice.stride[d][0], slice.stride[d][1], 0, columns});
      columns *= slice.size[d];
    }
  };
  add_slice(inner);
  loop.add_outer(rows, {0, 0, 1, 0});
  add_slice(outer);
  return loop;
}

SortedScatter sort_entries(const IndexPlan& plan, Context& context) {
  const KeyedScatter keyed(plan, context);
  const PlaceLoop& loop = keyed.entries;
  const int64_t granule = keyed.keys.granule();
  const OffsetCalculator<1> data_calculator(first_operands<1>(loop), context);
  const Places places(loop, plan.indices, plan.entries, context);
  const Grouping grouping(loop.count(), keyed.keys.count(), context);
  launch(grid_for(loop.count(), Places::kTile),
         WriteKeys{places, Divisor<uint64_t>::of(granule), grouping.unsorted()});
  return {{grouping.sorted(context), granule, data_calculator}, keyed.inner, keyed.outer};
}

}  // namespace bten::cuda
