// A long row is cut by its keys' top bits into buckets that fit the cache, as words in the place
// of its positions. Each bucket is then sorted, and written out while it is still in the cache.
#include "cpu/sort/row_sort.h"

#include "cpu/shape/sequence.h"
#include "cpu/sort/packing.h"

namespace bten::cpu::BTEN_ISA {

namespace {

// Bins are finer than buckets, so that skewed keys, such as those of floats, still divide evenly.
constexpr int kBinBits = 12;
constexpr int64_t kBins = int64_t{1} << kBinBits, kMostBuckets = 1024;

struct Team {
  int threads;
  int64_t* counts;  // kBins for each

  Team member(int thread) const { return {1, counts + thread * kBins}; }
};

struct Buckets {
  int64_t count = 0;
  int64_t start[kMostBuckets + 1];

  int64_t size(int64_t bucket) const { return start[bucket + 1] - start[bucket]; }
};

// for_each_block(begin, end, visit) has to call visit(words, count) for that stretch of the words.
template <class ForEachBlock>
void cut_into_buckets(const ForEachBlock& for_each_block, int64_t count, KeyRange words,
                      int position_bits, Team team, Word* to, Buckets& buckets) {
  const Word lowest = words.lowest >> position_bits << position_bits;
  const int shift = std::max(KeyRange{lowest, words.highest}.bits() - kBinBits, position_bits);
  const int64_t bins = ((words.highest - lowest) >> shift) + 1;
  const auto on_each_thread = [&](const auto& visit) {
    parallel_tasks(team.threads, [&](int thread) {
      for_each_block(
          part_start(count, thread, team.threads), part_start(count, thread + 1, team.threads),
          [&](const Word* some, int64_t size) { visit(team.member(thread).counts, some, size); });
    });
  };
  std::fill_n(team.counts, team.threads * kBins, 0);
  on_each_thread([=](int64_t* __restrict counts, const Word* some, int64_t size) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < size; ++i) ++counts[(some[i] - lowest) >> shift];
  });

  // A bucket of one key needs no sorting. Any two others in a row hold more than `target`.
  const bool has_few_keys = shift == position_bits && bins <= kMostBuckets;
  const int64_t parts = std::clamp<int64_t>(count / 4096, 3 * team.threads, kMostBuckets / 2 - 1);
  const int64_t target = has_few_keys ? 0 : divide_up(count, parts);
  uint16_t bucket_of[kBins];
  int64_t next = 0;
  for (int64_t first = 0, end = 0; first < bins; first = end, ++buckets.count) {
    for (int64_t size = 0; end < bins; bucket_of[end++] = buckets.count) {
      for (int thread = 0; thread < team.threads; ++thread) size += team.member(thread).counts[end];
      if (size > target && end > first) break;
    }
    buckets.start[buckets.count] = next;
    for (int thread = 0; thread < team.threads; ++thread) {
      int64_t* counts = team.member(thread).counts;
      const int64_t place = next;
      for (int64_t bin = first; bin < end; ++bin) next += counts[bin];
      counts[buckets.count] = place;
    }
  }
  buckets.start[buckets.count] = count;
  on_each_thread([=, of = +bucket_of](int64_t* places, const Word* some, int64_t size) {
    distribute(some, size, to, places,
               [=](Word word) BTEN_LAMBDA { return of[(word - lowest) >> shift]; });
  });
}

class LongRow {
 public:
  LongRow(const SortPlan& plan, const KeyCodec& codec, int64_t row)
      : codec_(codec),
        length_(plan.length),
        step_(plan.step),
        values_(plan.values != nullptr ? plan.values + row * plan.length * codec.width : nullptr),
        positions_(plan.positions + row * plan.length) {
    elements_.data = const_cast<char*>(plan.in) + plan.rows.offsets_at(row)[0];
    elements_.loop.add_outer(plan.length, {plan.step});
  }

  void sort_in_cache(Word* spare) const {
    for_each_keys(0, length_, [&](int64_t* keys, int64_t first, int64_t count) {
      std::memcpy(positions_ + first, keys, count * sizeof(Word));
    });
    const Packing packing(KeyRange::of(positions_, length_), length_);
    packing.pack(positions_, length_, 0, positions_);
    order({positions_, spare, 0, length_}, packing, {1, nullptr});
  }

  void sort(Word* spare, Team team) const {
    const KeyRange range = survey(length_, team.threads, [&](int64_t begin, int64_t end) {
      KeyRange seen;
      for_each_keys(begin, end, [&](int64_t* keys, int64_t, int64_t count) {
        seen.append(KeyRange::of(keys, count));
      });
      return seen;
    });
    const Packing packing(range, length_);
    const auto for_each_block = [&](int64_t begin, int64_t end, const auto& visit) {
      for_each_keys(begin, end, [&](int64_t* keys, int64_t first, int64_t count) {
        packing.pack(keys, count, first, keys);
        visit(keys, count);
      });
    };
    if (range.is_sorted) {
      return parallel_ranges(length_, team.threads, [&](int64_t begin, int64_t end) {
        for_each_block(begin, end, [&](const Word* words, int64_t count) {
          write(words, std::exchange(begin, begin + count), count, packing);
        });
      });
    }
    Buckets buckets;
    cut_into_buckets(for_each_block, length_, {0, packing.word(range.highest, Word{0})},
                     packing.position_bits, team, positions_, buckets);
    order_each(buckets, {positions_, spare, 0, length_}, packing, team);
  }

 private:
  // The words that belong at places `first` and on. They or their spare room may lie in those.
  struct Stretch {
    Word *words, *spare;
    int64_t first, count;
  };

  template <class Visit>
  void for_each_keys(int64_t begin, int64_t end, const Visit& visit) const {
    SequenceReader reader(elements_, static_cast<int>(codec_.width));
    KeyBuffer<int64_t> staged, keys;
    for_each_key_block(begin, end, [&](int64_t first, int64_t count) {
      codec_.encode(reader.read(first, count, staged.bytes()), count, keys.at);
      visit(keys.at, first, count);
    });
  }

  void order_each(const Buckets& buckets, Stretch all, const Packing& packing, Team team) const {
    // Spare room that is not the output's is used again and again, and so stays in the cache.
    const bool reuses_spare = all.words == positions_ + all.first;
    const int64_t most_for_one = team.threads == 1 ? all.count : all.count / (2 * team.threads);
    const auto stretch = [&](int64_t bucket, int thread) {
      const int64_t start = buckets.start[bucket];
      return Stretch{all.words + start, all.spare + (reuses_spare ? thread * most_for_one : start),
                     all.first + start, buckets.size(bucket)};
    };
    parallel_queue(buckets.count, team.threads, [&](int thread, int64_t bucket) {
      const int64_t size = buckets.size(bucket);
      if (size > 0 && size <= most_for_one) {
        order(stretch(bucket, thread), packing, team.member(thread));
      }
    });
    for (int64_t bucket = 0; bucket < buckets.count; ++bucket) {
      if (buckets.size(bucket) > most_for_one) order(stretch(bucket, 0), packing, team);
    }
  }

  void order(Stretch some, const Packing& packing, Team team) const {
    const auto [words, spare, first, count] = some;
    if (count > kWordsInCache) return order_beyond_cache(some, packing, team);
    Word* sorted = sort_words(words, spare, count, packing.position_bits);
    packing.break_ties(sorted, sorted == words ? spare : words, count, codec_, elements_.data,
                       step_);
    write(sorted, first, count, packing);
  }

  [[gnu::noinline]] void order_beyond_cache(Stretch some, const Packing& packing, Team team) const {
    const KeyRange range = survey(some.count, team.threads, [&](int64_t begin, int64_t end) {
      return KeyRange::of(some.words + begin, end - begin);
    });
    if (range.is_sorted && packing.dropped_bits == 0) {
      return parallel_ranges(some.count, team.threads, [&](int64_t begin, int64_t end) {
        write(some.words + begin, some.first + begin, end - begin, packing);
      });
    }
    if ((range.lowest ^ range.highest) >> packing.position_bits == 0) {
      const Packing next = packing.below();
      parallel_ranges(some.count, team.threads, [&](int64_t begin, int64_t end) {
        next.repack(some.words + begin, end - begin, codec_, elements_.data, step_);
      });
      return order(some, next, team);
    }
    Buckets buckets;
    cut_into_buckets([&](int64_t begin, int64_t end,
                         const auto& visit) { visit(some.words + begin, end - begin); },
                     some.count, range, packing.position_bits, team, some.spare, buckets);
    order_each(buckets, {some.spare, some.words, some.first, some.count}, packing, team);
  }

  // Most elements can be had back from their keys. The others are fetched.
  [[gnu::noinline]] void write(const Word* words, int64_t first, int64_t count,
                               const Packing packing) const {
    using V = Vec<Word>;
    KeyBuffer<int64_t> keys;
    const int64_t width = codec_.width, nan = codec_.nan_key, zero = codec_.zero_key;
    for_each_key_block(0, count, [&](int64_t start, int64_t size) {
      int64_t* positions = positions_ + first + start;
      V loses{};
      for_each_vector<kLanes<V>>(size, [&](int64_t i, auto lanes) BTEN_LAMBDA {
        const V some = load_lanes<V>(reinterpret_cast<const char*>(words + start + i), lanes);
        const V key = packing.key(some);
        store(keys.at + i, key);
        loses |= (key == nan) | (key == zero);
        store_lanes(reinterpret_cast<char*>(positions + i), packing.position(some), lanes);
      });
      if (values_ == nullptr) return;
      char* values = values_ + (first + start) * width;
      if (packing.is_whole && !(codec_.is_float && any(loses))) {
        return codec_.decode(keys.at, size, values);
      }
      collect_elements(values, width, size,
                       [positions, row = elements_.data, step = step_](int64_t i)
                           BTEN_LAMBDA { return row + positions[i] * step; });
    });
  }

  const KeyCodec& codec_;
  Sequence elements_;
  int64_t length_, step_;
  char* values_;
  int64_t* positions_;
};

// A block of rows at a time, with each word's position counted through the block.
void sort_short(const SortPlan& plan, const KeyCodec& codec, int64_t first, int64_t end) {
  const Sequence all = elements_of(plan);
  SequenceReader reader(all, static_cast<int>(codec.width));
  KeyBuffer<int64_t> staged, words, sorted;
  const int64_t length = plan.length, kept = plan.kept, block = kKeyBlock / length;
  for (int64_t row = first; row < end; row += block) {
    const int64_t rows = std::min(block, end - row), count = rows * length;
    const char* elements = reader.read(row * length, count, staged.bytes());
    codec.encode(elements, count, words.at);
    const Packing packing(
        codec.width == 8 ? KeyRange::of(words.at, count) : KeyRange{INT32_MIN, INT32_MAX}, count);
    packing.pack(words.at, count, 0, words.at);
    sort_short_rows(words.at, sorted.at, rows, length);
    for (int64_t r = 0; r < rows && !packing.is_whole; ++r) {
      packing.break_ties(sorted.at + r * length, words.at, length, codec, elements, codec.width);
    }
    // The kept ones are brought together, and the vectors of a row run on into the next.
    using V = Vec<Word>;
    for (int64_t r = 0; r < rows; ++r) {
      for (int64_t i = 0; i < kept; i += kLanes<V>) {
        store(words.at + r * kept + i,
              packing.position(load<V>(sorted.at + r * length + i)) - r * length);
      }
    }
    std::memcpy(plan.positions + row * kept, words.at, rows * kept * sizeof(int64_t));
    if (plan.values == nullptr) continue;
    for (int64_t r = 1; r < rows && kept < length; ++r) {
      for (int64_t i = 0; i < kept; ++i) sorted.at[r * kept + i] = sorted.at[r * length + i];
    }
    collect_elements(plan.values + row * kept * codec.width, codec.width, rows * kept,
                     [&sorted, elements, packing, width = codec.width](int64_t i)
                         BTEN_LAMBDA { return elements + packing.position(sorted.at[i]) * width; });
  }
}

}  // namespace

int64_t room_to_sort(int64_t length, int threads) {
  return length <= kShortRow ? 0 : length + (length > kWordsInCache ? threads * kBins : 0);
}

void sort_rows(const SortPlan& plan, int64_t first, int64_t end, Word* room, int threads) {
  const KeyCodec codec(plan.dtype, plan.descending);
  if (plan.length <= kShortRow) return sort_short(plan, codec, first, end);
  for (int64_t row = first; row < end; ++row) {
    const LongRow one(plan, codec, row);
    plan.length <= kWordsInCache ? one.sort_in_cache(room)
                                 : one.sort(room, {threads, room + plan.length});
  }
}

}  // namespace bten::cpu::BTEN_ISA
