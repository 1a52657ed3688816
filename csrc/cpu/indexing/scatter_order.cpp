#include "cpu/indexing/scatter_order.h"

#include "cpu/indexing/positions.h"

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

}  // namespace

ScatterPartition::ScatterPartition(const IndexPlan& whole, const Loop<2>& row, int part, int parts)
    : ThreadPartition(whole, row) {
  if (divide_slices(part, parts)) return;
  if (const int64_t runs = separate_runs(plan); runs >= parts) {
    take_entries(part, parts, plan.entries / runs);
    return;
  }
  // Hashing spreads popular neighbouring rows over the threads, which ranges would not. Where the
  // table has enough, a thread owns whole pages, so that its address translations are few, and
  // several long rows together, so that the hardware seldom prefetches another's.
  constexpr int64_t kPage = 4096, kRowsTogether = 8, kGranulesEach = 128;
  const int64_t row_bytes = plan.inner.count() * width_of(plan.dtype);
  const int64_t granule = std::clamp<int64_t>(plan.table_bytes / parts / kGranulesEach, kCacheLine,
                                              std::max(kPage, kRowsTogether * row_bytes));
  granule_bits_ = static_cast<int>(std::bit_width(static_cast<uint64_t>(granule))) - 1;
  first_hash_ = part_start(kHashes, part, parts);
  hashes_ = part_start(kHashes, part + 1, parts) - first_hash_;
}

bool ScatterPartition::list(int64_t begin, int64_t count, Block& block) const {
  if (!resolve_entries(plan, begin, count, block.to.at)) return false;
  list_offsets(plan.data.loop, begin, count, block.from.at);
  block.count = count;
  if (!owns_all()) keep_owned(block);
  return true;
}

void ScatterPartition::keep_owned(Block& block) const {
  using Hashes = Vec<uint32_t>;
  constexpr uint32_t kGoldenRatio = 0x9e3779b1;
  const auto first = static_cast<uint32_t>(first_hash_), hashes = static_cast<uint32_t>(hashes_);
  const int granule_bits = granule_bits_;
  const int64_t count = block.count;
  int64_t *to = block.to.at, *from = block.from.at;
  std::fill(to + count, to + divide_up(count, kWord) * kWord, 0);
  Positions<kEntriesPerBlock> owned;
  owned.list(count, [=](int64_t word) BTEN_LAMBDA {
    uint64_t bits = 0;
    BTEN_UNROLL
    for (int i = 0; i < kWord; i += kLanes<Hashes>) {
      const int64_t* at = to + word + i;
      const Hashes places = unzip<0>(load<Hashes>(at), load<Hashes>(at + kLanes<Hashes> / 2));
      bits |= lane_bits((places >> granule_bits) * kGoldenRatio - first < hashes) << i;
    }
    return bits & low_bits(std::min<int64_t>(kWord, count - word));
  });
  const int64_t kept = block.count = owned.count;
  for (int64_t i = 0; i < kept; ++i) {
    to[i] = to[owned.at[i]];
    from[i] = from[owned.at[i]];
  }
}

Safeguard::Safeguard(const IndexPlan& plan, Context& context) : plan_(plan), context_(context) {
  const int64_t index_bytes = plan.entries * 8;
  if (plan.table_is_dense && plan.entries >= kEntriesPerBlock &&
      plan.table_bytes <= std::min(kCachedTableBytes, index_bytes / 2)) {
    copy_ = context.scratch(plan.table_bytes);
    std::memcpy(copy_, plan.table, plan.table_bytes);
  } else {
    check_indices(plan, context);
  }
}

void Safeguard::undo_and_raise() const {
  if (copy_ != nullptr) std::memcpy(plan_.table, copy_, plan_.table_bytes);
  check_indices(plan_, context_);
}

int scatter_threads(const IndexPlan& plan, const Context& context) {
  const int64_t row_bytes = plan.inner.count() * width_of(plan.dtype);
  int64_t parts = std::numeric_limits<int>::max();
  if (plan.outer.count() == 1 && row_bytes < kCacheLine) {
    // Every thread reads every index, which pays only if the writes are slow. For single elements
    // that takes a much larger table.
    constexpr int64_t kMostReaders = 8;
    const bool is_slow =
        plan.table_bytes > (plan.inner.rank == 0 ? quick_table_bytes() : kCachedTableBytes);
    parts = std::max(separate_runs(plan), is_slow ? kMostReaders : 1);
  }
  return writers_for(cost_of(plan), parts, context);
}

}  // namespace bten::cpu::BTEN_ISA
