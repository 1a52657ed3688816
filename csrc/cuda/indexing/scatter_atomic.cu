// The scatters that add or keep extremes of 32-bit and 64-bit integers, whose order cannot matter.
#include "cuda/indexing/places.h"
#include "cuda/indexing/scatter_methods.h"

namespace bten::cuda {
namespace {

// Calls `body(offset in the table, value)` for this thread's share.
template <class U, class Body>
BTEN_DEVICE void for_each_term(const Places& places, const WordSource& from, const Body& body) {
  places.for_each([&](auto batch, const auto& at) {
    const auto values = each<Places::kUnroll>([&](int step) { return from.at<U>(at[step].data); });
    batch.for_each([&](int step) { body(at[step].table, values[step]); });
  });
}

template <class U>
struct AddDirectly {
  Places places;
  WordSource from;
  char* table;

  BTEN_DEVICE void operator()() const {
    for_each_term<U>(places, from,
                     [&](int64_t offset, U value) { atomic_add(table + offset, value); });
  }
};

template <class I>
struct KeepExtremesDirectly {
  Places places;
  WordSource from;
  char* table;
  bool smallest_wins;

  BTEN_DEVICE void operator()() const {
    for_each_term<I>(places, from, [&](int64_t offset, I value) {
      smallest_wins ? atomic_min(table + offset, value) : atomic_max(table + offset, value);
    });
  }
};

// Atomics on one address in global memory queue up, so a block first adds in a small cache, where
// the first destination to ask for a line keeps it.
template <class U>
struct AddThroughCache {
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
      if (owner != kFree && owner != offset) {
        atomic_add(table + offset, value);
        return;
      }
      const uint64_t carried =
          uint64_t{value} + lows.atomic_add(line, static_cast<uint32_t>(value));
      const auto high = static_cast<uint32_t>(carried >> 32);
      if (sizeof(U) == 8 && high != 0) highs.atomic_add(line, high);
    };
    for_each_term<U>(places, from, add);
    block_barrier();

    for (int line = thread_index(); line < kLines; line += kBlockSize) {
      const auto sum = static_cast<U>(uint64_t{highs.get(line)} << 32 | lows.get(line));
      if (sum != 0) atomic_add(table + tags.get(line), sum);
    }
  }
};

template <class U>
void add_words(const IndexPlan& plan, Context& context) {
  const Places places(place_loop(plan), plan.indices, plan.entries, context);
  const Grid grid = grid_for(places.count(), Places::kTile);
  const int64_t elements = plan.table_bytes / int64_t{sizeof(U)};
  if (places.count() / tuning().cached_load < elements) {
    return launch(grid, AddDirectly<U>{places, WordSource::of(plan), plan.table});
  }
  launch({std::min(grid.x, tuning().resident_blocks)},
         AddThroughCache<U>{places, WordSource::of(plan), plan.table});
}

}  // namespace

void add_atomically(const IndexPlan& plan, Context& context) {
  if (width_of(plan.dtype) == sizeof(uint32_t)) return add_words<uint32_t>(plan, context);
  add_words<uint64_t>(plan, context);
}

void keep_extremes_atomically(const IndexPlan& plan, Context& context) {
  const Places places(place_loop(plan), plan.indices, plan.entries, context);
  with_atomic_type(plan.dtype, [&]<class I>(I) {
    launch(grid_for(places.count(), Places::kTile),
           KeepExtremesDirectly<I>{places, WordSource::of(plan), plan.table,
                                   plan.combine == Combine::Min});
  });
}

}  // namespace bten::cuda
