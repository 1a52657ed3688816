// exp, log, log1p and tan of float16, bfloat16, float32 and float64.
#include "cuda/pointwise/map.h"
#include "cuda/pointwise/math.h"

namespace bten::cuda {
namespace {

// `Accurate` is what `Functor` means for float64.
template <class Functor, class Accurate>
bool evaluate(const MapPlan& plan, Context& context) {
  if (plan.dtype == Dtype::Float64) {
    return launch_functor<Accurate, double, Math, false, true>(plan, context);
  }
  constexpr bool kIsLong = std::is_same_v<Functor, functor::Tan>;
  bool done = false;
  with_type_among<Float16, BFloat16, float>(plan.dtype, [&]<class T>(T) {
    done = launch_functor<Functor, T, Math, true, kIsLong>(plan, context);
  });
  return done;
}

}  // namespace

bool map_math(const MapPlan& plan, Context& context) {
  switch (plan.op) {
#define BTEN_CASE(Name, ...)                                                      \
  case MapOp::Name: return evaluate<functor::Name, functor::Name>(plan, context); \
  case MapOp::Fast##Name: return evaluate<functor::Fast##Name, functor::Name>(plan, context);
    BTEN_FOR_EACH_MATH_OP(BTEN_CASE)
#undef BTEN_CASE
    default: return false;
  }
}

}  // namespace bten::cuda
