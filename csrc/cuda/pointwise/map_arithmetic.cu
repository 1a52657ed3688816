// Arithmetic on operands of one dtype, other than float8 and complex32.
#include "cuda/pointwise/map.h"

namespace bten::cuda {
namespace {

template <class Functor>
constexpr bool kRounds =
    std::is_same_v<Functor, functor::DivTrunc> || std::is_same_v<Functor, functor::DivFloor>;

template <class Functor, class T>
bool calculate(const MapPlan& plan, Context& context) {
  constexpr bool kIsRare =
      (kIsNarrow<T> && sizeof(T) == 1) || std::is_same_v<T, Complex<Float16>> ||
      (kRounds<Functor> && (kIsBool<T> || (std::is_unsigned_v<T> && sizeof(T) > 1)));
  if constexpr (kIsRare || !Functor::template kTakes<T>) {
    return false;
  } else if constexpr (std::is_integral_v<T> && std::is_signed_v<T> && !Functor::kSeesSign) {
    return calculate<Functor, std::make_unsigned_t<T>>(plan, context);
  } else {
    constexpr bool kAnyLayout = !kRounds<Functor> && (kIsCommon<T> || sizeof(T) == 8);
    constexpr bool kIsLong =
        kRounds<Functor> || (kIsComplex<T> && std::is_same_v<Functor, functor::Div>);
    return launch_functor<Functor, T, void, kAnyLayout, kIsLong>(plan, context);
  }
}

template <class Functor>
bool calculate(const MapPlan& plan, Context& context) {
  return with_type(plan.dtype, [&]<class T>(T) { return calculate<Functor, T>(plan, context); });
}

}  // namespace

bool map_arithmetic(const MapPlan& plan, Context& context) {
  switch (plan.op) {
#define BTEN_CASE(Name, ...) \
  case MapOp::Name: return calculate<functor::Name>(plan, context);
    BTEN_FOR_EACH_ARITHMETIC_OP(BTEN_CASE)
#undef BTEN_CASE
    default: return false;
  }
}

}  // namespace bten::cuda
