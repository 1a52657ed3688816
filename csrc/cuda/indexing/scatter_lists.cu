// A scatter-add that links each destination's entries into a list. Integer atomics build the lists
// in any order; only the order within one list matters, and a list is short enough to sort where it
// is added. A destination with too many entries for that is hot. Its entries are found again by
// reading the keys a fixed number of times, however many are hot.
#include "cuda/block.h"
#include "cuda/entries.h"
#include "cuda/indexing/gathered_entries.h"
#include "cuda/indexing/scatter_methods.h"

namespace bten::cuda {
namespace {

// What is known of one destination. It starts as zeros.
struct Slot {
  uint32_t tag;  // the key plus 1, if slots are hashed
  uint32_t length;
  uint32_t head;
  uint32_t hot_number;
};

struct Lists {
  Slot* slots;
  uint32_t slot_count;
  bool is_hashed;  // or else each key has the slot of that number
  uint32_t longest;
  int entries;
  uint32_t* keys;  // by entry, as is the next
  uint32_t* links;
  uint32_t* hot_count;
  uint32_t* hot_keys;
  int ranges;
  char* partials;  // by hot number, range and column

  // The slot of `key`, where `tag_of(slot)` reads a slot's tag, or claims a free one and gives 0.
  template <class TagOf>
  BTEN_DEVICE Slot* find(uint32_t key, const TagOf& tag_of) const {
    if (!is_hashed) return slots + key;
#pragma unroll 1
    for (uint32_t i = hash_among(key, slot_count);; i = i + 1 < slot_count ? i + 1 : 0) {
      const uint32_t tag = tag_of(slots + i);
      if (tag == 0 || tag == key + 1) return slots + i;
    }
  }

  template <class Sum>
  BTEN_DEVICE char* partial(uint32_t hot_number, int range, const Rows& rows, Column column) const {
    return partials +
           ((int64_t{hot_number} * ranges + range) * rows.columns() + column.number) * sizeof(Sum);
  }
};

struct LinkEntries {
  Places places;
  Divisor<uint64_t> granule;
  Lists lists;

  // In three passes, so that the atomics of each are in flight together.
  BTEN_DEVICE void operator()() const {
    places.for_each([&](auto batch, const auto& at) {
      constexpr int kUnroll = Places::kUnroll;
      const auto entries = batch.positions();
      Several<uint32_t, kUnroll> keys{}, earlier{}, links{};
      Several<Slot*, kUnroll> slots{};
      batch.for_each([&](int step) {
        keys[step] = static_cast<uint32_t>(granule.quotient(at[step].table));
        slots[step] = lists.find(keys[step], [&](Slot* slot) {
          return atomic_compare_and_swap(&slot->tag, 0, keys[step] + 1);
        });
        earlier[step] = atomic_add(&slots[step]->length, 1U);
      });
      batch.for_each([&](int step) {
        if (earlier[step] < lists.longest) {
          links[step] = atomic_exchange(&slots[step]->head, static_cast<uint32_t>(entries[step]));
        } else if (earlier[step] == lists.longest) {
          const uint32_t hot_number = atomic_add(lists.hot_count, 1U);
          store(&slots[step]->hot_number, hot_number);
          store(lists.hot_keys + hot_number, keys[step]);
        }
      });
      batch.for_each([&](int step) {
        store(lists.keys + entries[step], keys[step]);
        store(lists.links + entries[step], links[step]);
      });
    });
  }
};

// The blocks that share the hot destinations within one range of the entries.
constexpr int kHotShares = 8;

// Gives each hot destination its total for each range.
template <class Sum>
struct AddHot {
  static constexpr int kMinBlocks = 2;
  Lists lists;
  Rows rows;
  int chunk;

  BTEN_DEVICE void operator()() const {
    const auto hot_count = load<uint32_t>(lists.hot_count);
    if (hot_count == 0) return;
    const auto range = static_cast<int>(block_index().x / kHotShares);
    const auto write = [&](uint32_t hot_number, Column column, Sum total) {
      store(lists.partial<Sum>(hot_number, range, rows, column), total);
    };
    const auto read = [&](uint32_t hot_number, Column column) {
      return load<Sum>(lists.partial<Sum>(hot_number, range, rows, column));
    };
    rows.for_each_column([&](Column column) {
#pragma unroll 1
      for (uint32_t hot = rows.group(); hot < hot_count; hot += rows.groups()) {
        if (owns(load<uint32_t>(lists.hot_keys + hot))) write(hot, column, Sum::identity());
      }
    });

    BTEN_SHARED GatheredEntries gathered;
    gathered.clear();
    const int length = (lists.entries + lists.ranges - 1) / lists.ranges;
    const int end = (range + 1) * length < lists.entries ? (range + 1) * length : lists.entries;
#pragma unroll 1
    for (int first = range * length; first < end; first += Places::kTile) {
      if (first + thread_index() < end) gather({first + thread_index(), end}, gathered);
      const int count = gathered.count();
      if (count + Places::kTile <= kMostGathered && first + Places::kTile < end) continue;
      gathered.add_runs<Sum>(rows, count, chunk, read, write);
      gathered.clear();
    }
  }

  // By key, since the hot numbers differ from run to run.
  static BTEN_DEVICE bool owns(uint32_t key) {
    return hash_among(key, kHotShares) == block_index().x % kHotShares;
  }

  BTEN_DEVICE void gather(Batch<Places::kUnroll> batch, GatheredEntries& gathered) const {
    const auto entries = batch.positions();
    const auto keys =
        each<Places::kUnroll>([&](int step) { return load<uint32_t>(lists.keys + entries[step]); });
    batch.for_each([&](int step) {
      if (!owns(keys[step])) return;
      const auto tag_of = [](Slot* slot) { return load<uint32_t>(&slot->tag); };
      const auto slot = load<Slot>(lists.find(keys[step], tag_of));
      if (slot.length > lists.longest) {
        gathered.append(slot.hot_number, static_cast<uint32_t>(entries[step]));
      }
    });
  }
};

// The lists that a block has in hand, each sorted. Declare it BTEN_SHARED.
struct SortedLists {
  static constexpr int kCapacity = 2048;
  SharedArray<uint32_t, kBlockSize> keys, hot_numbers;
  SharedArray<int, kBlockSize> begins, ends;  // equal for a hot destination
  SharedArray<uint32_t, kCapacity> unsorted, entries;

  // Every thread must reach this. It takes the lists of as many threads as fit, and empties their
  // `slot`. Returns how many it took, and sets `is_last` if that was all.
  BTEN_DEVICE int take(const Lists& lists, uint32_t key, Slot& slot, bool& is_last) {
    // One sum counts both the lists and their entries.
    constexpr int kOneList = 1 << 20;
    const int length = slot.length <= lists.longest ? static_cast<int>(slot.length) : 0;
    Prefix prefix = prefix_sum(slot.length != 0 ? kOneList + length : 0);
    const int list = prefix.before / kOneList, begin = prefix.before % kOneList;
    const bool fits = slot.length != 0 && begin + length <= kCapacity;
    is_last = prefix.total % kOneList <= kCapacity;
    if (!is_last) {
      block_barrier();
      prefix = prefix_sum(fits ? kOneList + length : 0);
    }

    if (fits) {
      keys.set(list, key);
      hot_numbers.set(list, slot.hot_number);
      begins.set(list, begin);
      ends.set(list, begin + length);
      uint32_t entry = slot.head;
#pragma unroll 1
      for (int i = 0; i < length; ++i) {
        if (i > 0) entry = load<uint32_t>(lists.links + entry);
        unsorted.set(begin + i, static_cast<uint32_t>(list) << kListedEntryBits | entry);
      }
      slot.length = 0;
    }
    block_barrier();
    sort(prefix.total % kOneList);
    block_barrier();
    return prefix.total / kOneList;
  }

  // An entry's place is the number of earlier ones in its list.
  BTEN_DEVICE void sort(int count) {
#pragma unroll 1
    for (int i = thread_index(); i < count; i += kBlockSize) {
      const uint32_t item = unsorted.get(i);
      const auto list = static_cast<int>(item >> kListedEntryBits);
      const int begin = begins.get(list), end = ends.get(list);
      int place = begin;
      for (int other = begin; other < end; ++other) place += unsorted.get(other) < item;
      entries.set(place, item % (1U << kListedEntryBits));
    }
  }
};

// Adds to each destination its list, or its totals if it is hot.
template <class Sum>
struct AddLists {
  static constexpr int kMinBlocks = 3;
  Lists lists;
  Rows rows;
  int slots_per_tile;
  int64_t tiles;

  BTEN_DEVICE void operator()() const {
    BTEN_SHARED SortedLists sorted;
    for_each_tile(tiles, [&](int64_t tile) {
      const auto number = static_cast<uint32_t>(tile * slots_per_tile + thread_index());
      const bool has_slot = thread_index() < slots_per_tile && number < lists.slot_count;
      Slot slot = has_slot ? load<Slot>(lists.slots + number) : Slot{};
      const uint32_t key = lists.is_hashed ? slot.tag - 1 : number;
#pragma unroll 1
      for (bool is_last = false; !is_last;) {
        const int count = sorted.take(lists, key, slot, is_last);
        rows.for_each_column([&](Column column) {
#pragma unroll 1
          for (int list = rows.group(); list < count; list += rows.groups()) {
            add(sorted, list, column);
          }
        });
        block_barrier();
      }
    });
  }

  BTEN_DEVICE void add(const SortedLists& sorted, int list, Column column) const {
    char* destination = rows.destination(sorted.keys.get(list), column);
    const int begin = sorted.begins.get(list), end = sorted.ends.get(list);
    Sum total = Sum::at(destination);
    if (begin < end) {
      total =
          rows.with_terms(total, column, begin, end, [&](int i) { return sorted.entries.get(i); });
    } else {
      total = total.with_totals(lists.partial<Sum>(sorted.hot_numbers.get(list), 0, rows, column),
                                rows.columns() * sizeof(Sum), 0, lists.ranges);
    }
    store(destination, total.rounded());
  }
};

// In one block of scratch, with the slots and the count cleared.
Lists empty_lists(int64_t entries, int64_t keys, int64_t total_bytes, Context& context) {
  const int64_t slots = std::min(keys, 2 * entries);
  const int64_t most_hot = std::min(keys, entries / (tuning().longest_list + 1));
  const int64_t cleared_bytes = (slots + 1) * int64_t{sizeof(Slot)};
  const int64_t partial_bytes = most_hot * tuning().hot_ranges * total_bytes;
  char* block = context.scratch(cleared_bytes + partial_bytes +
                                (2 * entries + most_hot) * int64_t{sizeof(uint32_t)});
  const Element zero{};
  CopyPlan clear{block, zero.bytes, true, sizeof(Slot), {}};
  clear.loop.add_outer(slots + 1, {sizeof(Slot), 0});
  copy(clear, context);

  auto* first_slot = reinterpret_cast<Slot*>(block);
  auto* numbers = reinterpret_cast<uint32_t*>(block + cleared_bytes + partial_bytes);
  return {.slots = first_slot,
          .slot_count = static_cast<uint32_t>(slots),
          .is_hashed = slots < keys,
          .longest = static_cast<uint32_t>(tuning().longest_list),
          .entries = static_cast<int>(entries),
          .keys = numbers,
          .links = numbers + entries,
          .hot_count = &first_slot[slots].length,
          .hot_keys = numbers + 2 * entries,
          .ranges = tuning().hot_ranges,
          .partials = block + cleared_bytes};
}

}  // namespace

void add_listed(const IndexPlan& plan, Context& context) {
  with_rows_in_packs(plan, context, [&]<class Sum>(Sum, const KeyedScatter& scatter) {
    const Places places(scatter.entries, plan.indices, plan.entries, context);
    const int64_t entries = places.count();
    const Rows rows(plan, scatter, context);
    const Lists lists =
        empty_lists(entries, scatter.keys.count(), rows.columns() * sizeof(Sum), context);
    launch(grid_for(entries, Places::kTile),
           LinkEntries{places, Divisor<uint64_t>::of(scatter.keys.granule()), lists});
    if (entries > lists.longest) {
      launch(rows.grid(lists.ranges * kHotShares),
             AddHot<Sum>{lists, rows, 1 << tuning().chunk_bits});
    }
    // A tile is likely to have half the entries that a block can hold, or fewer.
    const int64_t slots_per_tile = std::clamp<int64_t>(
        int64_t{lists.slot_count} * (SortedLists::kCapacity / 2) / entries, 1, kBlockSize);
    const int64_t tiles = divide_up(lists.slot_count, slots_per_tile);
    launch(rows.grid(grid_for(tiles, 1).x),
           AddLists<Sum>{lists, rows, static_cast<int>(slots_per_tile), tiles});
  });
}

}  // namespace bten::cuda
