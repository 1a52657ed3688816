// The entries of a scatter, sorted by destination: duplicates form runs, each in index order.
#pragma once

#include "cuda/indexing/places.h"

namespace bten::cuda {

// Unsigned integers of 32 bits, or of 64 where those are too few.
struct Numbers {
  char* data;
  bool wide;

  BTEN_DEVICE int64_t get(int64_t i) const {
    return wide ? load<int64_t>(data + i * 8) : load<uint32_t>(data + i * 4);
  }
  BTEN_DEVICE void set(int64_t i, int64_t value) const {
    wide ? store(data + i * 8, value) : store(data + i * 4, static_cast<uint32_t>(value));
  }
};

struct SortedEntries {
  int64_t count;
  Numbers keys;  // offsets in the table, in granules
  Numbers entries;
  int64_t granule;
  OffsetCalculator<1> data_calculator;

  template <int Count>
  BTEN_DEVICE Several<Offsets<1>, Count> data_offsets(Several<int64_t, Count> positions) const {
    return data_calculator.at(each<Count>([&](int i) { return entries.get(positions[i]); }));
  }
};

struct SortedScatter {
  SortedEntries sorted;
  Loop<2> inner, outer;  // as in KeyedScatter

  // The loop over `inner`, `rows` and `outer`: table, data, row, number within the slice.
  Loop<4> over(int64_t rows) const;
};

// Checks the indices too.
SortedScatter sort_entries(const IndexPlan& plan, Context& context);

}  // namespace bten::cuda
