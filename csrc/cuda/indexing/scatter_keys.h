// A scatter's destinations as small numbers, for the methods that bring duplicates together.
#pragma once

#include <numeric>

#include "cuda/indexing/places.h"

namespace bten::cuda {

// The offsets that some loops can reach: multiples of granule(). A key is such a multiple.
class KeyRange {
 public:
  void include(int64_t size, int64_t stride) {
    divisor_ = std::gcd(divisor_, stride);
    last_ += (size - 1) * stride;
  }
  template <int N>
  void include(const Loop<N>& loop, int k) {
    for (int d = 0; d < loop.rank; ++d) include(loop.size[d], loop.stride[d][k]);
  }

  int64_t granule() const { return std::max<int64_t>(divisor_, 1); }
  int64_t count() const { return last_ / granule() + 1; }

 private:
  int64_t divisor_ = 0;
  int64_t last_ = 0;
};

// A plan as entries that each move a row to the destination that their key names. Where the table
// overlaps itself, every element is an entry of its own.
struct KeyedScatter {
  PlaceLoop entries;
  KeyRange keys;
  // A row, such that different (key, iteration) never meet: table, data.
  Loop<2> inner, outer;

  KeyedScatter(IndexPlan plan, const Context& context) {
    if (!context.output_overlaps_itself) {
      std::swap(inner, plan.inner);
      std::swap(outer, plan.outer);
    }
    entries = place_loop(plan);
    keys.include(entries, 1);
    for (const Index& index : plan.indices) keys.include(index.target, 0);
  }
};

// The iterations of place_loop(plan) as stretches of `terms`, each of which has a window of the
// table to itself. Here a key names an element, from the start of its window.
struct ScatterWindows {
  Loop<1> starts;
  int64_t terms;
  KeyRange keys;

  ScatterWindows(const IndexPlan& plan, const Context& context) {
    const auto add = [&](int64_t size, int64_t stride, bool separates) {
      if (separates && !context.output_overlaps_itself) return starts.add_outer(size, {stride});
      keys.include(size, stride);
    };
    keys.include(plan.inner, 0);
    for (const Index& index : plan.indices) {
      // Among the entries' own positions, the dimension that is scattered along has no stride.
      bool is_outside = false;
      for (int d = 0; d < index.target.rank; ++d) {
        const int64_t stride = index.target.stride[d][0];
        add(index.target.size[d], stride, is_outside);
        is_outside = is_outside || (!index.values.data && stride == 0);
      }
    }
    for (int d = 0; d < plan.outer.rank; ++d) {
      add(plan.outer.size[d], plan.outer.stride[d][0], true);
    }
    terms = plan.inner.count() * plan.entries * plan.outer.count() / starts.count();
  }
};

// One of `count` numbers, evenly for any pattern of keys.
BTEN_DEVICE uint32_t hash_among(uint32_t key, uint32_t count) {
  constexpr uint32_t kGoldenRatio = 0x9e3779b1;
  key *= kGoldenRatio;
  return high_product((key ^ key >> 15) * kGoldenRatio, count);
}

}  // namespace bten::cuda
