// A scatter-add into windows that fit shared memory. Each warp adds a fixed share of the terms to a
// copy of the window, and the copies are added in order.
#include "cuda/block.h"
#include "cuda/indexing/scatter_keys.h"
#include "cuda/indexing/scatter_methods.h"
#include "cuda/indexing/scatter_path.h"
#include "cuda/indexing/total.h"

namespace bten::cuda {
namespace {

// Returns whether this is the first lane of the warp with its key. That one's `total` then includes
// those of the others: at each step, a lane takes in twice as many of the lanes after it.
template <class Sum>
BTEN_DEVICE bool merge_in_warp(uint32_t key, Sum& total) {
  const int lane = thread_index() % kWarpSize;
  const uint32_t peers = lanes_with_same(key), later = peers & (~1U << lane);
  int next = later != 0 ? lowest_one(later) : kWarpSize;
  while (any_in_warp(next < kWarpSize)) {
    const int from = next < kWarpSize ? next : lane;
    const Sum theirs = from_lane(total, from);
    if (next < kWarpSize) total = total.with(theirs);
    next = from_lane(next, from);
  }
  return lowest_one(peers) == lane;
}

struct Windows {
  char* table;
  OffsetCalculator<1> starts;
  int64_t count;
  int keys;
  int64_t granule;
  char* partials;  // by split, window and key; null if there is one split

  // A key that no term named may lie outside the tensor, or in another window.
  template <class Sum>
  BTEN_DEVICE void add(int64_t start, int key, Sum total) const {
    if (total.is_identity()) return;
    char* element = table + start + key * granule;
    store(element, Sum::at(element).with(total).rounded());
  }
};

// The y of the grid splits each window's terms.
template <class Sum>
struct AddInShared {
  static constexpr int kMinBlocks = 3;
  static constexpr int kCapacity = kSharedScatterBytes / sizeof(Sum);
  using Copies = SharedArray<Sum, kCapacity>;
  Places places;
  const char* data;
  Windows windows;
  Divisor<uint64_t> granule;
  int64_t terms;
  int copy_bits;  // with fewer copies than warps, the warps take turns

  BTEN_DEVICE void operator()() const {
    BTEN_SHARED Copies copies;
    const int keys = windows.keys;
    for_each_tile(windows.count, [&](int64_t window) {
      for (int i = thread_index(); i < keys << copy_bits; i += kBlockSize) {
        copies.set(i, Sum::identity());
      }
      block_barrier();

      const int64_t start = windows.starts.at(window)[0];
#pragma unroll 1
      for (int64_t first = block_index().y * Places::kTile; first < terms;
           first += grid_size().y * Places::kTile) {
        add_tile(copies, window * terms + first, terms - first, start);
      }

#pragma unroll 1
      for (int key = thread_index(); key < keys; key += kBlockSize) {
        Sum total = copies.get(key);
        for (int copy = 1; copy < 1 << copy_bits; ++copy) {
          total = total.with(copies.get(copy * keys + key));
        }
        if (windows.partials) {
          const int64_t partial = (block_index().y * windows.count + window) * keys + key;
          store(windows.partials + partial * sizeof(Sum), total);
        } else {
          windows.add(start, key, total);
        }
      }
      block_barrier();
    });
  }

  // The window has `left` more terms from position `first`.
  BTEN_DEVICE void add_tile(Copies& copies, int64_t first, int64_t left, int64_t start) const {
    constexpr int kUnroll = Places::kUnroll;
    const auto term = [&](int step) { return step * kBlockSize + thread_index(); };
    const auto at = places.at(
        each<kUnroll>([&](int step) { return first + (term(step) < left ? term(step) : 0); }));
    const auto values =
        each<kUnroll>([&](int step) { return load<typename Sum::Stored>(data + at[step].data); });
    const int warp = thread_index() / kWarpSize;
    const int own_copy = (warp & ((1 << copy_bits) - 1)) * windows.keys;
    unrolled<kUnroll>([&](int step) {
      if (step * kBlockSize >= left) return;
      const auto key = static_cast<int>(granule.quotient(at[step].table - start));
      const bool exists = term(step) < left;
      Sum total = Sum::of(values[step]);
      const bool adds = merge_in_warp(exists ? key : kCapacity + thread_index(), total) && exists;
#pragma unroll 1
      for (int turn = 0; turn < kWarpsPerBlock >> copy_bits; ++turn) {
        if (adds && turn == warp >> copy_bits) {
          copies.set(own_copy + key, copies.get(own_copy + key).with(total));
        }
        block_barrier();
      }
    });
  }
};

template <class Sum>
struct AddPartials {
  Windows windows;
  int splits;

  BTEN_DEVICE void operator()() const {
    // Windows are split only if they are few, so this fits.
    const auto count = static_cast<int>(windows.count * windows.keys);
    for_each_tile(divide_up(count, kTotalsAbreast), [&](int64_t tile) {
      const auto i = static_cast<int>(tile * kTotalsAbreast + thread_index() % kTotalsAbreast);
      const auto piece = [&](int from, int to) {
        return Sum::identity().with_totals(windows.partials + i * sizeof(Sum), count * sizeof(Sum),
                                           from, i < count ? to : from);
      };
      total_in_pieces(0, splits, piece, [&](Sum total) {
        if (i < count) windows.add(windows.starts.at(i / windows.keys)[0], i % windows.keys, total);
      });
    });
  }
};

template <class Sum>
void add_shared(const IndexPlan& plan, Context& context) {
  const ScatterWindows layout(plan, context);
  const int64_t keys = layout.keys.count(), count = layout.starts.count();
  const int64_t wanted = layout.terms / std::max(tuning().terms_per_split, keys);
  const int64_t splits = std::max<int64_t>(std::min(wanted, tuning().resident_blocks / count), 1);
  const Windows windows{
      plan.table,
      OffsetCalculator<1>(layout.starts, context),
      count,
      static_cast<int>(keys),
      layout.keys.granule(),
      splits > 1 ? context.scratch(splits * count * keys * sizeof(Sum)) : nullptr};
  const auto copies = std::min<uint64_t>(AddInShared<Sum>::kCapacity / keys, kWarpsPerBlock);
  launch({grid_for(count, 1).x, splits},
         AddInShared<Sum>{Places(place_loop(plan), plan.indices, plan.entries, context),
                          plan.data.data, windows, Divisor<uint64_t>::of(windows.granule),
                          layout.terms, std::countr_zero(std::bit_floor(copies))});
  if (splits > 1) {
    launch(grid_for(count * keys, kTotalsAbreast),
           AddPartials<Sum>{windows, static_cast<int>(splits)});
  }
}

}  // namespace

void add_shared(const IndexPlan& plan, Context& context) {
  with_path_type(plan.dtype, [&]<class T>(T) { add_shared<PackTotal<T, 1>>(plan, context); });
}

}  // namespace bten::cuda
