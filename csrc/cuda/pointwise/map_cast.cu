// Casts between the common dtypes, and predicates.
#include "core/predicates.h"
#include "cuda/entries.h"
#include "cuda/pointwise/map.h"

namespace bten::cuda {
namespace {

template <class To, class From>
struct Cast {
  static constexpr MapTraits kTraits{.any_layout = kIsCommon<To> && kIsCommon<From>};

  BTEN_DEVICE To operator()(From stored) const {
    return stored_as<To>(cast_value<To>(value_of(stored)));
  }
};

template <class... Types>
struct TypeList {};

template <class... To, class... From>
bool cast_among(TypeList<To...>, TypeList<From...>, const MapPlan& plan, Context& context) {
  bool done = false;
  with_type_among<To...>(plan.out_dtype, [&]<class T>(T) {
    with_type_among<From...>(plan.dtype, [&]<class F>(F) {
      if constexpr (!std::is_same_v<T, F>) done = launch_map<T, F>(Cast<T, F>{}, plan, context);
    });
  });
  return done;
}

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

bool map_cast(const MapPlan& plan, Context& context) {
  constexpr TypeList<Bool, uint8_t, int32_t, int64_t, Float16, BFloat16, float, double> kCommon;
  constexpr TypeList<Float16, BFloat16, float> kActivations;
  constexpr TypeList<int8_t, Float8E4M3FN, Float8E5M2> kQuantized;
  return cast_among(kCommon, kCommon, plan, context) ||
         cast_among(kQuantized, kActivations, plan, context) ||
         cast_among(kActivations, kQuantized, plan, context);
}

bool map_predicate(const MapPlan& plan, Context& context) {
  switch (plan.op) {
    case MapOp::IsNan: return classify<Class::Nan>(plan, context);
    case MapOp::IsInf: return classify<Class::Infinite>(plan, context);
    case MapOp::IsFinite: return classify<Class::Finite>(plan, context);
    default: return false;
  }
}

}  // namespace bten::cuda
