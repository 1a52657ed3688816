// The CPU's `Math` for core/functors.h, on full registers of real or complex floats and doubles.
//
// Real results are within 1 ULP, with or without fused multiply-add. No lane affects another.
#pragma once

#include "cpu/vec/math_complex.h"

namespace bten::cpu::BTEN_ISA {

#define BTEN_MATH_FUNCTION(name)                 \
  template <class V>                             \
  static BTEN_INLINE V name(V x) {               \
    if constexpr (kIsComplex<V>) {               \
      return math::call<math::name>(x.re, x.im); \
    } else {                                     \
      return math::name(x);                      \
    }                                            \
  }

struct Math {
  BTEN_MATH_FUNCTION(exp)
  BTEN_MATH_FUNCTION(log)
  BTEN_MATH_FUNCTION(log1p)
  BTEN_MATH_FUNCTION(tan)
};

#undef BTEN_MATH_FUNCTION

}  // namespace bten::cpu::BTEN_ISA
