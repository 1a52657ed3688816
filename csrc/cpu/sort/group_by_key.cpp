// A stable radix sort from the lowest digit up. Each thread counts the digits in its own stretch of
// the entries, and then moves them to places that no other thread has.
#include "cpu/kernels.h"
#include "cpu/vec/simd.h"

namespace bten::cpu::BTEN_ISA {

namespace {

// `I` is the type of the outputs.
template <class I>
class Grouping {
 public:
  Grouping(const GroupPlan& plan, Context& context)
      : plan_(plan),
        context_(context),
        order_(reinterpret_cast<I*>(plan.order)),
        offsets_(reinterpret_cast<I*>(plan.offsets)),
        sorted_keys_(reinterpret_cast<I*>(plan.sorted_keys)) {}

  template <class Key>
  void run() {
    // One pass has a counter and an open cache line for each key, which the cache has to hold.
    constexpr int64_t kEntryCost = 64, kMostBuckets = int64_t{1} << 16, kFewBuckets = 256;
    constexpr int kDigitBits = 11;
    const int64_t count = plan_.count;
    const auto bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(plan_.bound - 1)));
    threads_ = threads_for(count * kEntryCost, count);
    if (are_in_order<Key>()) return keep_order<Key>();
    const bool is_one_pass =
        plan_.bound <= std::clamp(2 * count / threads_, kFewBuckets, kMostBuckets);
    const int digit_bits =
        std::clamp(static_cast<int>(std::bit_width(static_cast<uint64_t>(count))), 8, kDigitBits);
    const int passes = is_one_pass ? 1 : static_cast<int>(divide_up(bits, digit_bits));
    const int step = static_cast<int>(divide_up(bits, passes));
    buckets_ = passes == 1 ? plan_.bound : int64_t{1} << step;
    mask_ = (uint64_t{1} << step) - 1;
    pitch_ = buckets_ + kCacheLine;
    places_ = context_.scratch_array<I>(threads_ * pitch_);

    const auto given = [keys = Unaligned<Key>{plan_.keys}](int64_t i) BTEN_LAMBDA {
      return Given{keys[i], static_cast<I>(i)};
    };
    if (passes == 1) {
      count_digits<true>(given, 0);
      if (offsets_ != nullptr) {
        std::copy_n(places_, buckets_, offsets_);
        offsets_[buckets_] = static_cast<I>(count);
      }
      return move_to_outputs(given, 0);
    }

    Entry* from = context_.scratch_array<Entry>(count * std::min(passes - 1, 2));
    Entry* spare = from + count;
    count_digits<true>(given, 0);
    move_entries(given, 0, from);
    for (int pass = 1;; ++pass, std::swap(from, spare)) {
      const auto moved = [from](int64_t i) BTEN_LAMBDA { return from[i]; };
      count_digits<false>(moved, pass * step);
      if (pass + 1 < passes) {
        move_entries(moved, pass * step, spare);
        continue;
      }
      if (offsets_ != nullptr && sorted_keys_ == nullptr) {
        sorted_keys_ = passes > 2 ? reinterpret_cast<I*>(spare) : context_.scratch_array<I>(count);
      }
      move_to_outputs(moved, pass * step);
      break;
    }
    if (offsets_ != nullptr) find_offsets(Unaligned<I>{sorted_keys_});
  }

 private:
  struct Entry {
    I key, number;
  };
  struct Given {
    int64_t key;
    I number;
  };

  template <class Body>
  void on_each_thread(const Body& body) const {
    parallel_tasks(threads_, [&](int part) {
      body(places_ + part * pitch_, part_start(plan_.count, part, threads_),
           part_start(plan_.count, part + 1, threads_));
    });
  }

  // Leaves in `places_` where each thread's first entry of each digit goes.
  template <bool Checks, class Read>
  void count_digits(const Read& read, int shift) {
    std::atomic<bool> bad = false;
    on_each_thread([&, mask = mask_, bound = plan_.bound](I* counts, int64_t begin, int64_t end) {
      std::fill_n(counts, buckets_, 0);
      for (int64_t i = begin; i < end; ++i) {
        const auto key = static_cast<uint64_t>(read(i).key);
        if (Checks && key >= static_cast<uint64_t>(bound)) return void(bad = true);
        ++counts[key >> shift & mask];
      }
    });
    for (int64_t i = 0; bad; ++i) {
      const int64_t key = read(i).key;
      if (key < 0 || key >= plan_.bound) {
        context_.raise({Fault::IndexOutOfRange, key, plan_.bound, 0, i});
      }
    }
    I next = 0;
    for (int64_t digit = 0; digit < buckets_; ++digit) {
      for (int part = 0; part < threads_; ++part) {
        next += std::exchange(places_[part * pitch_ + digit], next);
      }
    }
  }

  template <class Read, class Put>
  void move(const Read& read, int shift, const Put& put) const {
    on_each_thread([&, mask = mask_](I* places, int64_t begin, int64_t end) {
      const auto place_of = [&](int64_t i) BTEN_LAMBDA -> I& {
        return places[static_cast<uint64_t>(read(i).key) >> shift & mask];
      };
      // In batches, so that no load waits for a store whose address is still unknown.
      constexpr int kBatch = 8;
      int64_t i = begin;
      for (; i + kBatch <= end; i += kBatch) {
        I* counters[kBatch];
        decltype(read(0)) entries[kBatch];
        I at[kBatch];
        BTEN_UNROLL
        for (int j = 0; j < kBatch; ++j) entries[j] = read(i + j), counters[j] = &place_of(i + j);
        BTEN_UNROLL
        for (int j = 0; j < kBatch; ++j) at[j] = (*counters[j])++;
        BTEN_UNROLL
        for (int j = 0; j < kBatch; ++j) put(at[j], entries[j]);
      }
      for (; i < end; ++i) put(place_of(i)++, read(i));
    });
  }

  template <class Read>
  void move_entries(const Read& read, int shift, Entry* to) const {
    move(read, shift, [to](I place, auto entry) BTEN_LAMBDA {
      to[place] = {static_cast<I>(entry.key), entry.number};
    });
  }

  template <class Read>
  void move_to_outputs(const Read& read, int shift) const {
    move(read, shift, [order = order_, keys = sorted_keys_](I place, auto entry) BTEN_LAMBDA {
      order[place] = entry.number;
      if (keys != nullptr) keys[place] = static_cast<I>(entry.key);
    });
  }

  // And in range. The edges of many graphs are, and so are the nodes of a batch of graphs.
  template <class Key>
  bool are_in_order() const {
    const Unaligned<Key> keys{plan_.keys};
    for (int64_t i = 1; i < plan_.count; ++i) {
      if (keys[i] < keys[i - 1]) return false;
    }
    return keys[0] >= 0 && keys[plan_.count - 1] < plan_.bound;
  }

  template <class Key>
  void keep_order() const {
    const Unaligned<Key> keys{plan_.keys};
    parallel_ranges(plan_.count, threads_, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) order_[i] = static_cast<I>(i);
      if (sorted_keys_ == nullptr) return;
      for (int64_t i = begin; i < end; ++i) sorted_keys_[i] = static_cast<I>(keys[i]);
    });
    if (offsets_ != nullptr) find_offsets(keys);
  }

  template <class Key>
  void find_offsets(Unaligned<Key> sorted) const {
    parallel_ranges(plan_.count, threads_, [&](int64_t begin, int64_t end) {
      int64_t key = begin == 0 ? 0 : int64_t{sorted[begin - 1]} + 1;
      for (int64_t i = begin; i < end; ++i) {
        for (; key <= sorted[i]; ++key) offsets_[key] = static_cast<I>(i);
      }
    });
    std::fill(offsets_ + sorted[plan_.count - 1] + 1, offsets_ + plan_.bound + 1,
              static_cast<I>(plan_.count));
  }

  const GroupPlan& plan_;
  Context& context_;
  I *order_, *offsets_, *sorted_keys_;
  int threads_ = 1;
  int64_t buckets_ = 0, pitch_ = 0;
  uint64_t mask_ = 0;
  I* places_ = nullptr;  // a row of `buckets_` for each thread
};

template <class I>
void group_as(const GroupPlan& plan, Context& context) {
  Grouping<I> grouping(plan, context);
  plan.key_width == 8 ? grouping.template run<int64_t>() : grouping.template run<int32_t>();
}

}  // namespace

void group_by_key(const GroupPlan& plan, Context& context) {
  plan.width == 8 ? group_as<int64_t>(plan, context) : group_as<int32_t>(plan, context);
}

}  // namespace bten::cpu::BTEN_ISA
