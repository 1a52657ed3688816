// Real exp, log and log1p, for floats and doubles.
#pragma once

#include "cpu/vec/math_tools.h"

namespace bten::cpu::BTEN_ISA::math {

template <class V>
inline constexpr int kExponentBias = Limits<V>::max_exponent - 1;

// 2^k for a normal result; `k` is in the low bits of `bits`.
template <class V>
BTEN_INLINE V power_of_two(Unsigned<V> bits) {
  return reinterpret<V>((bits << kMantissaBits<V>)+bits_of(splat<V>(1)));
}

// x * 2^k, where 2^k itself may be out of range.
template <class V>
BTEN_INLINE V times_power_of_two(V x, Integer<V> k) {
#if BTEN_AVX512
  if constexpr (std::is_same_v<V, Floats>) {
    return _mm512_scalef_ps(x, k.value);
  } else {
    return _mm512_scalef_pd(x, k.value);
  }
#else
  const Unsigned<V> half = k.bits >> 1;
  return x * power_of_two<V>(half) * power_of_two<V>(k.bits - half);
#endif
}

// NaN passes through. GCC would turn the selections into comparisons and blends.
template <class V>
BTEN_INLINE V clamp(V x, V lowest, V highest) {
#ifdef BTEN_WIDEST
  if constexpr (std::is_same_v<V, Floats>) {
    return BTEN_WIDEST(min_ps)(highest, BTEN_WIDEST(max_ps)(lowest, x));
  } else {
    return BTEN_WIDEST(min_pd)(highest, BTEN_WIDEST(max_pd)(lowest, x));
  }
#else
  return lowest > x ? lowest : highest < x ? highest : x;
#endif
}

// The number 2^k (1 + fraction).
template <class V>
struct Power {
  Integer<V> k;
  V fraction;
};

template <class V>
BTEN_INLINE Power<V> exp_as_power(V x) {
  const auto& ln2 = by_width<V>(kLn2Float, kLn2Double);
  const Integer<V> k = nearest_integer(x, 1 / (ln2[0] + ln2[1]));
  const V high = mad(k.value, -ln2[0], x), low = k.value * -ln2[1];
  const V r = high + low;
  return {k, high + mad(r * r, polynomial(r, by_width<V>(kExpFloat, kExpDouble)), low)};
}

template <class V>
BTEN_INLINE V exp(V x) {
  // Beyond these bounds the result is zero or infinite.
  const Power<V> power = exp_as_power(
      clamp(x, splat<V>(by_width<V>(-105.0F, -747.0)), splat<V>(by_width<V>(89.0F, 710.0))));
  return times_power_of_two(1 + power.fraction, power.k);
}

// exp(x) - 1, for x from 0 to well short of overflow.
BTEN_INLINE Doubles expm1_of_positive(Doubles x) {
  const Power<Doubles> power = exp_as_power(x);
  const Doubles scale = power_of_two<Doubles>(power.k.bits);
  return mad(scale, power.fraction, scale - 1);
}

// The k that brings x / 2^k into [0.75, 1.5), for a positive normal x.
template <class V>
struct Binade {
  V k;
  Unsigned<V> in_exponent;  // subtracting this from a number's bits divides it by 2^k

  BTEN_INLINE explicit Binade(V x) {
    const Unsigned<V> one = bits_of(splat<V>(1));
    const Unsigned<V> biased = (bits_of(x) + (one - bits_of(splat<V>(0.75)))) >> kMantissaBits<V>;
    k = reinterpret<V>(biased | bits_of(splat<V>(kRounder<V>))) - (kRounder<V> + kExponentBias<V>);
    in_exponent = (biased << kMantissaBits<V>)-one;
  }

  BTEN_INLINE V divide(V x) const { return reinterpret<V>(bits_of(x) - in_exponent); }
};

// log(2^k (1 + f)), which is k ln 2 + 2 atanh(s) with s = f / (2 + f). The series is rearranged to
// start f - f^2 / 2, so that the rounding errors of `s` reach only the small terms.
template <class V>
BTEN_INLINE V log_of_power(V k, V f) {
  const auto& ln2 = by_width<V>(kLn2Float, kLn2Double);
  const V s = f / (2 + f), z = s * s;
  const V half_square = f * f * Lane<V>(0.5);
  const V series = mad(z, polynomial(z, by_width<V>(kLogFloat, kLogDouble)), half_square);
  return mad(k, ln2[0], f + (mad(s, series, k * ln2[1]) - half_square));
}

// `result` where x is positive and finite, and log(x) elsewhere.
template <class V>
BTEN_INLINE V with_special_logs(V result, V x) {
  result = x <= Limits<V>::max() ? result : x;
  result = x == 0 ? splat<V>(-Limits<V>::infinity()) : result;
  return x < 0 ? splat<V>(Limits<V>::quiet_NaN()) : result;
}

template <class V>
BTEN_INLINE bool are_positive_normals(V x) {
  return !any(~((x >= Limits<V>::min()) & (x <= Limits<V>::max())));
}

template <class V>
BTEN_INLINE V log(V x) {
  if (are_positive_normals(x)) [[likely]] {
    const Binade<V> binade(x);
    return log_of_power(binade.k, binade.divide(x) - 1);
  }
  const auto subnormal = x < Limits<V>::min();
  const V normal = subnormal ? x * Lane<V>(0x1p64) : x;
  const Binade<V> binade(normal);
  const V k = subnormal ? binade.k - 64 : binade.k;
  return with_special_logs(log_of_power(k, binade.divide(normal) - 1), x);
}

template <class V>
BTEN_INLINE V log1p(V x) {
  const V sum = 1 + x;
  const Binade<V> binade(sum);
  // x / 2^k + (1 / 2^k - 1) is exact, where `sum` was not. 4 / 2^k is normal for every k.
  const V f = binade.divide(x) + mad(binade.divide(splat<V>(4)), Lane<V>(0.25), Lane<V>(-1));
  const V result = with_sign_of(log_of_power(binade.k, f), x);
  if (are_positive_normals(sum)) [[likely]] {
    return result;
  }
  return with_special_logs(result, sum);
}

}  // namespace bten::cpu::BTEN_ISA::math
