// The first few of each row. One pass holds on to the elements that beat a limit, and lowers the
// limit whenever it holds too many. Only those that remain are sorted.
#include "cpu/kernels.h"
#include "cpu/shape/sequence.h"
#include "cpu/sort/row_sort.h"

namespace bten::cpu::BTEN_ISA {

namespace {

int64_t room_to_select(int64_t kept) {
  return kept + std::max<int64_t>(kept / 2, 128);
}

template <class Key>
class Selection {
 public:
  // Both arrays have room_to_select(kept) places, and `keys` its padding too.
  Selection(const KeyCodec& codec, int64_t kept, Key* keys, int64_t* positions)
      : codec_(codec),
        kept_(kept),
        room_(room_to_select(kept)),
        keys_(keys),
        positions_(positions) {}

  // Leaves the positions of the first `kept` of elements [begin, end), rising and less `origin`.
  void run(SequenceReader& reader, int64_t begin, int64_t end, int64_t origin) {
    KeyBuffer<int64_t> staged;
    KeyBuffer<Key> block;
    if (keeps_improving(reader, begin, end)) limit_by_last(reader, end);
    for (int64_t first = begin; first < end && !is_closed_; first += kKeyBlock) {
      const int64_t count = std::min(kKeyBlock, end - first);
      codec_.encode(reader.read(first, count, staged.bytes()), count, block.at);
      if (first == begin) start_limit(block.at, count);
      offer(block.at, count, first - origin);
    }
    if (held_ > kept_) prune(0);
  }

 private:
  using V = Vec<Key>;
  static constexpr int64_t kCount = kLanes<V>;

  static BTEN_INLINE int64_t count_up_to(const Key* keys, int64_t count, Key limit) {
    int64_t found = 0;
    for (int64_t i = 0; i < count; i += kCount) {
      found += std::popcount(lane_bits(load<V>(keys + i) <= limit) &
                             low_bits(std::min(count - i, kCount)));
    }
    return found;
  }

  // Narrows a range that holds some of the keys to the lowest and the highest of those.
  static BTEN_INLINE void tighten(const Key* keys, int64_t count, Key& low, Key& high) {
    V lows = splat<V>(high), highs = splat<V>(low);
    for (int64_t i = 0; i < count; i += kCount) {
      const V some = lane_numbers<V>() < static_cast<Key>(std::min(count - i, kCount))
                         ? load<V>(keys + i)
                         : splat<V>(keys[0]);
      lows = some < low ? lows : minimum(lows, some);
      highs = some > high ? highs : maximum(highs, some);
    }
    low = smallest_lane(lows)[0], high = largest_lane(highs)[0];
  }

  // A limit that at least `kept` of the keys meet: the lowest, or one that only `slack` more do.
  Key limit_among(const Key* keys, int64_t count, int64_t slack) const {
    constexpr int kPlainSteps = 8;  // ties would otherwise take one for each bit
    Key low = std::numeric_limits<Key>::min(), high = std::numeric_limits<Key>::max();
    for (int step = 0; low < high; ++step) {
      if (step % kPlainSteps == 0) tighten(keys, count, low, high);
      const Key middle = (low & high) + ((low ^ high) >> 1);
      const int64_t excess = count_up_to(keys, count, middle) - kept_;
      if (static_cast<uint64_t>(excess) <= static_cast<uint64_t>(slack)) return middle;
      const auto too_low = static_cast<Key>(excess >> 63);  // all ones, so as not to branch
      low = ((middle + 1) & too_low) | (low & ~too_low);
      high = (high & too_low) | (middle & ~too_low);
    }
    return high;
  }

  // The lowest keys of interleaved groups are different elements, so a limit that `kept` of them
  // meet is safe, and few other elements meet it.
  void start_limit(const Key* block, int64_t count) {
    constexpr int64_t kMostGroups = 512;
    const int64_t groups = divide_up(2 * kept_, kCount) * kCount;
    if (groups > kMostGroups || count < 2 * groups) return;
    Key lowest[kMostGroups];
    for (int64_t g = 0; g < groups; g += kCount) {
      V low = load<V>(block + g);
      for (int64_t i = g + groups; i + kCount <= count; i += groups) {
        low = minimum(low, load<V>(block + i));
      }
      store(lowest + g, low);
    }
    limit_ = std::min(limit_, limit_among(lowest, groups, kept_ / 4));
  }

  // Whether a few samples say that the row is sorted the wrong way, so that all would beat a limit.
  bool keeps_improving(SequenceReader& reader, int64_t begin, int64_t end) const {
    constexpr int64_t kSamples = 6;
    if (end - begin < 2 * room_) return false;
    const auto sample = [&](int64_t i) {
      return codec_.key_of(reader.at(begin + (end - 1 - begin) * i / (kSamples - 1)));
    };
    const int64_t first = sample(0);
    int64_t last = first;
    for (int64_t i = 1; i < kSamples; ++i) {
      const int64_t next = sample(i);
      if (next > std::exchange(last, next)) return false;
    }
    return last < first;
  }

  void limit_by_last(SequenceReader& reader, int64_t end) {
    KeyBuffer<int64_t> staged;
    for_each_key_block(0, kept_, [&](int64_t first, int64_t count) {
      codec_.encode(reader.read(end - kept_ + first, count, staged.bytes()), count, keys_ + first);
    });
    limit_ = *std::max_element(keys_, keys_ + kept_);
  }

  void offer(const Key* block, int64_t count, int64_t first) {
    constexpr int64_t kStep = 64;
    int64_t held = held_;
    for (int64_t i = 0; i < count; i += kStep) {
      uint64_t bits = 0;
      BTEN_UNROLL
      for (int64_t j = 0; j < kStep; j += kCount) {
        bits |= lane_bits(load<V>(block + i + j) <= limit_) << j;
      }
      for (bits &= low_bits(std::min(count - i, kStep)); bits != 0; bits &= bits - 1, ++held) {
        const int64_t at = i + std::countr_zero(bits);
        keys_[held] = block[at];
        positions_[held] = first + at;
      }
      if (held + kStep <= room_) continue;
      held_ = held;
      prune((room_ - kept_) / 8);
      if (is_closed_) return;
      held = held_;
    }
    held_ = held;
  }

  void prune(int64_t slack) {
    const Key limit = limit_among(keys_, held_, slack);
    // Whatever comes later loses a tie.
    is_closed_ = limit == std::numeric_limits<Key>::min();
    limit_ = is_closed_ ? limit : limit - 1;
    int64_t ties = kept_ - (is_closed_ ? 0 : count_up_to(keys_, held_, limit_)), left = 0;
    Key* keys = keys_;
    int64_t* positions = positions_;
    for (int64_t i = 0, held = held_; i < held; ++i) {
      const Key key = keys[left] = keys[i];
      positions[left] = positions[i];
      ties -= key == limit;
      left += (key < limit) | ((key == limit) & (ties >= 0));
    }
    held_ = left;
  }

  const KeyCodec& codec_;
  int64_t kept_, room_;
  Key* keys_;
  int64_t* positions_;
  int64_t held_ = 0;
  Key limit_ = std::numeric_limits<Key>::max();
  bool is_closed_ = false;  // no key is low enough
};

// One thread's candidates: `kept` for each of some rows, or pieces of rows.
class Shortlist {
 public:
  Shortlist(const SortPlan& plan, const KeyCodec& codec, char* memory, int64_t lists)
      : plan_(plan),
        codec_(codec),
        positions_(reinterpret_cast<int64_t*>(memory)),
        keys_(memory + places(plan, lists) * sizeof(int64_t)) {}

  static int64_t bytes(const SortPlan& plan, int64_t lists) {
    const int64_t key_width = std::max(width_of(plan.dtype), 4);
    return divide_up(places(plan, lists) * (8 + key_width), kCacheLine) * kCacheLine;
  }

  // Lists have to be filled in order, since each runs over into the room of the later ones. Its
  // elements then take the place of its keys.
  void fill(int64_t list, SequenceReader& reader, int64_t row, int64_t begin, int64_t end) const {
    const int64_t kept = plan_.kept, origin = row * plan_.length;
    int64_t* positions = positions_ + list * kept;
    codec_.with_key_type([&]<class Key>(Key) {
      Selection<Key>(codec_, kept, reinterpret_cast<Key*>(keys_) + list * kept, positions)
          .run(reader, origin + begin, origin + end, origin);
    });
    collect_elements(
        keys_ + list * kept * codec_.width, codec_.width, kept,
        [positions, start = plan_.in + plan_.rows.offsets_at(row)[0], step = plan_.step](int64_t i)
            BTEN_LAMBDA { return start + positions[i] * step; });
  }

  const char* elements() const { return keys_; }
  const int64_t* positions() const { return positions_; }

 private:
  static int64_t places(const SortPlan& plan, int64_t lists) {
    return (lists - 1) * plan.kept + room_to_select(plan.kept) + kKeyPadding;
  }

  const SortPlan& plan_;
  const KeyCodec& codec_;
  int64_t* positions_;
  char* keys_;
};

// Calls sort_them with the plan that makes some rows of the results from `length` candidates each,
// and then turns the places among those into positions in the rows.
template <class SortThem>
void finish_rows(const SortPlan& plan, int64_t first, int64_t rows, const char* elements,
                 const int64_t* positions, int64_t length, const SortThem& sort_them) {
  const int64_t width = width_of(plan.dtype), kept = plan.kept;
  SortPlan rest{.dtype = plan.dtype,
                .descending = plan.descending,
                .in = elements,
                .length = length,
                .step = width,
                .kept = kept,
                .values = plan.values + first * kept * width,
                .positions = plan.positions + first * kept};
  rest.rows.add_outer(rows, {length * width});
  sort_them(rest);
  for (int64_t r = 0; r < rows; ++r) {
    int64_t* found = rest.positions + r * kept;
    for (int64_t i = 0; i < kept; ++i) found[i] = positions[r * length + found[i]];
  }
}

// For fewer rows than threads: each piece of a row gives its first few, and those compete.
void keep_first_by_pieces(const SortPlan& plan, const KeyCodec& codec, int pieces,
                          Context& context) {
  const Sequence all = elements_of(plan);
  const int64_t rows = plan.rows.count(), kept = plan.kept, bytes = Shortlist::bytes(plan, 1);
  char* memory = context.scratch(pieces * bytes);
  char* elements = context.scratch(rows * pieces * kept * codec.width);
  auto* positions = context.scratch_array<int64_t>(rows * pieces * kept);
  parallel_tasks(pieces, [&](int piece) {
    SequenceReader reader(all, static_cast<int>(codec.width));
    const Shortlist list(plan, codec, memory + piece * bytes, 1);
    for (int64_t row = 0; row < rows; ++row) {
      list.fill(0, reader, row, part_start(plan.length, piece, pieces),
                part_start(plan.length, piece + 1, pieces));
      const int64_t place = (row * pieces + piece) * kept;
      std::memcpy(elements + place * codec.width, list.elements(), kept * codec.width);
      std::copy_n(list.positions(), kept, positions + place);
    }
  });
  finish_rows(plan, 0, rows, elements, positions, pieces * kept,
              [&](const SortPlan& rest) { sort(rest, context); });
}

}  // namespace

void keep_first(const SortPlan& plan, Context& context) {
  constexpr int64_t kElementCost = 8, kKeptCost = 256, kMostKeptByPieces = 1024,
                    kShortestPiece = 32;
  const KeyCodec codec(plan.dtype, plan.descending);
  const int64_t rows = plan.rows.count(), kept = plan.kept;
  const int64_t row_cost = plan.length * kElementCost + kept * kKeptCost;
  const int threads = threads_for(rows * row_cost, rows);
  const int pieces = threads_for(row_cost, plan.length / (kShortestPiece * kept));
  if (pieces > threads && kept <= kMostKeptByPieces) {
    return keep_first_by_pieces(plan, codec, pieces, context);
  }

  const Sequence all = elements_of(plan);
  const int64_t batch = std::clamp<int64_t>(kKeyBlock / kept, 1, divide_up(rows, threads));
  const int sorters = threads == 1 ? sorting_threads(kept, kept) : 1;
  const int64_t list_bytes = Shortlist::bytes(plan, batch);
  const int64_t bytes = list_bytes + room_to_sort(kept, sorters) * int64_t{sizeof(Word)};
  char* memory = context.scratch(threads * bytes);
  parallel_tasks(threads, [&](int thread) {
    SequenceReader reader(all, static_cast<int>(codec.width));
    const Shortlist list(plan, codec, memory + thread * bytes, batch);
    auto* room = reinterpret_cast<Word*>(memory + thread * bytes + list_bytes);
    const int64_t end = part_start(rows, thread + 1, threads);
    for (int64_t first = part_start(rows, thread, threads); first < end; first += batch) {
      const int64_t count = std::min(batch, end - first);
      for (int64_t r = 0; r < count; ++r) list.fill(r, reader, first + r, 0, plan.length);
      finish_rows(plan, first, count, list.elements(), list.positions(), kept,
                  [&](const SortPlan& rest) { sort_rows(rest, 0, count, room, sorters); });
    }
  });
}

}  // namespace bten::cpu::BTEN_ISA
