// Complex exp, log, log1p and tan. Infinities, NaNs and extreme magnitudes go to the C library.
#pragma once

#include "cpu/vec/math_exp_log.h"
#include "cpu/vec/math_trig.h"

namespace bten::cpu::BTEN_ISA::math {

using Complexes = Complex<Doubles>;

BTEN_INLINE Complexes exp(Complexes z) {
  const Doubles radius = exp(z.re);
  const Complexes direction = unit_circle(z.im);
  const auto ordinary = (z.re < 709) & (magnitude(z.im) <= kNearAngles);
  return except_where(~ordinary, Complexes{radius * direction.re, radius * direction.im}, z,
                      [](std::complex<double> a) { return std::exp(a); });
}

// start + |z|^2, however much of it cancels.
BTEN_INLINE Doubles plus_norm(Doubles start, Complexes z) {
  const Extended x = exact_product(z.re, z.re), y = exact_product(z.im, z.im);
  const Extended highs = exact_sum(x.high, y.high), lows = exact_sum(x.low, y.low);
  const Extended first = exact_sum(start, highs.high), second = exact_sum(highs.low, lows.high);
  return (first.high + second.high) + (first.low + (second.low + lows.low));
}

// `excess` is |z|^2 - 1: near the unit circle, it has digits that |z|^2 lacks.
BTEN_INLINE Complexes log_given_excess(Complexes z, Doubles excess) {
  const Doubles norm = mad(z.re, z.re, z.im * z.im);
  const Complexes result{(norm < 0.5 ? log(norm) : log1p(excess)) / 2, angle_of(z)};
  const Doubles size = magnitude(z.re) + magnitude(z.im);
  const auto ordinary = (size < 0x1p500) & ((size > 0x1p-500) | (size == 0));
  return except_where(~ordinary, result, z, [](std::complex<double> a) { return std::log(a); });
}

BTEN_INLINE Complexes log(Complexes z) {
  return log_given_excess(z, plus_norm(splat<Doubles>(-1), z));
}

BTEN_INLINE Complexes log1p(Complexes z) {
  const Complexes result = log_given_excess({1 + z.re, z.im}, plus_norm(2 * z.re, z));
  // As in aten, a zero is returned as it is, and a NaN part outweighs an infinite one.
  const auto zero = (z.re == 0) & (z.im == 0);
  return {zero ? z.re : result.im != result.im ? result.im : result.re, result.im};
}

// (sin x cos x + i sinh y cosh y) / (cos^2 x + sinh^2 y), in which nothing cancels. Both sides of
// the fraction are multiplied by 4 exp(2 |y|).
BTEN_INLINE Complexes tan(Complexes z) {
  const auto [cosine, sine] = unit_circle(z.re);
  const Doubles e = expm1_of_positive(2 * magnitude(z.im)), factor = mad(e, 4.0, 4.0);
  const Doubles below = mad(e, e, factor * cosine * cosine);
  const Complexes result{sine * cosine * (factor / below),
                         with_sign_of(mad(e, e, 2 * e) / below, z.im)};
  const auto ordinary = (magnitude(z.re) <= kNearAngles) & (magnitude(z.im) < 170);
  return except_where(~ordinary, result, z, [](std::complex<double> a) { return std::tan(a); });
}

// One copy of a function serves every loop. Separate parts travel in registers.
template <Complexes (*Function)(Complexes)>
[[gnu::noinline]] Complexes call(Doubles re, Doubles im) {
  return Function({re, im});
}

// In doubles, the parts of a complex64 can neither overflow nor lose digits along the way.
template <Complexes (*Function)(Complexes)>
BTEN_INLINE Complex<Floats> call(Floats re, Floats im) {
  const Complexes first = call<Function>(widen<0>(re), widen<0>(im));
  const Complexes second = call<Function>(widen<1>(re), widen<1>(im));
  return {narrow(first.re, second.re), narrow(first.im, second.im)};
}

}  // namespace bten::cpu::BTEN_ISA::math
