#include "cuda/indexing/sorted_entries.h"

#include "cuda/indexing/scatter_keys.h"
#include "cuda/sort/sort.h"

namespace bten::cuda {
namespace {

struct WriteKeys {
  Places places;
  Divisor<uint64_t> granule;
  Numbers keys, entries;

  BTEN_DEVICE void operator()() const {
    places.for_each([&](auto batch, const auto& at) {
      const auto numbers = batch.positions();
      batch.for_each([&](int step) {
        keys.set(numbers[step], static_cast<int64_t>(granule.quotient(at[step].table)));
        entries.set(numbers[step], numbers[step]);
      });
    });
  }
};

template <class U>
void sort_as(SortedEntries& sorted, const Places& places, int key_bits, Context& context) {
  // One block holds all four arrays, each from the start of a cache line.
  const int64_t stride = divide_up(sorted.count, 32) * 32;
  U* arrays = context.scratch_array<U>(4 * stride);
  const Pairs<U> pairs{arrays, arrays + stride}, spare{arrays + 2 * stride, arrays + 3 * stride};
  const auto use = [&](Pairs<U> pairs) {
    sorted.keys = {reinterpret_cast<char*>(pairs.keys), sizeof(U) == 8};
    sorted.entries = {reinterpret_cast<char*>(pairs.values), sizeof(U) == 8};
  };
  use(pairs);
  launch(grid_for(sorted.count, Places::kTile),
         WriteKeys{places, Divisor<uint64_t>::of(sorted.granule), sorted.keys, sorted.entries});
  if (key_bits > 0 && sorted.count > 1) {
    use(sort_pairs(pairs, spare, sorted.count, key_bits, context));
  }
}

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
  SortedScatter scatter{{}, keyed.inner, keyed.outer};
  SortedEntries& sorted = scatter.sorted;
  sorted.count = loop.count();
  sorted.granule = keyed.keys.granule();
  sorted.data_calculator = OffsetCalculator<1>(first_operands<1>(loop), context);
  // The sort's time grows with the bits of the keys.
  const int64_t last_key = keyed.keys.count() - 1;
  const auto key_bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(last_key)));
  const Places places(loop, plan.indices, plan.entries, context);
  if (std::max(last_key, sorted.count) <= tuning().narrow_limit) {
    sort_as<uint32_t>(sorted, places, key_bits, context);
  } else {
    sort_as<uint64_t>(sorted, places, key_bits, context);
  }
  return scatter;
}

}  // namespace bten::cuda
