// Where each element of an IndexPlan lies in the table and in the data.
#pragma once

#include "cuda/grid.h"
#include "cuda/offset_calculator.h"
#include "cuda/pack.h"

namespace bten::cuda {

// One index tensor.
struct IndexReader {
  const char* values;  // null if they are the numbers of the entries
  OffsetCalculator<1> entries;
  int width;
  int dimension;
  int64_t bound;
  int64_t lowest;

  static IndexReader of(const Index& index, Context& context) {
    return {index.values.data, OffsetCalculator<1>(index.values.loop, context),
            index.width,       index.dimension,
            index.bound,       index.lowest};
  }

  template <int Count>
  BTEN_DEVICE Several<int64_t, Count> read(Several<int64_t, Count> entry_numbers) const {
    if (!values) return entry_numbers;
    const auto at = entries.at(entry_numbers);
    const auto as = [&]<class I>(I) {
      return each<Count>([&](int i) -> int64_t { return load<I>(values + at[i][0]); });
    };
    const auto raw = width == sizeof(int64_t) ? as(int64_t{}) : as(int32_t{});
    return each<Count>([&](int i) { return checked(raw[i]); });
  }

  // Returns only with a value in [0, bound).
  BTEN_DEVICE int64_t checked(int64_t value) const {
    if (value < lowest || value >= bound) fail({Fault::IndexOutOfRange, value, bound, dimension});
    return value < 0 ? value + bound : value;
  }
};

struct Place {
  int64_t table;
  int64_t data;
};

// The operands of the loop that Places walks.
using PlaceLoop = Loop<3>;  // data, table, entry

class Places {
 public:
  static constexpr int kUnroll = 4;
  static constexpr int kTile = kUnroll * kBlockSize;

  // `loop` visits `entries` different entries. This may launch kernels.
  Places(const PlaceLoop& loop, std::span<const Index> indices, int64_t entries, Context& context);

  BTEN_INLINE int64_t count() const { return count_; }

  BTEN_DEVICE Several<Place, kUnroll> at(Several<int64_t, kUnroll> positions) const {
    const auto at = calculator_.at(positions);
    auto places = each<kUnroll>([&](int step) { return Place{at[step][1], at[step][0]}; });
    const auto entries = each<kUnroll>([&](int step) { return at[step][2]; });
#pragma unroll 1
    for (int i = 0; i < index_count_; ++i) {
      const auto targets = targets_[i].at(readers_[i].read(entries));
      unrolled<kUnroll>([&](int step) { places[step].table += targets[step][0]; });
    }
    return places;
  }

  // Calls `body(batch, places)` for this thread's share.
  template <class Body>
  BTEN_DEVICE void for_each(const Body& body) const {
    for_each_batch<kUnroll>(count_,
                            [&](Batch<kUnroll> batch) { body(batch, at(batch.positions())); });
  }

 private:
  // Further indices are first summed into one index of byte offsets.
  static constexpr int kMaxIndices = 4;

  void add(const Index& index, Context& context);

  OffsetCalculator<3> calculator_;
  int64_t count_;
  int index_count_ = 0;
  IndexReader readers_[kMaxIndices] = {};
  OffsetCalculator<1> targets_[kMaxIndices];
};

// The loop over a plan's entries, wrapped in and around its slices.
PlaceLoop place_loop(const IndexPlan& plan);

// `plan` on the widest words that move it; `dtype` no longer gives their width, which is returned.
int widen_to_words(IndexPlan& plan);

// Words in device memory, or one host element over and over.
struct WordSource {
  const char* data;  // null for `constant`
  Element constant;

  static WordSource of(const IndexPlan& plan) {
    if (!plan.on_host) return {plan.data.data, {}};
    return {nullptr, repeated(plan.data.data, width_of(plan.dtype))};
  }

  template <class T>
  BTEN_DEVICE T at(int64_t offset) const {
    return data ? load<T>(data + offset) : constant.as<T>();
  }
};

}  // namespace bten::cuda
