#include "cpu/scatter_order.h"

#include "cpu/packer.h"

namespace bten::cpu::BTEN_ISA {

namespace {

// Into how many equal runs of entries the plan falls, such that no two runs meet in the table. An
// entry's position has them if its outermost dimension is not the indexed one.
int64_t separate_runs(const IndexPlan& plan) {
  const Index& first = plan.indices[0];
  if (first.values.data != nullptr) return 1;
  const int outermost = first.target.rank - 1;
  return first.target.stride[outermost][0] != 0 ? first.target.size[outermost] : 1;
}

using Places = Vec<int64_t>;

// One contiguous int64 index, whose offsets take a multiplication each.
bool has_one_plain_index(const IndexPlan& plan) {
  const Index& index = plan.indices[0];
  return plan.indices.size() == 1 && index.width == 8 && index.values.loop.is_run(0, 8) &&
         index.target.rank <= 1 && plan.data.loop.rank <= 1;
}

}  // namespace

ScatterShare::ScatterShare(const IndexPlan& whole, const Loop<2>& row, int part, int parts)
    : Share(whole, row) {
  if (divide_slices(part, parts)) return;
  if (const int64_t runs = separate_runs(plan); runs >= parts) {
    entry_begin = part_start(runs, part, parts) * (plan.entries / runs);
    entry_end = part_start(runs, part + 1, parts) * (plan.entries / runs);
    return;
  }
  // Hashing spreads popular neighbouring rows over the threads, which ranges would not. Whole
  // pages, where the table has enough, keep each thread's address translations few.
  constexpr int kLineBits = 6, kPageBits = 12, kGranulesEach = 256;
  const auto granule = static_cast<uint64_t>(plan.table_bytes / parts / kGranulesEach);
  granule_bits_ = std::clamp(static_cast<int>(std::bit_width(granule)), kLineBits, kPageBits);
  first_hash_ = part_start(kHashes, part, parts);
  end_hash_ = part_start(kHashes, part + 1, parts);
}

bool ScatterShare::reads_one_plain_index() const {
  return owns_all() && plan.outer.rank == 0 && start == Loop<2>::Offsets{} &&
         has_one_plain_index(plan);
}

template <class Place>
BTEN_INLINE int64_t ScatterShare::keep_owned(int64_t count, int64_t* to, int64_t* from,
                                             const Place& place) const {
  constexpr uint32_t kGoldenRatio = 0x9e3779b1;
  const int granule_bits = granule_bits_;
  const int64_t first = first_hash_, end = end_hash_;
  OffsetPacker destinations(to), sources(from);
  for (int64_t word = 0; word < count; word += kWord) {
    uint64_t owned = 0;
    BTEN_UNROLL
    for (int i = 0; i < kWord; i += kLanes<Places>) {
      const auto granules = reinterpret<Unsigned<Places>>(place(word + i)) >> granule_bits;
      const Places hash =
          reinterpret<Places>(reinterpret<Vec<uint32_t>>(granules) * kGoldenRatio) & (kHashes - 1);
      owned |= lane_bits((hash - end) & ~(hash - first)) << i;
    }
    owned &= low_bits(std::min<int64_t>(kWord, count - word));
    destinations.keep(owned);
    sources.keep(owned);
  }
  return destinations.kept();
}

int64_t ScatterShare::list_owned(int64_t begin, int64_t count, int64_t* to, int64_t* from) const {
  if (!owns_all() && count % kWord == 0 && has_one_plain_index(plan)) {
    // One loop, so that the arithmetic hides behind the reading of the index and the data.
    const Index& index = plan.indices[0];
    const char* values = index.values.data + begin * 8;
    const int64_t bound = index.bound, to_step = index.target.stride[0][0],
                  from_step = plan.data.loop.stride[0][0];
    const char* data = plan.data.data + begin * from_step;
    Places sources = (lane_numbers<Places>() + begin) * from_step;
    return keep_owned(count, to, from, [&](int64_t i) BTEN_LAMBDA {
      prefetch_stream(values + i * 8);
      if (from_step <= 8) __builtin_prefetch(data + i * from_step);
      const auto value = load<Places>(values + i * 8);
      const Places place = (value < 0 ? value + bound : value) * to_step;
      store(to + i, place);
      store(from + i, std::exchange(sources, sources + kLanes<Places> * from_step));
      return place;
    });
  }
  resolve_entries(plan, begin, count, to);
  list_offsets(plan.data.loop, begin, count, from);
  if (owns_all()) return count;
  std::fill(to + count, to + divide_up(count, kWord) * kWord, 0);
  return keep_owned(count, to, from, [to](int64_t i) BTEN_LAMBDA { return load<Places>(to + i); });
}

int scatter_threads(const IndexPlan& plan, const Context& context) {
  const int64_t row_bytes = plan.inner.count() * width_of(plan.dtype);
  int64_t parts = std::numeric_limits<int>::max();
  if (plan.outer.count() == 1 && row_bytes < kCacheLine) {
    // Every thread reads every index, which pays only if the writes miss the cache.
    constexpr int64_t kMostReaders = 8;
    parts = std::max(separate_runs(plan), plan.table_bytes > kCachedTableBytes ? kMostReaders : 1);
  }
  return writers_for(cost_of(plan), parts, context);
}

}  // namespace bten::cpu::BTEN_ISA
