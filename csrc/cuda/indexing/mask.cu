// The mask family: count, scan, write.
//
// The mask is cut into tiles, and the tiles into at most a few thousand spans. One kernel counts
// each span. In the second, a block sums the counts before its span for itself, so there is no
// scan kernel and no block waits for another.
#include <numeric>

#include "cuda/block.h"
#include "cuda/entries.h"
#include "cuda/pointwise/pointwise_loop.h"

namespace bten::cuda {
namespace {

constexpr int kPerThread = kWidestAccess;
constexpr int kTile = kPerThread * kBlockSize;

struct Spans {
  int64_t length;  // in positions: whole tiles
  int64_t count;

  explicit Spans(const MaskPlan& plan) {
    const int64_t tiles = divide_up(plan.mask.loop.count(), kTile);
    length = divide_up(tiles, tuning().resident_blocks) * kTile;
    count = divide_up(plan.mask.loop.count(), length);
  }
};

struct MaskReader {
  const char* data;
  OffsetCalculator<1> calculator;
  int64_t positions;
  bool in_packs;

  static MaskReader of(const Sequence& mask, Context& context) {
    return {mask.data, OffsetCalculator<1>(mask.loop, context), mask.loop.count(),
            divides_into_packs(mask.loop, mask.data, 1, kPerThread)};
  }

  // A bit for each of this thread's positions in the tile that starts at `tile`.
  BTEN_DEVICE uint32_t bits(int64_t tile) const {
    const int64_t first = tile + thread_index() * kPerThread;
    uint32_t result = 0;
    if (in_packs && first + kPerThread <= positions) {
      const auto pack = load<Word<kPerThread>>(data + calculator.at(first)[0]);
      unrolled<4>([&](int i) { result |= nonzero_bytes(pack.units[i]) << 4 * i; });
    } else {
#pragma unroll 1
      for (int i = 0; i < kPerThread && first + i < positions; i += 4) {
        const auto exists = [&](int lane) { return first + i + lane < positions; };
        const auto at =
            calculator.at(each<4>([&](int lane) { return first + (exists(lane) ? i + lane : 0); }));
        const auto bytes = each<4>([&](int lane) { return load<uint8_t>(data + at[lane][0]); });
        unrolled<4>(
            [&](int lane) { result |= uint32_t{exists(lane) && bytes[lane] != 0} << (i + lane); });
      }
    }
    return result;
  }

  // Calls `body(first position)` for each tile of this block's span.
  template <class Body>
  BTEN_DEVICE void for_each_tile_of(const Spans& spans, const Body& body) const {
    const int64_t begin = block_index().x * spans.length;
#pragma unroll 1
    for (int64_t tile = begin; tile < begin + spans.length && tile < positions; tile += kTile) {
      body(tile);
    }
  }
};

struct CountSpans {
  MaskReader mask;
  Spans spans;
  int64_t* counts;

  BTEN_DEVICE void operator()() const {
    int64_t count = 0;
    mask.for_each_tile_of(spans, [&](int64_t tile) { count += count_ones(mask.bits(tile)); });
    count = sum_in_groups(count, kBlockSize);
    if (thread_index() == 0) store(counts + block_index().x, count);
  }
};

// A `Move` fetches and then puts one word, given its offset among the dense rows and its number
// among the packed words.
template <class W>
struct Compact {
  const char* dense;
  char* packed;

  BTEN_DEVICE W fetch(int64_t offset, int64_t) const { return load<W>(dense + offset); }
  BTEN_DEVICE void put(int64_t, int64_t number, W word) const {
    store(packed + number * sizeof(W), word);
  }
};

template <class W>
struct Expand {
  char* dense;
  const char* packed;

  BTEN_DEVICE W fetch(int64_t, int64_t number) const {
    return load<W>(packed + number * sizeof(W));
  }
  BTEN_DEVICE void put(int64_t offset, int64_t, W word) const { store(dense + offset, word); }
};

// Compacts a dense operand whose every element is its own offset.
struct ListOffsets : Compact<int64_t> {
  BTEN_DEVICE int64_t fetch(int64_t offset, int64_t) const { return offset; }
};

// Lists a tile's selected positions in shared memory, then moves their rows with consecutive
// threads on consecutive packed words. For long rows, the blocks along y share each tile.
template <class Move>
struct MoveSelected {
  static constexpr int kUnroll = 4;
  Move move;
  MaskReader mask;
  Spans spans;
  const int64_t* counts;
  OffsetCalculator<1> rows;   // of the dense operand, by position
  OffsetCalculator<2> words;  // offset in a row, number in the list
  int64_t row_words;
  int64_t row_elements;
  int64_t packed_elements;

  BTEN_DEVICE void operator()() const {
    const int64_t span = block_index().x;
    int64_t before = 0;
    for (int64_t i = thread_index(); i < span; i += kBlockSize) before += load<int64_t>(counts + i);
    before = sum_in_groups(before, kBlockSize);

    const int64_t count = load<int64_t>(counts + span);
    const int64_t needed = (before + count) * row_elements;
    if (needed > packed_elements) {
      const bool knows_total = span == spans.count - 1 && block_index().y == 0;
      if (knows_total && thread_index() == 0) {
        fail({Fault::SourceTooShort, needed, packed_elements});
      }
      return;
    }
    if (count == 0) return;
    mask.for_each_tile_of(spans, [&](int64_t tile) { before += move_tile(tile, before); });
  }

  // Returns how many positions the tile selects.
  BTEN_DEVICE int move_tile(int64_t tile, int64_t before) const {
    BTEN_SHARED SharedArray<uint16_t, kTile> list;
    uint32_t bits = mask.bits(tile);
    const Prefix prefix = prefix_sum(count_ones(bits));
    for (int slot = prefix.before; bits != 0; bits &= bits - 1) {
      list.set(slot++, static_cast<uint16_t>(thread_index() * kPerThread + lowest_one(bits)));
    }
    block_barrier();

    const int64_t first = before * row_words;
    for_each_batch<kUnroll>(
        prefix.total * row_words, block_index().y, grid_size().y, [&](auto batch) {
          const auto numbers = batch.positions();
          const auto at = words.at(numbers);
          const auto starts = rows.at(each<kUnroll>(
              [&](int step) { return tile + list.get(static_cast<int>(at[step][1])); }));
          const auto offsets =
              each<kUnroll>([&](int step) { return starts[step][0] + at[step][0]; });
          const auto fetched = each<kUnroll>(
              [&](int step) { return move.fetch(offsets[step], first + numbers[step]); });
          batch.for_each(
              [&](int step) { move.put(offsets[step], first + numbers[step], fetched[step]); });
        });
    // The barrier in the next tile's prefix_sum keeps `list` from being overwritten too soon.
    return prefix.total;
  }
};

// `row` is plan.row in the words that `move` takes.
template <class Move>
void move_selected(const Move& move, const MaskPlan& plan, const Loop<1>& row, Context& context) {
  const Spans spans(plan);
  const int64_t listed = std::min<int64_t>(plan.mask.loop.count(), kTile);
  Loop<2> words = first_operands<2>(row);
  words.add_outer(listed, {0, 1});
  const int64_t shares = std::min(divide_up(words.count(), tuning().words_per_share),
                                  divide_up(2 * tuning().resident_blocks, spans.count));
  launch({spans.count, shares}, MoveSelected<Move>{move, MaskReader::of(plan.mask, context), spans,
                                                   static_cast<const int64_t*>(plan.scan),
                                                   OffsetCalculator<1>(plan.dense.loop, context),
                                                   OffsetCalculator<2>(words, context), row.count(),
                                                   plan.row.count(), plan.packed_elements});
}

template <template <class> class Move>
void move_rows(const MaskPlan& plan, Context& context) {
  const uint64_t bits =
      address_bits(plan.dense.data) | address_bits(plan.packed) | stride_bits(plan.dense.loop, 0);
  const int word = widest_word(plan.row, plan.width, bits);
  with_word(word, [&]<class W>(W) {
    move_selected(Move<W>{plan.dense.data, plan.packed}, plan,
                  in_steps_of(word / plan.width, plan.row), context);
  });
}

}  // namespace

void scan_mask(MaskPlan& plan, Context& context) {
  const Spans spans(plan);
  auto* counts = context.scratch_array<int64_t>(spans.count);
  plan.scan = counts;
  launch({spans.count}, CountSpans{MaskReader::of(plan.mask, context), spans, counts});
}

int64_t selected_rows(const MaskPlan& plan, Context&) {
  std::vector<int64_t> counts(Spans(plan).count);
  copy_to_host(counts.data(), plan.scan, static_cast<int64_t>(counts.size() * sizeof(int64_t)));
  return std::reduce(counts.begin(), counts.end());
}

void compact(const MaskPlan& plan, Context& context) {
  move_rows<Compact>(plan, context);
}

void expand(const MaskPlan& plan, Context& context) {
  move_rows<Expand>(plan, context);
}

void list_positions(const MaskPlan& plan, Context& context) {
  move_selected(ListOffsets{{nullptr, plan.packed}}, plan, plan.row, context);
}

}  // namespace bten::cuda
