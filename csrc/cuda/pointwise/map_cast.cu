// Casts between the common dtypes.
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

}  // namespace

bool map_cast(const MapPlan& plan, Context& context) {
  constexpr TypeList<Bool, uint8_t, int32_t, int64_t, Float16, BFloat16, float, double> kCommon;
  constexpr TypeList<Float16, BFloat16, float> kActivations;
  constexpr TypeList<int8_t, Float8E4M3FN, Float8E5M2> kQuantized;
  return cast_among(kCommon, kCommon, plan, context) ||
         cast_among(kQuantized, kActivations, plan, context) ||
         cast_among(kActivations, kQuantized, plan, context);
}

}  // namespace bten::cuda
