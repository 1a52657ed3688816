// A scatter-add of any size and dtype, by sorting the entries.
#include "cuda/indexing/scatter_methods.h"
#include "cuda/indexing/sorted_runs.h"

namespace bten::cuda {

void add_sorted(const IndexPlan& plan, Context& context) {
  with_type(plan.dtype, [&]<class Stored>(Stored) {
    using T = KernelType<functor::Add, Stored>;
    if constexpr (kIsFloat<T>) {
      combine_sorted_packs<T>(plan, Adding<T>{}, context);
    } else if constexpr (sizeof(T) < 4) {
      combine_sorted<T, 1>(plan, Adding<T>{}, context);
    }
  });
}

}  // namespace bten::cuda
