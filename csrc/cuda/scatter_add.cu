// Repeatable accumulation: atomics where order cannot matter, and sorted runs elsewhere.
#include "core/functors.h"
#include "cuda/entries.h"
#include "cuda/sorted_entries.h"

namespace bten::cuda {
namespace {

// For 32-bit and 64-bit integers. Atomics on one address in global memory queue up, so a block
// first adds in a small cache, where the first destination to ask for a line keeps it.
template <class U>
struct AddAtomically {
  static constexpr int kMinBlocks = 3;
  using Tag = unsigned long long;  // the type that CUDA's 64-bit atomics take
  static constexpr int kLines = 2048;
  static constexpr Tag kFree = ~Tag{0};
  Places places;
  WordSource from;
  char* table;

  BTEN_DEVICE void operator()() const {
    BTEN_SHARED SharedArray<Tag, kLines> tags;
    // In halves, because shared memory has no native 64-bit addition.
    BTEN_SHARED SharedArray<uint32_t, kLines> lows, highs;
    for (int line = thread_index(); line < kLines; line += kBlockSize) {
      tags.set(line, kFree);
      lows.set(line, 0);
      highs.set(line, 0);
    }
    block_barrier();

    const auto add = [&](Tag offset, U value) {
      const auto line = static_cast<int>(offset / sizeof(U) % kLines);
      const Tag owner = tags.compare_and_swap(line, kFree, offset);
      if (owner != kFree && owner != offset) return atomic_add(table + offset, value);
      const uint64_t carried =
          uint64_t{value} + lows.atomic_add(line, static_cast<uint32_t>(value));
      const auto high = static_cast<uint32_t>(carried >> 32);
      if (sizeof(U) == 8 && high != 0) highs.atomic_add(line, high);
    };
    places.for_each([&](auto batch, const auto& at) {
      const auto values =
          each<Places::kUnroll>([&](int step) { return from.at<U>(at[step].data); });
      batch.for_each([&](int step) { add(at[step].table, values[step]); });
    });
    block_barrier();

    for (int line = thread_index(); line < kLines; line += kBlockSize) {
      const auto sum = static_cast<U>(uint64_t{highs.get(line)} << 32 | lows.get(line));
      if (sum != 0) atomic_add(table + tags.get(line), sum);
    }
  }
};

template <class U>
void add_atomically(const IndexPlan& plan, Context& context) {
  const Places places(place_loop(plan), plan.indices, plan.entries, context);
  const Grid grid{std::min(grid_for(places.count(), Places::kTile).x, tuning().resident_blocks)};
  launch(grid, AddAtomically<U>{places, WordSource::of(plan), plan.table});
}

// Adds up runs of sorted entries without a long serial chain. Level 0 is the entries; an item of
// each further level is the sum of a chunk of the level below, and exists only if all the entries
// under it have one key. A run is then a few items from the two ends of each level.
template <class T, int Lanes>
struct RunAdder {
  using V = Number<T>;
  using Sums = Pack<V, Lanes>;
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

  static BTEN_DEVICE Sums widened(Pack<T, Lanes> stored) {
    return Sums::of([&](int lane) { return value_of(stored.get(lane)); });
  }

  BTEN_DEVICE Sums add_items(Sums sums, int level, int64_t begin, int64_t end,
                             Offsets<4> at) const {
    if (level > 0) {
      return add_each<2>(sums, begin, end, [&](Several<int64_t, 2> items) {
        return each<2>([&](int i) { return load<Sums>(item_address(level, items[i], at)); });
      });
    }
    return add_each<4>(sums, begin, end, [&](Several<int64_t, 4> positions) {
      const auto slices = sorted.data_offsets(positions);
      return each<4>([&](int i) { return load<Pack<T, Lanes>>(data + slices[i][0] + at[1]); });
    });
  }

  // In order, with `Unroll` loads in flight. Those past the end repeat the first, and are dropped.
  template <int Unroll, class Fetch>
  static BTEN_DEVICE Sums add_each(Sums sums, int64_t begin, int64_t end, const Fetch& fetch) {
#pragma unroll 1
    for (; begin < end; begin += Unroll) {
      const auto terms =
          fetch(each<Unroll>([&](int i) { return begin + (i < end - begin ? i : 0); }));
      unrolled<Unroll>([&](int i) {
        if (i >= end - begin) return;
        sums = Sums::of([&](int lane) {
          return functor::Add::apply<T, void, V>(sums.get(lane), value_of(terms[i].get(lane)), {});
        });
      });
    }
    return sums;
  }
};

// Computes the items of one level.
template <class T, int Lanes>
struct AddChunks {
  RunAdder<T, Lanes> adder;
  int level;
  Walk<4> walk;
  int64_t count;

  BTEN_DEVICE void operator()() const {
    using V = Number<T>;
    for_each_position(count, [&](int64_t i) {
      const Offsets<4> at = walk.at(i);
      const int64_t item = at[2];
      const int bits = adder.chunk_bits;
      const Numbers& keys = adder.sorted.keys;
      if (keys.get(item << level * bits) != keys.get(((item + 1) << level * bits) - 1)) return;
      // Adding to -0 changes nothing, not even a -0.
      const auto zeros = Pack<V, Lanes>::filled(static_cast<V>(-V{}));
      store(adder.item_address(level, item, at),
            adder.add_items(zeros, level - 1, item << bits, (item + 1) << bits, at));
    });
  }
};

// The thread at the start of each run adds it to the table.
template <class T, int Lanes>
struct AddRuns {
  RunAdder<T, Lanes> adder;
  char* table;
  Walk<4> walk;
  int64_t count;

  BTEN_DEVICE void operator()() const {
    for_each_position(count, [&](int64_t i) {
      const Offsets<4> at = walk.at(i);
      int64_t begin = at[2];
      const int64_t key = adder.sorted.keys.get(begin);
      if (begin > 0 && adder.sorted.keys.get(begin - 1) == key) return;
      char* slot = table + key * adder.sorted.granule + at[0];
      const auto old = load<Pack<T, Lanes>>(slot);
      int64_t end = end_of_run(begin, key);

      auto sums = adder.widened(old);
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
      store(slot, Pack<T, Lanes>::of([&](int lane) { return stored_as<T>(sums.get(lane)); }));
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
  for (int level = 1; level < Adder::kMaxLevels; ++level) {
    const int64_t items = scatter.sorted.count >> level * bits;
    if (items < kFewestItems) break;
    adder.levels[level] = context.scratch(items * adder.columns * sizeof(typename Adder::Sums));
    adder.top_level = level;
    const Loop<4> loop = scatter.over(items);
    launch(grid_for(loop.count()),
           AddChunks<T, Lanes>{adder, level, Walk<4>(loop, context), loop.count()});
  }
  const Loop<4> loop = scatter.over(scatter.sorted.count);
  launch(grid_for(loop.count()),
         AddRuns<T, Lanes>{adder, plan.table, Walk<4>(loop, context), loop.count()});
}

template <class T>
void add_sorted(IndexPlan plan, Context& context) {
  if constexpr (kIsFloat<T> && sizeof(T) > 1) {
    IndexPlan in_words = plan;
    if (widen_to_words(in_words) == kWidestAccess) {
      return add_sorted<T, kFullLanes<T>>(in_words, context);
    }
  }
  add_sorted<T, 1>(plan, context);
}

// A complex number is a slice of two real ones.
IndexPlan in_parts(IndexPlan plan) {
  const Loop<2> inner = plan.inner;
  plan.dtype = real_dtype(plan.dtype);
  plan.inner.clear();
  plan.inner.add_outer(2, {width_of(plan.dtype), width_of(plan.dtype)});
  add_dimensions(plan.inner, inner, std::identity{});
  return plan;
}

IndexPlan on_device(IndexPlan plan, Context& context) {
  if (plan.on_host) plan.data.data = upload(plan.data.data, width_of(plan.dtype), context);
  plan.on_host = false;
  return plan;
}

}  // namespace

void scatter_add(const IndexPlan& plan, Context& context) {
  with_type(plan.dtype, [&]<class T>(T) {
    if constexpr (kIsComplex<T>) {
      add_sorted<Real<T>>(in_parts(on_device(plan, context)), context);
    } else if constexpr (!std::is_integral_v<T>) {
      add_sorted<T>(on_device(plan, context), context);
    } else if constexpr (sizeof(T) < 4) {
      // An atomic on the enclosing 32 bits would touch memory outside the table.
      add_sorted<std::make_unsigned_t<T>>(on_device(plan, context), context);
    } else {
      add_atomically<std::make_unsigned_t<T>>(plan, context);
    }
  });
}

}  // namespace bten::cuda
