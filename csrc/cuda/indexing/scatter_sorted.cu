// A scatter-add of any size and dtype, by sorting the entries.
#include <utility>

#include "cuda/indexing/scatter_methods.h"
#include "cuda/indexing/sorted_entries.h"
#include "cuda/indexing/total.h"

namespace bten::cuda {
namespace {

// Adds up runs of sorted entries without a long serial chain. Level 0 is the entries; an item of
// each further level is the sum of a chunk of the level below, and exists only if all the entries
// under it have one key. A run is then a few items from the two ends of each level.
template <class T, int Lanes>
struct RunAdder {
  using Sums = Total<T, Lanes>;
  static constexpr int kMaxLevels = 8;

  SortedEntries sorted;
  const char* data;
  int64_t columns;  // packs in a slice
  int chunk_bits;
  int top_level;
  char* levels[kMaxLevels];

  // `at` is an iteration of SortedScatter::over.
  BTEN_DEVICE char* item_address(int level, int64_t item, Offsets<4> at) const {
    return levels[level] + (item * columns + at[3]) * sizeof(Sums);
  }

  BTEN_DEVICE Sums add_items(Sums sums, int level, int64_t begin, int64_t end,
                             Offsets<4> at) const {
    if (level > 0) {
      return sums.with_totals(item_address(level, 0, at), columns * sizeof(Sums), begin, end);
    }
    return sums.template with_each<4>(begin, end, [&](Several<int64_t, 4> positions) {
      const auto slices = sorted.data_offsets(positions);
      return each<4>([&](int i) { return load<Pack<T, Lanes>>(data + slices[i][0] + at[1]); });
    });
  }
};

// Computes the items of one level.
template <class T, int Lanes>
struct AddChunks {
  RunAdder<T, Lanes> adder;
  int level;
  OffsetCalculator<4> calculator;
  int64_t count;

  BTEN_DEVICE void operator()() const {
    for_each_position(count, [&](int64_t i) {
      const Offsets<4> at = calculator.at(i);
      const int64_t item = at[2];
      const int bits = adder.chunk_bits;
      const Numbers& keys = adder.sorted.keys;
      if (keys.get(item << level * bits) != keys.get(((item + 1) << level * bits) - 1)) return;
      store(adder.item_address(level, item, at),
            adder.add_items(Total<T, Lanes>::identity(), level - 1, item << bits,
                            (item + 1) << bits, at));
    });
  }
};

// The thread at the start of each run adds it to the table.
template <class T, int Lanes>
struct AddRuns {
  RunAdder<T, Lanes> adder;
  char* table;
  OffsetCalculator<4> calculator;
  int64_t count;

  BTEN_DEVICE void operator()() const {
    for_each_position(count, [&](int64_t i) {
      const Offsets<4> at = calculator.at(i);
      int64_t begin = at[2];
      const int64_t key = adder.sorted.keys.get(begin);
      if (begin > 0 && adder.sorted.keys.get(begin - 1) == key) return;
      char* slot = table + key * adder.sorted.granule + at[0];
      const auto old = load<Pack<T, Lanes>>(slot);
      int64_t end = end_of_run(begin, key);

      auto sums = Total<T, Lanes>::of(old);
      const int bits = adder.chunk_bits;
#pragma unroll 1
      for (int level = 0; begin < end; ++level) {
        // The chunks that lie wholly in [begin, end) are the next level's business.
        const int64_t first = (begin + (int64_t{1} << bits) - 1) >> bits, last = end >> bits;
        const bool has_chunks = level < adder.top_level && first < last;
#pragma unroll 1
        for (int side = 0; side <= int{has_chunks}; ++side) {
          sums = adder.add_items(sums, level, side == 0 ? begin : last << bits,
                                 side == 0 && has_chunks ? first << bits : end, at);
        }
        begin = first;
        end = has_chunks ? last : first;
      }
      store(slot, sums.rounded());
    });
  }

  // Doubles its step while it stays in the run, then halves it.
  BTEN_DEVICE int64_t end_of_run(int64_t last, int64_t key) const {
    const auto in_run = [&](int64_t position) {
      return position < adder.sorted.count && adder.sorted.keys.get(position) == key;
    };
    int64_t step = 1;
    for (; in_run(last + step); step *= 2) last += step;
    while ((step /= 2) > 0) last += in_run(last + step) ? step : 0;
    return last + 1;
  }
};

template <class T, int Lanes>
void add_sorted(const IndexPlan& plan, Context& context) {
  using Adder = RunAdder<T, Lanes>;
  const SortedScatter scatter = sort_entries(plan, context);
  const int bits = tuning().chunk_bits;
  Adder adder{
      scatter.sorted, plan.data.data, scatter.inner.count() * scatter.outer.count(), bits, 0, {}};
  // A level of very few items would save less than its launch costs.
  constexpr int64_t kFewestItems = 4;
  const auto items_of = [&](int level) { return scatter.sorted.count >> level * bits; };
  const int64_t item_bytes = adder.columns * sizeof(typename Adder::Sums);
  int64_t all_items = 0;
  while (adder.top_level + 1 < Adder::kMaxLevels && items_of(adder.top_level + 1) >= kFewestItems) {
    all_items += items_of(++adder.top_level);
  }
  char* unused = all_items > 0 ? context.scratch(all_items * item_bytes) : nullptr;
  for (int level = 1; level <= adder.top_level; ++level) {
    adder.levels[level] = std::exchange(unused, unused + items_of(level) * item_bytes);
    const Loop<4> loop = scatter.over(items_of(level));
    launch(grid_for(loop.count()),
           AddChunks<T, Lanes>{adder, level, OffsetCalculator<4>(loop, context), loop.count()});
  }
  const Loop<4> loop = scatter.over(scatter.sorted.count);
  launch(grid_for(loop.count()),
         AddRuns<T, Lanes>{adder, plan.table, OffsetCalculator<4>(loop, context), loop.count()});
}

template <class T>
void add_in_packs(const IndexPlan& plan, Context& context) {
  if constexpr (kIsFloat<T> && sizeof(T) > 1) {
    IndexPlan in_words = plan;
    if (widen_to_words(in_words) == kWidestAccess) {
      return add_sorted<T, kFullLanes<T>>(in_words, context);
    }
  }
  add_sorted<T, 1>(plan, context);
}

}  // namespace

void add_sorted(const IndexPlan& plan, Context& context) {
  with_type(plan.dtype, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>) {
      if constexpr (sizeof(T) < 4) add_in_packs<std::make_unsigned_t<T>>(plan, context);
    } else if constexpr (!kIsComplex<T>) {
      add_in_packs<T>(plan, context);
    }
  });
}

}  // namespace bten::cuda
