// The entries of a scatter, sorted by destination: duplicates form runs, each in index order.
#pragma once

#include "cuda/indexing/places.h"
#include "cuda/sort/grouping.h"

namespace bten::cuda {

// The keys are offsets in the table, in granules.
struct SortedEntries : KeyedEntries {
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
