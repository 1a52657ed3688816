// What the transcendental functions are built from.
#pragma once

#include "cpu/vec/math_constants.h"
#include "cpu/vec/simd.h"

namespace bten::cpu::BTEN_ISA::math {

using namespace constants;

using Floats = Vec<float>;
using Doubles = Vec<double>;

template <class V>
using Limits = std::numeric_limits<Lane<V>>;

template <class V>
inline constexpr int kMantissaBits = Limits<V>::digits - 1;

// Adding this rounds a small number to an integer, and leaves that in the low bits.
template <class V>
inline constexpr Lane<V> kRounder = uint64_t{3} << (kMantissaBits<V> - 1);

// The one of two constants that suits the lanes of `V`.
template <class V, class ForFloat, class ForDouble>
BTEN_INLINE constexpr const auto& by_width(const ForFloat& for_float, const ForDouble& for_double) {
  if constexpr (sizeof(Lane<V>) == sizeof(float)) {
    return for_float;
  } else {
    return for_double;
  }
}

template <class V>
BTEN_INLINE Unsigned<V> bits_of(V x) {
  return reinterpret<Unsigned<V>>(x);
}

// multiply_add, where `b` and `c` may be constants.
template <class V, class B, class C>
BTEN_INLINE V mad(V a, B b, C c) {
  return multiply_add<V>(a, b - V{}, c - V{});
}

template <int First = 0, class V, int Count>
BTEN_INLINE V polynomial(V x, const Lane<V> (&coefficients)[Count]) {
  if constexpr (First + 1 == Count) {
    return splat<V>(coefficients[First]);
  } else {
    return mad(polynomial<First + 1>(x, coefficients), x, coefficients[First]);
  }
}

// An integer, both as a float and in the low bits of `bits`.
template <class V>
struct Integer {
  V value;
  Unsigned<V> bits;
};

template <class V>
BTEN_INLINE Integer<V> nearest_integer(V x, Lane<V> factor) {
  const V shifted = mad(x, factor, kRounder<V>);
  return {shifted - kRounder<V>, bits_of(shifted)};
}

// A number to twice the precision: the sum of a double and a much smaller one.
struct Extended {
  Doubles high, low;
};

// Exact if `large` is the larger, or a multiple of the last place of `small`.
BTEN_INLINE Extended ordered_sum(Doubles large, Doubles small) {
  const Doubles high = large + small;
  return {high, (large - high) + small};
}

BTEN_INLINE Extended exact_sum(Doubles a, Doubles b) {
  const Doubles high = a + b;
  const Doubles from_b = high - a;
  return {high, (a - (high - from_b)) + (b - from_b)};
}

// Two parts of 26 bits, whose products need no rounding.
BTEN_INLINE Extended short_parts(Doubles x) {
  const Doubles spread = x * (0x1p27 + 1);
  const Doubles high = spread - (spread - x);
  return {high, x - high};
}

BTEN_INLINE Extended exact_product(Doubles a, Doubles b) {
  const Doubles high = a * b;
  if constexpr (kHasFma) {
    return {high, mad(a, b, -high)};
  } else {
    const Extended x = short_parts(a), y = short_parts(b);
    return {high, x.high * y.high - high + x.high * y.low + x.low * y.high + x.low * y.low};
  }
}

// x - a * b with one rounding, for a product that is close to `x`.
BTEN_INLINE Doubles residual(Doubles x, Doubles a, Doubles b) {
  if constexpr (kHasFma) {
    return mad(-a, b, x);
  } else {
    const Extended product = exact_product(a, b);
    return (x - product.high) - product.low;
  }
}

// The first (0) or second (1) half of `x`.
template <int Half>
BTEN_INLINE Doubles widen(Floats x) {
  using Part = Like<float, Doubles>;
  return convert<double>(resize_bytes<Part>(shuffle<Every<Half * kLanes<Doubles>, 1>>(x, x)));
}

BTEN_INLINE Floats narrow(Doubles first, Doubles second) {
  const auto low = convert<float>(first), high = convert<float>(second);
#if BTEN_AVX512
  return _mm512_insertf32x8(_mm512_castps256_ps512(low), high, 1);
#elif BTEN_AVX2
  return _mm256_set_m128(high, low);
#else
  return Floats{low[0], low[1], high[0], high[1]};
#endif
}

// Replaces the lanes of `result` that `lanes` names with scalar(that lane of `x`).
template <class V, class Scalar>
[[gnu::noinline, gnu::cold]] V redo_lanes(V result, V x, uint64_t lanes, Scalar scalar) {
  for (; lanes != 0; lanes &= lanes - 1) {
    const int i = std::countr_zero(lanes);
    if constexpr (kIsComplex<V>) {
      const std::complex<double> z = scalar(std::complex<double>(x.re[i], x.im[i]));
      result.re[i] = z.real();
      result.im[i] = z.imag();
    } else {
      result[i] = scalar(x[i]);
    }
  }
  return result;
}

// `result`, except that the rare lanes go through a scalar function of the C library.
template <class V, class Condition, class Scalar>
BTEN_INLINE V except_where(Condition rare, V result, V x, Scalar scalar) {
  const uint64_t lanes = lane_bits(rare);
  if (lanes != 0) [[unlikely]] {
    return redo_lanes(result, x, lanes, scalar);
  }
  return result;
}

}  // namespace bten::cpu::BTEN_ISA::math
