// The elementwise operations, once for every device. Each row becomes a MapOp, a functor
// (core/functors.h), and kernels for the CPU and CUDA.
//
// A row is X(name, inputs, the dtypes it takes, expression). The expression maps the values `a` and
// `b`, of type `V` (core/values.h). `k` holds the plan's constants, and `Math` is the back end's.
#pragma once

#include <cstdint>

// clang-format off
#define BTEN_FOR_EACH_ARITHMETIC_OP(X)                                  \
  X(Conj, 1, OnComplex, (V{a.re, -a.im}))                               \
  X(ScaleThenShift, 1, OnEveryDtype, plus(times(k.first, a), k.second)) \
  X(ShiftThenScale, 1, OnEveryDtype, times(k.first, plus(a, k.second))) \
  X(Add, 2, OnEveryDtype, plus(a, b))                                   \
  X(Sub, 2, OnNumbers, minus(a, b))                                     \
  X(AddScaled, 2, OnEveryDtype, plus_scaled(a, b, k.first))             \
  X(Mul, 2, OnEveryDtype, times(a, b))                                  \
  X(Div, 2, OnInexact, divided(a, b))                                   \
  X(DivTrunc, 2, OnOrdered, divided_toward_zero(a, b))                  \
  X(DivFloor, 2, OnOrdered, divided_downward(a, b))

#define BTEN_FOR_EACH_MATH_OP(X)         \
  X(Exp, 1, OnInexact, Math::exp(a))     \
  X(Log, 1, OnInexact, Math::log(a))     \
  X(Log1p, 1, OnInexact, Math::log1p(a)) \
  X(Tan, 1, OnInexact, Math::tan(a))

#define BTEN_FOR_EACH_FAST_MATH_OP(X)             \
  X(FastExp, 1, OnInexact, Math::fast_exp(a))     \
  X(FastLog, 1, OnInexact, Math::fast_log(a))     \
  X(FastLog1p, 1, OnInexact, Math::fast_log1p(a)) \
  X(FastTan, 1, OnInexact, Math::fast_tan(a))

#define BTEN_FOR_EACH_FUNCTOR(X) \
  BTEN_FOR_EACH_ARITHMETIC_OP(X) BTEN_FOR_EACH_MATH_OP(X) BTEN_FOR_EACH_FAST_MATH_OP(X)
// clang-format on

namespace bten {

// The first four change the dtype, so they are no functors: see core/values.h and
// core/predicates.h.
enum class MapOp : uint8_t {
  Cast,
  IsNan,
  IsInf,
  IsFinite,
#define BTEN_ENUMERATOR(Name, ...) Name,
  BTEN_FOR_EACH_FUNCTOR(BTEN_ENUMERATOR)
#undef BTEN_ENUMERATOR
};

}  // namespace bten
