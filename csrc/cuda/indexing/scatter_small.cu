// A scatter-add of few entries, in one launch and with no scratch. Every block reads the whole
// index, and keeps the entries whose destination hashes to it.
#include "cuda/indexing/gathered_entries.h"
#include "cuda/indexing/scatter_methods.h"

namespace bten::cuda {
namespace {

template <class Sum>
struct AddSmall {
  static constexpr int kMinBlocks = 3;
  Places places;
  Divisor<uint64_t> granule;
  Rows rows;
  int chunk;

  BTEN_DEVICE void operator()() const {
    BTEN_SHARED GatheredEntries gathered;
    gathered.clear();
    for_each_batch<Places::kUnroll>(places.count(), 0, 1, [&](auto batch) {
      const auto entries = batch.positions();
      const auto at = places.at(entries);
      batch.for_each([&](int step) {
        const auto key = static_cast<uint32_t>(granule.quotient(at[step].table));
        if (hash_among(key, static_cast<uint32_t>(grid_size().x)) == block_index().x) {
          gathered.append(key, static_cast<uint32_t>(entries[step]));
        }
      });
    });
    gathered.add_runs<Sum>(
        rows, gathered.count(), chunk,
        [&](uint32_t key, Column column) { return Sum::at(rows.destination(key, column)); },
        [&](uint32_t key, Column column, Sum total) {
          store(rows.destination(key, column), total.rounded());
        });
  }
};

// Among how many blocks to share the destinations. The order of a long run follows from this, so
// it counts bytes, not the packs that alignment allows.
int64_t shares_for(const IndexPlan& plan, int64_t entries) {
  constexpr int64_t kFewestEntries = 32, kSpanBytes = Rows::kUsualSpan * kWidestAccess;
  const int64_t spans =
      plan.outer.count() * divide_up(plan.inner.count() * width_of(plan.dtype), kSpanBytes);
  const int64_t one_wave = divide_up(tuning().resident_blocks, 4);
  return std::min(divide_up(one_wave, spans), divide_up(entries, kFewestEntries));
}

}  // namespace

void add_small(const IndexPlan& plan, Context& context) {
  with_rows_in_packs(plan, context, [&]<class Sum>(Sum, const KeyedScatter& scatter) {
    const Places places(scatter.entries, plan.indices, plan.entries, context);
    const Rows rows(plan, scatter, context);
    launch(rows.grid(shares_for(plan, places.count())),
           AddSmall<Sum>{places, Divisor<uint64_t>::of(scatter.keys.granule()), rows,
                         1 << tuning().chunk_bits});
  });
}

}  // namespace bten::cuda
