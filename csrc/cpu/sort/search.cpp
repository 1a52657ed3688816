// Many queries of one sequence walk down a tree that has a cache line of keys in each node. Few
// queries, and those of a sequence that is out of order, bisect it side by side.
#include "cpu/kernels.h"
#include "cpu/sort/key_codec.h"

namespace bten::cpu::BTEN_ISA {

namespace {

constexpr int64_t kQueries = 256;  // at a time

// Level 0 holds the keys, and each level above it the last key of every node below.
template <class Key>
class SearchTree {
 public:
  static constexpr int64_t kFanOut = kCacheLine / sizeof(Key);

  // Each level ends with at least one highest key, which no query passes.
  explicit SearchTree(int64_t length) : length_(length) {
    for (int64_t count = length;; count /= kFanOut) {
      start_[levels_ + 1] = start_[levels_] + (count / kFanOut + 1) * kFanOut;
      ++levels_;
      if (count < kFanOut) break;
    }
  }

  int64_t places() const { return start_[levels_] + kKeyPadding; }

  // False if the sequence is out of order.
  bool build(const KeyCodec& codec, const char* sequence, Key* keys) const {
    codec.encode(sequence, length_, keys);
    for (int64_t level = 0, count = length_; level < levels_; ++level, count /= kFanOut) {
      Key* own = keys + start_[level];
      for (int64_t i = 0; i < count && level > 0; ++i) {
        own[i] = keys[start_[level - 1] + i * kFanOut + kFanOut - 1];
      }
      std::fill(own + count, keys + start_[level + 1], std::numeric_limits<Key>::max());
    }
    V falls{};
    for (int64_t i = 0; i + 1 < length_; i += kLanes<V>) {
      const auto pairs = static_cast<Key>(std::min<int64_t>(length_ - 1 - i, kLanes<V>));
      falls |= (load<V>(keys + i + 1) < load<V>(keys + i)) & (lane_numbers<V>() < pairs);
    }
    return !any(falls);
  }

  // A level at a time for all the queries, so that none waits for its last step.
  void count_less(const Key* keys, const Key* queries, int64_t count, int64_t* found) const {
    std::fill_n(found, count, 0);
    for (int level = levels_ - 1; level >= 0; --level) {
      const Key* nodes = keys + start_[level];
#pragma GCC unroll 4
      for (int64_t q = 0; q < count; ++q) {
        const int64_t first = found[q] * kFanOut;
        uint64_t less = 0;
        BTEN_UNROLL
        for (int i = 0; i < kFanOut; i += kLanes<V>) {
          less |= lane_bits(load<V>(nodes + first + i) < queries[q]) << i;
        }
        found[q] = first + std::countr_one(less);
      }
    }
  }

 private:
  using V = Vec<Key>;

  int64_t length_;
  int levels_ = 0;
  int64_t start_[24] = {};
};

template <class Key>
class Search {
 public:
  Search(const SearchPlan& plan, const KeyCodec& codec)
      : plan_(plan),
        codec_(codec),
        tree_(plan.length),
        total_(plan.sequences * plan.queries_each) {}

  void run(Context& context) const {
    constexpr int64_t kStepCost = 8, kFewestForTree = 16;
    const int threads = threads_for(total_ * (steps() + 2) * kStepCost, total_);
    const int64_t each = plan_.queries_each;
    if (each < std::max(plan_.length, kFewestForTree)) {
      return parallel_ranges(total_, threads,
                             [&](int64_t begin, int64_t end) { answer(nullptr, begin, end); });
    }
    if (plan_.sequences >= threads && plan_.sequences > 1) {
      Key* trees = context.scratch_array<Key>(threads * tree_.places());
      return parallel_tasks(threads, [&](int thread) {
        const int64_t end = part_start(plan_.sequences, thread + 1, threads);
        for (int64_t s = part_start(plan_.sequences, thread, threads); s < end; ++s) {
          answer(tree_of(s, trees + thread * tree_.places()), s * each, (s + 1) * each);
        }
      });
    }
    Key* room = context.scratch_array<Key>(tree_.places());
    for (int64_t s = 0; s < plan_.sequences; ++s) {
      const Key* keys = tree_of(s, room);
      parallel_ranges(each, threads, [&](int64_t begin, int64_t end) {
        answer(keys, s * each + begin, s * each + end);
      });
    }
  }

 private:
  int steps() const {
    return static_cast<int>(std::bit_width(static_cast<uint64_t>(plan_.length)));
  }

  const Key* tree_of(int64_t sequence, Key* room) const {
    const char* elements = plan_.sorted + sequence * plan_.length * codec_.width;
    return tree_.build(codec_, elements, room) ? room : nullptr;
  }

  void answer(const Key* tree, int64_t begin, int64_t end) const {
    constexpr Key kHighest = std::numeric_limits<Key>::max();
    using V = Vec<Key>;
    alignas(kCacheLine) Key queries[kQueries + kKeyPadding];
    alignas(kCacheLine) int64_t found[kQueries + kKeyPadding];
    for (int64_t first = begin; first < end; first += kQueries) {
      const int64_t count = std::min(kQueries, end - first);
      codec_.encode(plan_.queries + first * codec_.width, count, queries);
      // What is not greater than a key is less than the next. The highest key has no next.
      V has_highest{};
      for (int64_t q = 0; q < count && plan_.right; q += kLanes<V>) {
        const V some = load<V>(queries + q);
        has_highest |= some == kHighest;
        store(queries + q, some == kHighest ? some : plus(some, splat<V>(1)));
      }
      tree != nullptr ? tree_.count_less(tree, queries, count, found)
                      : bisect(queries, first, count, found);
      if (any(has_highest)) {
        codec_.encode(plan_.queries + first * codec_.width, count, queries);
        for (int64_t q = 0; q < count; ++q) {
          found[q] = queries[q] == kHighest ? plan_.length : found[q];
        }
      }
      write(found, first, count);
    }
  }

  void bisect(const Key* queries, int64_t first, int64_t count, int64_t* found) const {
    using Wide = Vec<int64_t>;
    alignas(kCacheLine) int64_t origin[kQueries + kKeyPadding], left[kQueries + kKeyPadding];
    alignas(kCacheLine) int64_t middle[kQueries + kKeyPadding], probed[kQueries];
    alignas(kCacheLine) Key keys[kQueries + kKeyPadding];
    const int64_t length = plan_.length, width = codec_.width;
    int64_t sequence = first / plan_.queries_each, done = first % plan_.queries_each;
    for (int64_t q = 0; q < count; ++q) {
      origin[q] = sequence * length, found[q] = 0, left[q] = length;
      middle[q] = origin[q] + length / 2;
      if (++done == plan_.queries_each) done = 0, ++sequence;
    }
    for (int step = steps(); step > 0; --step) {
      collect_elements(reinterpret_cast<char*>(probed), width, count,
                       [&middle, width, sorted = plan_.sorted](int64_t q)
                           BTEN_LAMBDA { return sorted + middle[q] * width; });
      codec_.encode(reinterpret_cast<char*>(probed), count, keys);
      for (int64_t q = 0; q < count; q += kLanes<Wide>) {
        using Narrow = Like<Key, Wide>;
        const Wide is_less = convert<int64_t>(load<Narrow>(keys + q) < load<Narrow>(queries + q));
        const auto size = load<Unsigned<Wide>>(left + q), half = size >> 1;
        const auto passed = size != 0 && is_less != 0 ? half + 1 : Unsigned<Wide>{};
        const auto start = load<Unsigned<Wide>>(found + q) + passed;
        const auto rest = passed != 0 ? size - passed : half;
        store(found + q, start);
        store(left + q, rest);
        store(middle + q, load<Unsigned<Wide>>(origin + q) +
                              (rest != 0 ? start + (rest >> 1) : Unsigned<Wide>{}));
      }
    }
  }

  void write(const int64_t* found, int64_t first, int64_t count) const {
    using Wide = Vec<int64_t>;
    char* out = plan_.out + first * plan_.out_width;
    if (plan_.out_width == 8) return void(std::memcpy(out, found, count * 8));
    for_each_vector<kLanes<Wide>>(count, [&](int64_t q, auto lanes) BTEN_LAMBDA {
      store_lanes(out + q * 4, convert<int32_t>(load<Wide>(found + q)), lanes);
    });
  }

  const SearchPlan& plan_;
  const KeyCodec& codec_;
  SearchTree<Key> tree_;
  int64_t total_;
};

}  // namespace

void search(const SearchPlan& plan, Context& context) {
  const KeyCodec codec(plan.dtype);
  codec.with_key_type([&]<class Key>(Key) { Search<Key>(plan, codec).run(context); });
}

}  // namespace bten::cpu::BTEN_ISA
