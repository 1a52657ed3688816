// A functor for each row of core/map_ops.h. `apply<T>` maps values of dtype T, and ignores `b` if
// the operation has one input.
#pragma once

#include "core/arithmetic.h"
#include "core/map_ops.h"

namespace bten {

template <class V>
struct Constants {
  V first, second;
};

// The dtypes that an operation takes.
struct OnEveryDtype {
  template <class T>
  static constexpr bool kTakes = true;
  // Whether signed integers need kernels apart from the unsigned ones; wrapping arithmetic does
  // not.
  static constexpr bool kSeesSign = false;
};
struct OnNumbers : OnEveryDtype {
  template <class T>
  static constexpr bool kTakes = !kIsBool<T>;
};
struct OnOrdered : OnEveryDtype {
  template <class T>
  static constexpr bool kTakes = !kIsComplex<T>;
  static constexpr bool kSeesSign = true;
};
struct OnInexact : OnEveryDtype {
  template <class T>
  static constexpr bool kTakes = kIsFloat<Real<T>>;
};
struct OnComplex : OnEveryDtype {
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

namespace functor {

#define BTEN_FUNCTOR(Name, inputs, Domain, expression)                   \
  struct Name : Domain {                                                 \
    static constexpr MapOp kOp = MapOp::Name;                            \
    static constexpr int kInputs = inputs;                               \
    template <class T, class Math, class V>                              \
    static BTEN_INLINE V apply(V a, [[maybe_unused]] V b,                \
                               [[maybe_unused]] const Constants<V>& k) { \
      return in_range_of<T, V>(expression);                              \
    }                                                                    \
  };
BTEN_FOR_EACH_FUNCTOR(BTEN_FUNCTOR)
#undef BTEN_FUNCTOR

}  // namespace functor

}  // namespace bten
