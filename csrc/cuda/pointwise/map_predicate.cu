// isnan, isinf and isfinite.
#include "core/predicates.h"
#include "cuda/entries.h"
#include "cuda/pointwise/map.h"

namespace bten::cuda {
namespace {

template <Class Kind, class T>
struct Classify {
  static constexpr MapTraits kTraits{.any_layout = kIsCommon<T>};

  BTEN_DEVICE Bool operator()(T stored) const { return {is_of_class<Kind>(stored)}; }
};

template <Class Kind>
bool classify(const MapPlan& plan, Context& context) {
  return with_type(plan.dtype, [&]<class T>(T) {
    if constexpr (kIsFloat<Real<T>>) {
      return launch_map<Bool, T>(Classify<Kind, T>{}, plan, context);
    } else {
      const char answer = Kind == Class::Finite;
      copy({plan.out, &answer, true, 1, first_operands<2>(first_operands<1>(plan.loop))}, context);
      return true;
    }
  });
}

}  // namespace

bool map_predicate(const MapPlan& plan, Context& context) {
  switch (plan.op) {
    case MapOp::IsNan: return classify<Class::Nan>(plan, context);
    case MapOp::IsInf: return classify<Class::Infinite>(plan, context);
    case MapOp::IsFinite: return classify<Class::Finite>(plan, context);
    default: return false;
  }
}

}  // namespace bten::cuda
