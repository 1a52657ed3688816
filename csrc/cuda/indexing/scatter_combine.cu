// The scatters that multiply or keep extremes, by sorting the entries.
#include "cuda/indexing/scatter_methods.h"
#include "cuda/indexing/sorted_runs.h"

namespace bten::cuda {

void multiply_sorted(const IndexPlan& plan, Context& context) {
  with_type(plan.dtype, [&]<class Stored>(Stored) {
    using T = KernelType<functor::Mul, Stored>;
    combine_sorted<T, 1>(plan, CombineBy<functor::Mul, T>{}, context);
  });
}

void keep_extremes_sorted(const IndexPlan& plan, Context& context) {
  with_ranked_bits(plan.dtype, [&]<class Bits>(Bits) {
    combine_sorted_packs<Bits>(plan, KeepExtreme<Bits>{{plan.dtype, plan.combine}}, context);
  });
}

}  // namespace bten::cuda
