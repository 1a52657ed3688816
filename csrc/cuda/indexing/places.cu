#include "cuda/indexing/places.h"

namespace bten::cuda {
namespace {

// Writes each entry's offset in the table to its place in the data.
struct WriteOffsets {
  Places places;
  char* offsets;

  BTEN_DEVICE void operator()() const {
    places.for_each([&](auto batch, const auto& at) {
      batch.for_each([&](int step) { store(offsets + at[step].data, at[step].table); });
    });
  }
};

// One index that does the work of several.
Index summed(std::span<const Index> indices, int64_t entries, Context& context) {
  constexpr int kWidth = sizeof(int64_t);
  Index sum{{context.scratch(entries * kWidth), {}}, kWidth, INT64_MAX, {}, -1};
  sum.values.loop.add_outer(entries, {kWidth});
  sum.target.add_outer(sum.bound, {1});
  PlaceLoop loop;
  loop.add_outer(entries, {kWidth, 0, 1});
  launch(grid_for(entries, Places::kTile),
         WriteOffsets{Places(loop, indices, entries, context), sum.values.data});
  return sum;
}

}  // namespace

Places::Places(const PlaceLoop& loop, std::span<const Index> indices, int64_t entries,
               Context& context)
    : calculator_(loop, context), count_(loop.count()) {
  const size_t kept = indices.size() <= kMaxIndices ? indices.size() : kMaxIndices - 1;
  for (const Index& index : indices.first(kept)) add(index, context);
  if (kept < indices.size()) add(summed(indices.subspan(kept), entries, context), context);
}

void Places::add(const Index& index, Context& context) {
  readers_[index_count_] = IndexReader::of(index, context);
  targets_[index_count_++] = OffsetCalculator<1>(index.target, context);
}

PlaceLoop place_loop(const IndexPlan& plan) {
  const auto of_slice = [](const auto& strides) {
    return PlaceLoop::Offsets{strides[1], strides[0], 0};
  };
  PlaceLoop loop;
  add_dimensions(loop, plan.inner, of_slice);
  const Loop<1>& data = plan.data.loop;
  int64_t entries = 1;
  for (int d = 0; d < data.rank; ++d) {
    loop.add_outer(data.size[d], {data.stride[d][0], 0, entries});
    entries *= data.size[d];
  }
  loop.add_outer(plan.entries / entries, {0, 0, entries});
  add_dimensions(loop, plan.outer, of_slice);
  return loop;
}

int widen_to_words(IndexPlan& plan) {
  const int width = width_of(plan.dtype);
  uint64_t bits = address_bits(plan.table) | stride_bits(plan.outer, 0) |
                  stride_bits(plan.outer, 1) | stride_bits(plan.data.loop, 0);
  for (const Index& index : plan.indices) bits |= stride_bits(index.target, 0);
  Loop<2> row = plan.inner;
  if (plan.on_host) {
    row.stride[0][1] = width;  // WordSource repeats the element to any width
  } else {
    bits |= address_bits(plan.data.data);
  }
  const int word = widest_word(row, width, bits);
  plan.inner = in_steps_of(word / width, plan.inner);
  return word;
}

}  // namespace bten::cuda
