// Real tan, and the sine, cosine and arc tangent that complex functions need.
#pragma once

#include "cpu/vec/math_tools.h"

namespace bten::cpu::BTEN_ISA::math {

// Angles are reduced to k quarter turns and a rest of at most an eighth of a turn.
BTEN_INLINE Integer<Doubles> quarter_turns(Doubles x) {
  return nearest_integer(x, 1 / kHalfPi[0]);
}

template <int Bit>
BTEN_INLINE auto has_bit(Integer<Doubles> k) {
  return reinterpret<Signed<Doubles>>(k.bits << (63 - Bit)) < 0;
}

// Floats are computed as doubles, which costs no more than carrying their rounding errors.
BTEN_INLINE Doubles tan_for_floats(Integer<Doubles> k, Doubles r) {
  const Doubles z = r * r;
  const Doubles above = r * polynomial(z, kTanNumerator), below = mad(z - 28, z, 63.0);
  const auto odd = has_bit<0>(k);
  return (odd ? -below : above) / (odd ? above : below);
}

inline constexpr float kNearFloatAngles = 0x1p20F;

BTEN_INLINE Doubles tan_of_near_floats(Doubles x) {
  const Integer<Doubles> k = quarter_turns(x);
  return tan_for_floats(k, mad(k.value, -kShortHalfPi[1], mad(k.value, -kShortHalfPi[0], x)));
}

// Multiplies by 2 / pi a piece at a time, dropping half turns before they cost any precision.
BTEN_INLINE Doubles tan_of_far_floats(Doubles x) {
  Doubles whole{}, rest{};
  for (const double piece : kTwoOverPi) {
    const Doubles product = x * piece;
    rest += product - 2 * Exact<Doubles>::trunc(product / 2);
    const Doubles carry = nearest_integer(rest, 1).value;
    whole += carry;
    rest -= carry;
  }
  return tan_for_floats(nearest_integer(whole, 1), rest * kHalfPi[0]);
}

[[gnu::noinline]] inline Floats with_far_tangents(Floats near, Floats x) {
  const Floats far = narrow(tan_of_far_floats(widen<0>(x)), tan_of_far_floats(widen<1>(x)));
  return magnitude(x) > kNearFloatAngles ? far : near;
}

BTEN_INLINE Floats tan(Floats x) {
  const Floats near = narrow(tan_of_near_floats(widen<0>(x)), tan_of_near_floats(widen<1>(x)));
  if (any(magnitude(x) > kNearFloatAngles)) [[unlikely]] {
    return with_far_tangents(near, x);
  }
  return near;
}

// Three doubles of pi / 2 reduce angles up to here.
inline constexpr double kNearAngles = 0x1p40;

// The sine and cosine of x - k pi / 2.
struct ReducedAngle {
  Integer<Doubles> k;
  Extended sine, cosine;
};

BTEN_INLINE ReducedAngle reduce_angle(Doubles x) {
  const Integer<Doubles> k = quarter_turns(x);
  const Extended second = exact_product(k.value, splat<Doubles>(-kHalfPi[1]));
  auto [r, r_low] = ordered_sum(residual(x, k.value, splat<Doubles>(kHalfPi[0])), second.high);
  r_low += mad(k.value, -kHalfPi[2], second.low);

  const auto [z, z_low] = exact_product(r, r);
  const Extended parabola = ordered_sum(splat<Doubles>(1), z * -0.5);
  const Doubles sine_tail = mad(r * z, polynomial(z, kSin), r_low * parabola.high);
  const Doubles cosine_low = mad(-r, r_low, mad(z_low, -0.5, parabola.low));
  const Doubles cosine_tail = mad(z * z, polynomial(z, kCos), cosine_low);
  return {k, ordered_sum(r, sine_tail), ordered_sum(parabola.high, cosine_tail)};
}

BTEN_INLINE Doubles tan(Doubles x) {
  const auto [k, sine, cosine] = reduce_angle(x);
  const auto odd = has_bit<0>(k);
  const Extended above{odd ? cosine.high : sine.high, odd ? cosine.low : sine.low};
  const Extended below{odd ? -sine.high : cosine.high, odd ? -sine.low : cosine.low};
  const Doubles inverse = 1 / below.high, guess = above.high * inverse;
  const Doubles error = residual(above.high, guess, below.high) + mad(-guess, below.low, above.low);
  // A zero keeps its sign. So does a NaN, where the arithmetic would give either.
  const Doubles result = magnitude(x) > 0 ? mad(error, inverse, guess) : x;
  return except_where(magnitude(x) > kNearAngles, result, x, [](double a) { return std::tan(a); });
}

// cos(x) + i sin(x), up to kNearAngles.
BTEN_INLINE Complex<Doubles> unit_circle(Doubles x) {
  const auto [k, sine, cosine] = reduce_angle(x);
  const auto odd = has_bit<0>(k), opposite = has_bit<1>(k);
  const Doubles re = odd ? -sine.high : cosine.high, im = odd ? cosine.high : sine.high;
  return {opposite ? -re : re, x == 0 ? x : opposite ? -im : im};
}

// atan2(z.im, z.re), for parts whose sum is finite.
BTEN_INLINE Doubles angle_of(Complex<Doubles> z) {
  constexpr double kTanOfSixteenthTurn = 0.4142;
  const Doubles x = magnitude(z.re), y = magnitude(z.im), one = splat<Doubles>(1);
  const auto steep = y > x;
  const Doubles small = steep ? x : y, large = steep ? y : x;
  // Measured from the nearest axis or diagonal.
  const auto diagonal = small > large * kTanOfSixteenthTurn;
  const Doubles below = diagonal ? small + large : large;
  const Doubles t = (diagonal ? small - large : small) / (below == 0 ? one : below);
  const Doubles rest = mad(t * t * t, polynomial(t * t, kAtan), t);

  const auto leftward = with_sign_of(one, z.re) < 0;
  Doubles quarters = diagonal ? one / 2 : Doubles{};
  quarters = steep ? 1 - quarters : quarters;
  quarters = leftward ? 2 - quarters : quarters;
  const Doubles offset = mad(quarters, kHalfPi[1], (steep ^ leftward) ? -rest : rest);
  return with_sign_of(mad(quarters, kHalfPi[0], offset), z.im);
}

}  // namespace bten::cpu::BTEN_ISA::math
