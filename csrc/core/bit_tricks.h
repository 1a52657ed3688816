// Operations on floats that are given as the signed integers with their bits. Scalars or vectors.
#pragma once

#include "core/narrow_float.h"

namespace bten {

// float8_e8m0fnu is the exponent field of a float32, alone. It has no sign and no zero: its lowest
// code is 2**-127 and its highest is NaN.
inline constexpr int32_t kHalfAnExponent = 1 << 22;  // as a float32, it is 2**-127

// Rounds ties up, as torch does. Its older releases round up all that exceeds the lowest code.
template <class I>
BTEN_INLINE I e8m0_of_float32(I bits) {
  constexpr int32_t kInfinity = kFloatInfinity;
  const I size = bits & 0x7fffffff;
  const I code = ((size < kInfinity ? size : splat<I>(kInfinity)) + kHalfAnExponent) >> 23;
  constexpr int32_t kFirstRoundedUp =
      kHalfAnExponent + (BTEN_E8M0_ROUNDS_SUBNORMALS ? kHalfAnExponent / 2 : 1);
  return size < kFirstRoundedUp ? I{} : code;
}

template <class I>
BTEN_INLINE I float32_of_e8m0(I bits) {
  const I code = bits & 255;
  return code << 23 | (((code == 0) | (code == 255)) ? splat<I>(kHalfAnExponent) : I{});
}

}  // namespace bten
