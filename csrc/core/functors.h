// The elementwise operations, once for every device.
//
// A functor names its number of inputs and the dtypes it takes, and `apply<T>` maps values of dtype
// T (core/values.h). `k` holds the plan's constants. `Math` is the back end's exp, log, log1p, tan
// and their fast_ forms, for real and complex values.
#pragma once

#include "core/arithmetic.h"
#include "core/plans.h"

namespace bten {

template <class V>
struct Constants {
  V first, second;
};

struct OnEveryDtype {
  template <class T>
  static constexpr bool kTakes = true;
};
struct OnNumbers {
  template <class T>
  static constexpr bool kTakes = !kIsBool<T>;
};
struct OnReals {
  template <class T>
  static constexpr bool kTakes = !kIsComplex<T>;
};
struct OnInexact {
  template <class T>
  static constexpr bool kTakes = kIsFloat<Real<T>>;
};
struct OnComplex {
  template <class T>
  static constexpr bool kTakes = kIsComplex<T>;
};

// Arithmetic on bools is integer arithmetic, brought back to 0 or 1.
template <class T, class V>
BTEN_INLINE V in_range_of(V x) {
  if constexpr (kIsBool<T>) {
    return x != 0 ? splat<V>(1) : V{};
  } else {
    return x;
  }
}

#define BTEN_UNARY(Name, Domain, expression)                                  \
  struct Name : Domain {                                                      \
    static constexpr int kInputs = 1;                                         \
    template <class T, class Math, class V>                                   \
    static BTEN_INLINE V apply(V a, [[maybe_unused]] const Constants<V>& k) { \
      return in_range_of<T, V>(expression);                                   \
    }                                                                         \
  }

#define BTEN_BINARY(Name, Domain, expression)                                      \
  struct Name : Domain {                                                           \
    static constexpr int kInputs = 2;                                              \
    template <class T, class Math, class V>                                        \
    static BTEN_INLINE V apply(V a, V b, [[maybe_unused]] const Constants<V>& k) { \
      return in_range_of<T, V>(expression);                                        \
    }                                                                              \
  }

namespace functor {

BTEN_UNARY(Exp, OnInexact, Math::exp(a));
BTEN_UNARY(Log, OnInexact, Math::log(a));
BTEN_UNARY(Log1p, OnInexact, Math::log1p(a));
BTEN_UNARY(Tan, OnInexact, Math::tan(a));
BTEN_UNARY(FastExp, OnInexact, Math::fast_exp(a));
BTEN_UNARY(FastLog, OnInexact, Math::fast_log(a));
BTEN_UNARY(FastLog1p, OnInexact, Math::fast_log1p(a));
BTEN_UNARY(FastTan, OnInexact, Math::fast_tan(a));
BTEN_UNARY(Conj, OnComplex, (V{a.re, -a.im}));
BTEN_UNARY(ScaleThenShift, OnEveryDtype, plus(times(k.first, a), k.second));
BTEN_UNARY(ShiftThenScale, OnEveryDtype, times(k.first, plus(a, k.second)));
BTEN_BINARY(Add, OnEveryDtype, plus(a, b));
BTEN_BINARY(Sub, OnNumbers, minus(a, b));
BTEN_BINARY(AddScaled, OnEveryDtype, plus_scaled(a, b, k.first));
BTEN_BINARY(Mul, OnEveryDtype, times(a, b));
BTEN_BINARY(Div, OnInexact, divided(a, b));
BTEN_BINARY(DivTrunc, OnReals, divided_toward_zero(a, b));
BTEN_BINARY(DivFloor, OnReals, divided_downward(a, b));

}  // namespace functor

#undef BTEN_UNARY
#undef BTEN_BINARY

// Each name is both a MapOp and a functor. Casts and predicates change the dtype, so they are not
// here: see core/values.h and core/predicates.h.
#define BTEN_FOR_EACH_MATH_OP(X) X(Exp) X(Log) X(Log1p) X(Tan)
#define BTEN_FOR_EACH_FAST_MATH_OP(X) X(FastExp) X(FastLog) X(FastLog1p) X(FastTan)
#define BTEN_FOR_EACH_ARITHMETIC_OP(X) \
  X(Conj)                              \
  X(ScaleThenShift)                    \
  X(ShiftThenScale) X(Add) X(Sub) X(AddScaled) X(Mul) X(Div) X(DivTrunc) X(DivFloor)

}  // namespace bten
