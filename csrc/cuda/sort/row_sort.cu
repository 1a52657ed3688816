// Rows that fit a tile are sorted in shared memory. So are the first few of longer ones: each tile
// passes on its first few, until one tile holds them all. Any other rows go to CUB together.
#include <bit>

#include "cuda/entries.h"
#include "cuda/grid.h"
#include "cuda/offset_calculator.h"
#include "cuda/sort/bitonic.h"
#include "cuda/sort/element_keys.h"
#include "cuda/sort/grouping.h"

namespace bten::cuda {
namespace {

constexpr int kLargestSortTile = Tuning{}.sort_tile;

struct SortedRows {
  ElementKeys keys;
  const char* in;
  OffsetCalculator<1> starts;
  int64_t step, kept;
  char* values;
  int64_t* positions;

  BTEN_DEVICE const char* element(int64_t row, int64_t position) const {
    return in + starts.at(row)[0] + position * step;
  }

  BTEN_DEVICE void write(int64_t row, int64_t place, int64_t position) const {
    store(positions + row * kept + place, position);
    if (values) keys.move(values + (row * kept + place) * keys.width(), element(row, position));
  }
};

// A tile holds whole pieces of `pitch` places, each of one row.
struct SortTiles {
  SortedRows rows;
  const int64_t* candidates;  // `length` positions for each row; null for all of them
  int64_t length;
  int64_t pieces_each, pieces;
  int pitch, tile;
  int64_t* passed;  // null if the pieces are whole rows
  int64_t passed_each;

  struct Place {
    int64_t row, first;  // the candidate that starts the piece
    int count;           // of the piece's candidates
  };

  BTEN_DEVICE Place place_of(int64_t number, int i) const {
    const int64_t piece = (number * tile + i) / pitch;
    const int64_t row = piece / pieces_each, first = (piece - row * pieces_each) * pitch;
    const int64_t left = piece < pieces ? length - first : 0;
    return {row, first, static_cast<int>(left < pitch ? left : pitch)};
  }

  BTEN_DEVICE int64_t position_of(const Place& place, int slot) const {
    const int64_t candidate = place.first + slot;
    return candidates ? load<int64_t>(candidates + place.row * length + candidate) : candidate;
  }

  BTEN_DEVICE void operator()() const {
    BTEN_SHARED SharedArray<uint64_t, kLargestSortTile> keys;
    BTEN_SHARED SharedArray<int, kLargestSortTile> slots;
    for_each_tile(divide_up(pieces * pitch, tile), [&](int64_t number) {
      for (int i = thread_index(); i < tile; i += kBlockSize) {
        const Place place = place_of(number, i);
        const int slot = i & (pitch - 1);
        keys.set(i, slot < place.count
                        ? rows.keys.at(rows.element(place.row, position_of(place, slot)))
                        : ~uint64_t{0});
        slots.set(i, slot);
      }
      block_barrier();
      bitonic_sort(tile, pitch, [&](int low, int high) {
        const uint64_t x = keys.get(low), y = keys.get(high);
        const int of_x = slots.get(low), of_y = slots.get(high);
        if (x < y || (x == y && of_x < of_y)) return;
        keys.set(low, y), slots.set(low, of_y);
        keys.set(high, x), slots.set(high, of_x);
      });
      for (int i = thread_index(); i < tile; i += kBlockSize) {
        const Place place = place_of(number, i);
        const int rank = i & (pitch - 1);
        if (rank >= place.count || rank >= rows.kept) continue;
        const int64_t position = position_of(place, slots.get(i));
        if (passed) {
          store(passed + place.row * passed_each + place.first / pitch * rows.kept + rank,
                position);
        } else {
          rows.write(place.row, rank, position);
        }
      }
    });
  }
};

void sort_in_tiles(const SortedRows& rows, int64_t count, int64_t length, Context& context) {
  const int64_t most = tuning().sort_tile;
  const auto fitting = [most](int64_t places) {
    return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(std::min(places, most))));
  };
  for (const int64_t* candidates = nullptr;;) {
    const int pitch = fitting(length), tile = fitting(count * pitch);
    const int64_t each = divide_up(length, pitch), whole = each - 1;
    const int64_t passed_each = whole * rows.kept + std::min(rows.kept, length - whole * pitch);
    int64_t* passed = each > 1 ? context.scratch_array<int64_t>(count * passed_each) : nullptr;
    launch(
        grid_for(count * each * pitch, tile),
        SortTiles{rows, candidates, length, each, count * each, pitch, tile, passed, passed_each});
    if (each == 1) return;
    candidates = passed, length = passed_each;
  }
}

// Where there is room, the row goes above the element's key.
struct WriteSortKeys {
  SortedRows rows;
  int64_t length;
  bool with_row;
  KeyedEntries unsorted;

  BTEN_DEVICE void operator()() const {
    for_each_position(unsorted.count, [&](int64_t i) {
      const int64_t row = i / length;
      const uint64_t above = with_row ? static_cast<uint64_t>(row) << rows.keys.bits() : 0;
      unsorted.set_key(
          i, static_cast<int64_t>(above | rows.keys.at(rows.element(row, i - row * length))));
    });
  }
};

struct WriteRowKeys {
  int64_t length;
  KeyedEntries sorted, unsorted;

  BTEN_DEVICE void operator()() const {
    for_each_position(sorted.count, [&](int64_t i) {
      const int64_t entry = sorted.entries.get(i);
      unsorted.keys.set(i, entry / length);
      unsorted.entries.set(i, entry);
    });
  }
};

struct WriteSorted {
  SortedRows rows;
  int64_t count, length;
  Numbers entries;

  BTEN_DEVICE void operator()() const {
    for_each_position(count * rows.kept, [&](int64_t i) {
      const int64_t row = i / rows.kept, place = i - row * rows.kept;
      rows.write(row, place, entries.get(row * length + place) - row * length);
    });
  }
};

void sort_by_radix(const SortedRows& rows, int64_t count, int64_t length, Context& context) {
  const auto row_bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(count - 1)));
  const bool at_once = rows.keys.bits() + row_bits <= 64;
  const int key_bits = rows.keys.bits() + (at_once ? row_bits : 0);
  const Grouping grouping(count * length, KeyBits{key_bits}, context);
  const Grid grid = grid_for(count * length);
  launch(grid, WriteSortKeys{rows, length, at_once && count > 1, grouping.unsorted()});
  KeyedEntries sorted = grouping.sorted(context);
  if (!at_once) {
    launch(grid, WriteRowKeys{length, sorted, grouping.unsorted()});
    sorted = grouping.sorted(KeyBits{row_bits}, context);
  }
  launch(grid_for(count * rows.kept), WriteSorted{rows, count, length, sorted.entries});
}

}  // namespace

void sort(const SortPlan& plan, Context& context) {
  const SortedRows rows{ElementKeys(plan.dtype, plan.descending),
                        plan.in,
                        OffsetCalculator<1>(plan.rows, context),
                        plan.step,
                        plan.kept,
                        plan.values,
                        plan.positions};
  const bool suits_tiles = plan.length <= tuning().sort_tile || 4 * plan.kept <= tuning().sort_tile;
  (suits_tiles ? sort_in_tiles : sort_by_radix)(rows, plan.rows.count(), plan.length, context);
}

}  // namespace bten::cuda
