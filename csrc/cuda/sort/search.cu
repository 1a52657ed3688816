// A thread for each query.
#include "cuda/bisection.h"
#include "cuda/entries.h"
#include "cuda/segment/arrays.h"
#include "cuda/sort/element_keys.h"

namespace bten::cuda {
namespace {

struct Bisect {
  SearchPlan plan;
  ElementKeys keys;

  BTEN_DEVICE void operator()() const {
    for_each_position(plan.sequences * plan.queries_each, [&](int64_t q) {
      const char* sequence = plan.sorted + q / plan.queries_each * plan.length * keys.width();
      const uint64_t query = keys.at(plan.queries + q * keys.width());
      set_index({plan.out, plan.out_width}, q, first_where(int64_t{0}, plan.length, [&](int64_t i) {
                  const uint64_t key = keys.at(sequence + i * keys.width());
                  return plan.right ? key > query : key >= query;
                }));
    });
  }
};

}  // namespace

void search(const SearchPlan& plan, Context&) {
  launch(grid_for(plan.sequences * plan.queries_each), Bisect{plan, ElementKeys(plan.dtype)});
}

}  // namespace bten::cuda
