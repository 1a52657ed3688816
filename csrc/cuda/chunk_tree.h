// Lets one thread combine a long run of entries, in order, without a long serial chain.
//
// Level 0 is the entries. An item of each further level stands for a chunk of 2**bits items of the
// level below, and a launch for each level computes those that lie within one run. A run is then a
// few items from the two ends of each level.
#pragma once

#include "cuda/simt.h"

namespace bten::cuda {

class ChunkTree {
 public:
  ChunkTree(int64_t entries, int bits) : entries_(entries), bits_(bits) {
    // A level of very few items would save less than its launch costs.
    constexpr int64_t kFewestItems = 4;
    while (top_level_ + 1 < kMaxLevels && items(top_level_ + 1) >= kFewestItems) {
      ++top_level_;
      items_below_[top_level_ + 1] = items_below_[top_level_] + items(top_level_);
    }
  }

  BTEN_INLINE int top_level() const { return top_level_; }
  int64_t items(int level) const { return entries_ >> level * bits_; }

  // The items above level 0 are numbered through, for their places in scratch.
  int64_t all_items() const { return items_below_[top_level_ + 1]; }
  BTEN_DEVICE int64_t number(int level, int64_t item) const { return items_below_[level] + item; }

  BTEN_DEVICE int64_t first_entry(int level, int64_t item) const { return item << level * bits_; }
  BTEN_DEVICE int64_t first_child(int64_t item) const { return item << bits_; }

  // Calls `take(level, from, to)` for stretches of items, up to level `highest`, that make up the
  // entries [begin, end) in order: up the levels at the start, and down them at the end.
  template <class Take>
  BTEN_DEVICE void cover(int64_t begin, int64_t end, int highest, const Take& take) const {
    bool climbs = true;
#pragma unroll 1
    for (int level = 0; level >= 0; level += climbs ? 1 : -1) {
      int64_t to = end >> level * bits_, from = to >> bits_ << bits_;
      if (climbs) {
        // The chunks that lie wholly in [begin, to) are the next level's business.
        from = begin;
        begin = (begin + (int64_t{1} << bits_) - 1) >> bits_;
        climbs = level < highest && begin < to >> bits_;
        if (climbs) to = begin << bits_;
      }
      take(level, from, to);
    }
  }

 private:
  static constexpr int kMaxLevels = 8;

  int64_t entries_;
  int bits_;
  int top_level_ = 0;
  int64_t items_below_[kMaxLevels + 1] = {};
};

}  // namespace bten::cuda
