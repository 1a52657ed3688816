#include "cpu/sort/tally.h"

#include "cpu/kernels.h"

namespace bten::cpu::BTEN_ISA {

namespace {

constexpr int64_t kTallyCost = 16;  // of an element, in bytes of streaming work

// Calls visit(keys, first, count) for the blocks of [begin, end).
template <class Visit>
void for_each_block_of(const UniquePlan& plan, const KeyCodec& codec, int64_t begin, int64_t end,
                       const Visit& visit) {
  KeyBuffer<int64_t> keys;
  for_each_key_block(begin, end, [&](int64_t first, int64_t count) {
    codec.encode(plan.in + first * codec.width, count, keys.at);
    visit(keys.at, first, count);
  });
}

// The keys rise. That of the zeros cannot say which of them came first, so it is looked up.
void write_values(const UniquePlan& plan, const KeyCodec& codec, const int64_t* keys, int64_t count,
                  char* values) {
  codec.decode(keys, count, values);
  const int64_t zero = std::lower_bound(keys, keys + count, codec.zero_key) - keys;
  if (codec.ordering.coding != Coding::Float || zero == count || keys[zero] != codec.zero_key)
    return;
  KeyBuffer<int64_t> block;
  for (int64_t first = 0;; first += kKeyBlock) {
    const int64_t size = std::min(kKeyBlock, plan.rows - first);
    codec.encode(plan.in + first * codec.width, size, block.at);
    const int64_t i = std::find(block.at, block.at + size, codec.zero_key) - block.at;
    if (i == size) continue;
    std::memcpy(values + zero * codec.width, plan.in + (first + i) * codec.width, codec.width);
    return;
  }
}

template <class PlaceOf>
void write_inverse(const UniquePlan& plan, const KeyCodec& codec, const PlaceOf& place_of) {
  if (plan.inverse == nullptr) return;
  const int threads = threads_for(plan.rows * kTallyCost, plan.rows);
  parallel_ranges(plan.rows, threads, [&](int64_t begin, int64_t end) {
    for_each_block_of(plan, codec, begin, end, [&](const int64_t* keys, int64_t first, int64_t n) {
      const PlaceOf own = place_of;  // which no store can alias
      int64_t* inverse = plan.inverse + first;
#pragma GCC unroll 4
      for (int64_t i = 0; i < n; ++i) inverse[i] = own(keys[i]);
    });
  });
}

// Open addressing, at most a quarter full.
class KeyCounts {
 public:
  struct Slot {
    int64_t key, count;  // a count of zero is a free slot
  };

  KeyCounts(Slot* slots, int bits) : slots_(slots), bits_(bits) {}

  int64_t size() const { return int64_t{1} << bits_; }
  Slot* begin() const { return slots_; }
  Slot* end() const { return slots_ + size(); }

  // The slot that has the key, or the free one that would get it. `steps` counts the others tried.
  BTEN_INLINE Slot& slot_for(int64_t key, int64_t& steps) const {
    constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
    uint64_t mixed = static_cast<uint64_t>(key) * kGoldenRatio;
    uint64_t i = (mixed ^ mixed >> 32) * kGoldenRatio >> (64 - bits_);
    for (; slots_[i].key != key && slots_[i].count != 0; ++steps) i = (i + 1) & (size() - 1);
    return slots_[i];
  }

  // Adds count_of(i) for each key_of(i). False if the table has to be given up.
  template <class KeyOf, class CountOf>
  bool add(int64_t count, const KeyOf& key_of, const CountOf& count_of) {
    const KeyCounts table = *this;
    int64_t used = used_, steps = steps_ - 2 * count;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t more = count_of(i);
      if (more == 0) continue;
      Slot& slot = table.slot_for(key_of(i), steps);
      if (slot.count == 0) [[unlikely]] {
        if (++used > size() / 4) return false;
        slot.key = key_of(i);
      }
      slot.count += more;
      if (steps > size()) [[unlikely]]
        return false;
    }
    used_ = used, steps_ = steps;
    return true;
  }

  int64_t used() const { return used_; }

  // The most steps that finding a key can take.
  int64_t longest_cluster() const {
    int64_t longest = 0, length = 0;
    for (const Slot& slot : *this)
      longest = std::max(longest, length = slot.count != 0 ? length + 1 : 0);
    return 2 * longest;
  }

 private:
  Slot* slots_;
  int bits_;
  int64_t used_ = 0, steps_ = 0;  // beyond two for each key added
};

}  // namespace

void tally_in_table(const UniquePlan& plan, const KeyCodec& codec, const KeyRange& range,
                    Context& context) {
  const int64_t rows = plan.rows, keys = static_cast<int64_t>(range.span()) + 1;
  const int threads = threads_for(rows * kTallyCost, kMostSortingThreads);
  // The tables are together no larger than the input, and no counter can overflow.
  const int64_t tables = std::max(std::clamp<int64_t>(2 * rows / keys, 1, threads),
                                  divide_up(rows, std::numeric_limits<int32_t>::max()));
  const int64_t pitch = keys + kCacheLine;
  auto* counters = context.scratch_array<uint32_t>(tables * pitch);
  parallel_queue(tables, static_cast<int>(std::min<int64_t>(tables, threads)), [&](int, int64_t t) {
    uint32_t* counts = counters + t * pitch;
    std::fill_n(counts, keys, 0);
    for_each_block_of(plan, codec, part_start(rows, t, tables), part_start(rows, t + 1, tables),
                      [counts, lowest = range.lowest](const int64_t* some, int64_t, int64_t count) {
#pragma GCC unroll 4
                        for (int64_t i = 0; i < count; ++i) {
                          ++counts[some[i] - lowest];
                        }
                      });
  });

  const int parts = threads_for(keys * tables * kTallyCost, kMostSortingThreads);
  // Calls visit(first key, counts, size) for the blocks of a part of the range.
  const auto for_each_totals = [&](int part, const auto& visit) {
    KeyBuffer<int64_t> totals;
    for_each_key_block(part_start(keys, part, parts), part_start(keys, part + 1, parts),
                       [&](int64_t first, int64_t size) {
                         using V = Vec<int64_t>;
                         for (int64_t i = 0; i < size; i += kLanes<V>) {
                           V total{};
                           for (int64_t t = 0; t < tables; ++t) {
                             const uint32_t* counts = counters + t * pitch + first + i;
                             total += convert<int64_t>(load_first<Like<uint32_t, V>>(
                                 reinterpret_cast<const char*>(counts),
                                 4 * std::min<int64_t>(size - i, kLanes<V>)));
                           }
                           store(totals.at + i, total);
                         }
                         visit(first, totals.at, size);
                       });
  };
  int64_t before[kMostSortingThreads + 1] = {};
  parallel_tasks(parts, [&](int part) {
    int64_t found = 0;
    for_each_totals(part, [&](int64_t, const int64_t* totals, int64_t size) {
      using V = Vec<int64_t>;
      for (int64_t i = 0; i < size; i += kLanes<V>) {
        found += std::popcount(lane_bits(load<V>(totals + i) != 0));
      }
    });
    before[part + 1] = found;
  });
  for (int part = 0; part < parts; ++part) before[part + 1] += before[part];

  // The first table becomes that of the keys' places.
  const UniquePlan::Results results = plan.results->allocate(before[parts]);
  parallel_tasks(parts, [&](int part) {
    KeyBuffer<int64_t> present;
    int64_t place = before[part];
    for_each_totals(part, [&](int64_t first, int64_t* totals, int64_t size) {
      int64_t found = 0;
      for (int64_t i = 0, key = range.lowest + first, start = place; i < size; ++i) {
        counters[first + i] = static_cast<uint32_t>(start + found);
        present.at[found] = key + i;
        found += (totals[found] = totals[i]) != 0;
      }
      write_values(plan, codec, present.at, found, results.values + place * codec.width);
      if (results.counts != nullptr) std::copy_n(totals, found, results.counts + place);
      place += found;
    });
  });
  write_inverse(plan, codec, [counters, lowest = range.lowest](int64_t key) BTEN_LAMBDA {
    return counters[key - lowest];
  });
}

namespace {

// Whether the first elements take only a few values.
bool starts_with_few_keys(const UniquePlan& plan, const KeyCodec& codec) {
  constexpr int kBits = 10;
  KeyCounts::Slot slots[1 << kBits] = {};
  KeyBuffer<int64_t> keys;
  const int64_t count = std::min(kKeyBlock, plan.rows);
  codec.encode(plan.in, count, keys.at);
  return KeyCounts(slots, kBits)
      .add(
          count, [&](int64_t k) BTEN_LAMBDA { return keys.at[k]; },
          [](int64_t) BTEN_LAMBDA { return 1; });
}

bool tally_in_hash_tables(const UniquePlan& plan, const KeyCodec& codec, int most_bits,
                          Context& context) {
  constexpr int kFewestBits = 8;
  constexpr int64_t kLongestCluster = 256;
  const int64_t rows = plan.rows;
  const int threads = threads_for(rows * kTallyCost / 4, kMostSortingThreads);
  const int bits = std::min(
      static_cast<int>(std::bit_width(static_cast<uint64_t>(rows / threads))) - 3, most_bits);
  if (bits < kFewestBits) return false;
  auto* slots = context.scratch_array<KeyCounts::Slot>(int64_t{threads} << bits);
  KeyCounts all(slots, bits);
  std::atomic<bool> fits = true;
  parallel_tasks(threads, [&](int thread) {
    KeyCounts own(slots + (int64_t{thread} << bits), bits);
    std::memset(own.begin(), 0, own.size() * sizeof(KeyCounts::Slot));
    KeyBuffer<int64_t> keys;
    const int64_t end = part_start(rows, thread + 1, threads);
    for (int64_t i = part_start(rows, thread, threads); i < end && fits; i += kKeyBlock) {
      const int64_t count = std::min(kKeyBlock, end - i);
      codec.encode(plan.in + i * codec.width, count, keys.at);
      const auto key_of = [&](int64_t k) BTEN_LAMBDA { return keys.at[k]; };
      if (!own.add(count, key_of, [](int64_t) BTEN_LAMBDA { return 1; })) fits = false;
    }
    if (thread == 0) all = own;
  });
  const KeyCounts::Slot* others = all.end();
  const auto key_of = [=](int64_t i) BTEN_LAMBDA { return others[i].key; };
  const auto count_of = [=](int64_t i) BTEN_LAMBDA { return others[i].count; };
  if (!fits || !all.add((threads - 1) * all.size(), key_of, count_of) ||
      all.longest_cluster() > kLongestCluster) {
    return false;
  }

  const int64_t distinct = all.used(), pitch = distinct + kKeyPadding;
  auto* found = context.scratch_array<int64_t>(3 * pitch);
  int64_t *sorted = found + pitch, *next = found;
  for (const KeyCounts::Slot& slot : all) {
    *next = slot.key;
    next += slot.count != 0;
  }
  sort({.dtype = Dtype::Int64,
        .in = reinterpret_cast<char*>(found),
        .length = distinct,
        .step = sizeof(int64_t),
        .kept = distinct,
        .values = reinterpret_cast<char*>(sorted),
        .positions = sorted + pitch},
       context);
  const UniquePlan::Results results = plan.results->allocate(distinct);
  write_values(plan, codec, sorted, distinct, results.values);
  // A slot's count gives way to its key's place, plus one.
  for (int64_t place = 0, steps = 0; place < distinct; ++place) {
    const int64_t count = std::exchange(all.slot_for(sorted[place], steps).count, place + 1);
    if (results.counts != nullptr) results.counts[place] = count;
  }
  write_inverse(plan, codec, [all](int64_t key) BTEN_LAMBDA {
    int64_t steps = 0;
    return all.slot_for(key, steps).count - 1;
  });
  return true;
}

}  // namespace

bool tally_by_hashing(const UniquePlan& plan, const KeyCodec& codec, Context& context) {
  constexpr int kSmall = 14, kLarge = 16;  // in bits
  const bool tries_small = plan.rows >> (kSmall + 3) > 0 && starts_with_few_keys(plan, codec);
  return (tries_small && tally_in_hash_tables(plan, codec, kSmall, context)) ||
         tally_in_hash_tables(plan, codec, kLarge, context);
}

}  // namespace bten::cpu::BTEN_ISA
