#include "cuda/sort/grouping.h"

#include <bit>

#include "cuda/bisection.h"
#include "cuda/entries.h"
#include "cuda/grid.h"
#include "cuda/sort/sort.h"

namespace bten::cuda {
namespace {

constexpr int64_t kCacheLine = 128;

struct CheckKeys {
  const char* keys;
  bool wide;
  int64_t bound;
  KeyedEntries unsorted;

  BTEN_DEVICE void operator()() const {
    for_each_position(unsorted.count, [&](int64_t i) {
      const int64_t key = wide ? load<int64_t>(keys + i * 8) : load<int32_t>(keys + i * 4);
      if (key < 0 || key >= bound) fail({Fault::IndexOutOfRange, key, bound, 0, i});
      unsorted.set_key(i, key);
    });
  }
};

// A search for each offset costs the same however the keys fall, unlike filling the gaps.
struct WriteGroups {
  KeyedEntries sorted;
  Numbers order, sorted_keys, offsets;
  int64_t offset_count;

  BTEN_DEVICE void operator()() const {
    for_each_position(sorted.count, [&](int64_t i) {
      order.set(i, sorted.entries.get(i));
      if (sorted_keys.data) sorted_keys.set(i, sorted.keys.get(i));
    });
    for_each_position(offset_count, [&](int64_t key) {
      offsets.set(key, first_where(int64_t{0}, sorted.count,
                                   [&](int64_t i) { return sorted.keys.get(i) >= key; }));
    });
  }
};

}  // namespace

Grouping::Grouping(int64_t count, int64_t bound, Context& context)
    : Grouping(count, KeyBits{static_cast<int>(std::bit_width(static_cast<uint64_t>(bound - 1)))},
               context) {}

Grouping::Grouping(int64_t count, KeyBits bits, Context& context)
    : count_(count),
      key_bits_(bits.count),
      wide_(bits.count > 32 || count > tuning().narrow_limit),
      array_bytes_(divide_up(count * (wide_ ? 8 : 4), kCacheLine) * kCacheLine),
      arrays_(context.scratch(4 * array_bytes_)) {}

KeyedEntries Grouping::in(int half) const {
  char* keys = arrays_ + 2 * half * array_bytes_;
  return {count_, {keys, wide_}, {keys + array_bytes_, wide_}};
}

template <class U>
KeyedEntries Grouping::sorted_as(KeyBits bits, Context& context) const {
  const auto pairs = [this](int half) {
    return Pairs<U>{reinterpret_cast<U*>(in(half).keys.data),
                    reinterpret_cast<U*>(in(half).entries.data)};
  };
  const Pairs<U> result = sort_pairs(pairs(0), pairs(1), count_, bits.count, context);
  return {count_,
          {reinterpret_cast<char*>(result.keys), wide_},
          {reinterpret_cast<char*>(result.values), wide_}};
}

KeyedEntries Grouping::sorted(KeyBits bits, Context& context) const {
  if (bits.count == 0 || count_ == 1) return unsorted();
  return wide_ ? sorted_as<uint64_t>(bits, context) : sorted_as<uint32_t>(bits, context);
}

void group_by_key(const GroupPlan& plan, Context& context) {
  const Grouping grouping(plan.count, plan.bound, context);
  launch(grid_for(plan.count),
         CheckKeys{plan.keys, plan.key_width == 8, plan.bound, grouping.unsorted()});
  const bool wide = plan.width == 8;
  const int64_t offsets = plan.offsets ? plan.bound + 1 : 0;
  launch(grid_for(std::max(plan.count, offsets)), WriteGroups{grouping.sorted(context),
                                                              {plan.order, wide},
                                                              {plan.sorted_keys, wide},
                                                              {plan.offsets, wide},
                                                              offsets});
}

}  // namespace bten::cuda
