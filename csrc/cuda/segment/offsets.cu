// Checks indices and offsets, and turns offsets into an index.
#include "cuda/entries.h"
#include "cuda/segment/arrays.h"

namespace bten::cuda {
namespace {

struct CheckIndices {
  IndexCheckPlan plan;

  BTEN_DEVICE void operator()() const {
    for_each_position(plan.count, [&](int64_t i) {
      const int64_t value = index_at(plan.values, i);
      if (value < plan.lowest || value >= plan.bound) {
        fail({Fault::IndexOutOfRange, value, plan.bound, 0, i});
      }
      const int64_t before = plan.rising && i > 0 ? index_at(plan.values, i - 1) : value;
      if (value < before) fail({Fault::IndexFalls, value, before, 0, i});
    });
  }
};

struct FindSegments {
  SegmentIdsPlan plan;

  BTEN_DEVICE void operator()() const {
    for_each_position(plan.count, [&](int64_t i) {
      const bool is_before_all = i < index_at(plan.offsets, 0);
      set_index(plan.ids, i,
                is_before_all ? plan.segments : segment_reaching(plan.offsets, plan.segments, i));
    });
  }
};

}  // namespace

void check_indices(const IndexCheckPlan& plan, Context&) {
  launch(grid_for(plan.count), CheckIndices{plan});
}

void segment_ids(const SegmentIdsPlan& plan, Context&) {
  launch(grid_for(plan.count), FindSegments{plan});
}

}  // namespace bten::cuda
