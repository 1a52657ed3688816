#include "cpu/sort/runs.h"

#include "cpu/indexing/packer.h"

namespace bten::cpu::BTEN_ISA {

namespace {

constexpr int64_t kMarks = 64;  // in a word

// The first byte from `i` on in which two rows differ, or else `bytes`.
BTEN_INLINE int64_t next_difference(const char* a, const char* b, int64_t i, int64_t bytes) {
  using V = Vec<int8_t>;
  for (; i + kVectorBytes <= bytes; i += kVectorBytes) {
    const uint64_t differs = lane_bits(load<V>(a + i) != load<V>(b + i));
    if (differs != 0) return i + std::countr_zero(differs);
  }
  const uint64_t differs =
      lane_bits(load_first<V>(a + i, bytes - i) != load_first<V>(b + i, bytes - i));
  return differs != 0 ? i + std::countr_zero(differs) : bytes;
}

// What the processor can compare by itself needs no keys.
template <class T>
void mark_changes(const char* elements, int64_t begin, int64_t end, uint64_t* starts) {
  using V = Vec<T>;
  const Unaligned<T> values{elements};
  for (int64_t i = begin; i < end; i += kMarks) {
    uint64_t marks = 0;
    if (i > 0 && i + kMarks <= end) {
      BTEN_UNROLL
      for (int j = 0; j < kMarks; j += kLanes<V>) {
        const char* own = elements + (i + j) * int64_t{sizeof(T)};
        marks |= lane_bits(load<V>(own) != load<V>(own - sizeof(T))) << j;
      }
    } else {
      for (int64_t j = i; j < std::min(i + kMarks, end); ++j) {
        marks |= uint64_t{j == 0 || values[j] != values[j - 1]} << (j - i);
      }
    }
    starts[i / kMarks] = marks;
  }
}

// For each pattern of eight marks, how many lie at or before each place.
constexpr auto kMarksThrough = [] {
  std::array<std::array<uint8_t, 8>, 256> table{};
  for (unsigned marks = 0; marks < 256; ++marks) {
    for (int i = 0; i < 8; ++i) table[marks][i] = std::popcount(marks & ((2U << i) - 1));
  }
  return table;
}();

// The run of each of `count` rows, after the run `last`. It may write up to a word too many.
void number_runs(const uint64_t* starts, int64_t count, int64_t last, int64_t* runs) {
  using V = Vec<int64_t>;
  for (int64_t i = 0; i < count; i += 8) {
    const auto& through = kMarksThrough[starts[i / kMarks] >> i % kMarks & 0xff];
    BTEN_UNROLL
    for (int j = 0; j < 8; j += kLanes<V>) {
      store(runs + i + j, convert<int64_t>(load<Like<uint8_t, V>>(&through[j])) + last);
    }
    last += through[7];
  }
}

// Packs the marked ones among `count` elements, and writes nothing at or past `limit`.
template <int Width>
void pack_marked(const char* elements, const uint64_t* starts, int64_t count, char* to,
                 const char* limit) {
  for (int64_t i = 0; i < count; i += kMarks) {
    char* from = const_cast<char*>(elements) + i * Width;
    const uint64_t marks = starts[i / kMarks];
    const bool has_room = i + kMarks <= count && limit - to >= kMarks * Width;
    to = has_room && std::popcount(marks) > 4
             ? Packer<Width>::template by_vector<false>(from, to, marks)
             : Packer<Width>::template one_by_one<false>(from, to, marks);
  }
}

}  // namespace

int RowOrder::compare(int64_t a, int64_t b) const {
  const char *x = in_ + a * bytes_, *y = in_ + b * bytes_;
  for (int64_t i = 0; (i = next_difference(x, y, i, bytes_)) < bytes_; i += codec_.width) {
    i &= -codec_.width;
    const int64_t own = codec_.key_of(x + i), other = codec_.key_of(y + i);
    if (own != other) return own < other ? -1 : 1;
  }
  return 0;
}

bool RowOrder::holds_nan(int64_t row) const {
  if (!codec_.is_float) return false;
  KeyBuffer<int64_t> keys;
  bool found = false;
  for_each_key_block(0, columns_, [&](int64_t first, int64_t count) {
    codec_.encode(in_ + row * bytes_ + first * codec_.width, count, keys.at);
    found = found || KeyRange::of(keys.at, count).highest == codec_.nan_key;
  });
  return found;
}

Runs::Runs(const UniquePlan& plan, const int64_t* order, Context& context)
    : plan_(plan),
      order_(order),
      words_(divide_up(plan.rows, kMarks)),
      threads_(threads_for(plan.rows * (plan.columns * width_of(plan.dtype) + 16),
                           std::min<int64_t>(words_, kMostSortingThreads))),
      starts_(context.scratch_array<uint64_t>(words_)) {}

template <class Body>
void Runs::on_each_thread(const Body& body) const {
  parallel_tasks(threads_, [&](int thread) {
    body(thread, part_start(words_, thread, threads_) * kMarks,
         std::min(part_start(words_, thread + 1, threads_) * kMarks, plan_.rows));
  });
}

void Runs::mark_by(const char* elements, const KeyCodec& codec) {
  if (codec.ordering.coding == Coding::Integer || (codec.is_float && codec.width >= 4)) {
    return on_each_thread([&](int, int64_t begin, int64_t end) {
      const auto mark = codec.is_float
                            ? (codec.width == 4 ? mark_changes<float> : mark_changes<double>)
                        : codec.width == 1 ? mark_changes<int8_t>
                        : codec.width == 2 ? mark_changes<int16_t>
                        : codec.width == 4 ? mark_changes<int32_t>
                                           : mark_changes<int64_t>;
      mark(elements, begin, end, starts_);
    });
  }
  codec.with_key_type([&]<class Key>(Key) {
    using V = Vec<Key>;
    const V nan = splat<V>(static_cast<Key>(codec.nan_key)), has_nan = splat<V>(-codec.is_float);
    on_each_thread([&](int, int64_t begin, int64_t end) {
      Key keys[1 + kKeyBlock + 2 * kKeyPadding];  // the first is that of the element before
      for_each_key_block(begin, end, [&](int64_t first, int64_t count) {
        const int64_t before = first > 0 ? 1 : 0;
        codec.encode(elements + (first - before) * codec.width, count + before, keys + 1 - before);
        if (first == 0) keys[0] = ~keys[1];
        for (int64_t i = 0; i < count; i += kMarks) {
          uint64_t marks = 0;
          BTEN_UNROLL
          for (int j = 0; j < kMarks; j += kLanes<V>) {
            const V own = load<V>(keys + 1 + i + j);
            marks |= lane_bits((own != load<V>(keys + i + j)) | ((own == nan) & has_nan)) << j;
          }
          starts_[(first + i) / kMarks] = marks & low_bits(std::min(count - i, kMarks));
        }
      });
    });
  });
}

void Runs::mark_by(const RowOrder& rows, const int64_t* keys) {
  const auto row_at = [order = order_](int64_t i) { return order != nullptr ? order[i] : i; };
  on_each_thread([&](int, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const bool starts = i == 0 || (keys != nullptr && keys[i - 1] != keys[i]) ||
                          !rows.are_equal(row_at(i - 1), row_at(i));
      if (i % kMarks == 0) starts_[i / kMarks] = 0;
      starts_[i / kMarks] |= uint64_t{starts} << i % kMarks;
    }
  });
}

void Runs::write_inverse(int64_t first, int64_t count, int64_t run_before) const {
  constexpr int64_t kAhead = 32;
  int64_t* const inverse = plan_.inverse;
  if (order_ == nullptr && count % kMarks == 0) {
    return number_runs(starts_ + first / kMarks, count, run_before, inverse + first);
  }
  KeyBuffer<int64_t> runs;
  number_runs(starts_ + first / kMarks, count, run_before, runs.at);
  if (order_ == nullptr) return void(std::copy_n(runs.at, count, inverse + first));
  const int64_t* rows = order_ + first;
  run_behind<true>(
      count, kAhead, [=](int64_t i) BTEN_LAMBDA { return inverse + rows[i]; },
      [=](int64_t i) BTEN_LAMBDA { __builtin_prefetch(inverse + rows[i], 1); },
      [&](int64_t i, int64_t* place) BTEN_LAMBDA { *place = runs.at[i]; });
}

void Runs::write(const char* listed) const {
  int64_t before[kMostSortingThreads + 1] = {};
  on_each_thread([&](int thread, int64_t begin, int64_t end) {
    int64_t runs = 0;
    for (int64_t i = begin; i < end; i += kMarks) runs += std::popcount(starts_[i / kMarks]);
    before[thread + 1] = runs;
  });
  for (int thread = 0; thread < threads_; ++thread) before[thread + 1] += before[thread];
  const UniquePlan::Results results = plan_.results->allocate(before[threads_]);
  const int64_t bytes = plan_.columns * width_of(plan_.dtype);

  on_each_thread([&](int thread, int64_t begin, int64_t end) {
    const char* limit = results.values + before[thread + 1] * bytes;
    int64_t run = before[thread], last_start = -1;
    Positions<kKeyBlock> firsts;
    for_each_key_block(begin, end, [&](int64_t first, int64_t count) {
      const uint64_t* starts = starts_ + first / kMarks;
      if (plan_.inverse != nullptr) write_inverse(first, count, run - 1);
      char* values = results.values + run * bytes;
      const auto pack = listed == nullptr ? nullptr
                        : bytes == 1      ? pack_marked<1>
                        : bytes == 2      ? pack_marked<2>
                        : bytes == 4      ? pack_marked<4>
                        : bytes == 8      ? pack_marked<8>
                                          : nullptr;
      if (pack != nullptr) pack(listed + first * bytes, starts, count, values, limit);
      if (pack != nullptr && results.counts == nullptr) {
        for (int64_t i = 0; i < count; i += kMarks) run += std::popcount(starts[i / kMarks]);
        return;
      }
      firsts.list(count, [=](int64_t i) BTEN_LAMBDA { return starts[i / kMarks]; });
      const int64_t found = firsts.count;
      for (int64_t r = 0; r < found && pack == nullptr; ++r) {
        const int64_t row = first + firsts.at[r];
        std::memcpy(values + r * bytes,
                    listed != nullptr ? listed + row * bytes : plan_.in + order_[row] * bytes,
                    bytes);
      }
      if (results.counts != nullptr && found > 0) {
        using V = Vec<int64_t>;
        using Places = Like<uint16_t, V>;
        int64_t* counts = results.counts + run;
        if (last_start >= 0) counts[-1] = first + firsts.at[0] - last_start;
        for_each_vector<kLanes<V>>(found - 1, [&](int64_t r, auto lanes) BTEN_LAMBDA {
          const Places lengths = load<Places>(firsts.at + r + 1) - load<Places>(firsts.at + r);
          store_lanes(reinterpret_cast<char*>(counts + r), convert<int64_t>(lengths), lanes);
        });
        last_start = first + firsts.at[found - 1];
      }
      run += found;
    });
    if (last_start < 0) return;
    int64_t word = divide_up(end, kMarks);
    while (word < words_ && starts_[word] == 0) ++word;
    const int64_t next =
        word < words_ ? word * kMarks + std::countr_zero(starts_[word]) : plan_.rows;
    results.counts[run - 1] = next - last_start;
  });
}

}  // namespace bten::cpu::BTEN_ISA
