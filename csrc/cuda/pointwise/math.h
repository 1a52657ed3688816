// The `Math` of core/functors.h on a GPU: CUDA's math library, and the hardware's approximations.
// Complex values go to Thrust, as in aten.
#pragma once

#include <thrust/complex.h>

#include <cmath>
#include <numbers>

#include "core/lanes.h"
#include "cuda/simt.h"

namespace bten::cuda {

struct Math {
#define BTEN_REAL_FUNCTION(name)   \
  template <class F>               \
  static BTEN_DEVICE F name(F x) { \
    return std::name(x);           \
  }
  BTEN_REAL_FUNCTION(exp)
  BTEN_REAL_FUNCTION(log)
  BTEN_REAL_FUNCTION(log1p)
  BTEN_REAL_FUNCTION(tan)
#undef BTEN_REAL_FUNCTION

#define BTEN_COMPLEX_FUNCTION(name)                                   \
  template <class F>                                                  \
  static BTEN_DEVICE_CALL Complex<F> name(Complex<F> z) {             \
    const auto result = thrust::name(thrust::complex<F>(z.re, z.im)); \
    return {result.real(), result.imag()};                            \
  }
  BTEN_COMPLEX_FUNCTION(exp)
  BTEN_COMPLEX_FUNCTION(tan)
#undef BTEN_COMPLEX_FUNCTION

  // Thrust rounds |z| before it takes the logarithm, and a subnormal |z| has too few bits for that.
  template <class F>
  static BTEN_DEVICE_CALL Complex<F> log(Complex<F> z) {
    constexpr F kSmallestNormal = sizeof(F) == 4 ? F(0x1p-126) : F(0x1p-1022);
    constexpr F kLift = F(0x1p60), kLogOfLift = F(60 * std::numbers::ln2);
    const bool is_tiny = magnitude(z.re) < kSmallestNormal && magnitude(z.im) < kSmallestNormal;
    if (is_tiny) z = {z.re * kLift, z.im * kLift};
    const auto result = thrust::log(thrust::complex<F>(z.re, z.im));
    return {is_tiny ? result.real() - kLogOfLift : result.real(), result.imag()};
  }

  template <class F>
  static BTEN_DEVICE_CALL Complex<F> log1p(Complex<F> z) {
    const bool is_small = magnitude(z.re) < F(0.5) && magnitude(z.im) < F(0.5);
    if (!is_small) return log(Complex<F>{1 + z.re, z.im});
    if (z.im == 0) return {std::log1p(z.re), z.im};
    // |1 + z|**2 - 1, without forming the 1 that would swallow a small z.
    const F excess = std::fma(z.im, z.im, std::fma(z.re, z.re, 2 * z.re));
    return {std::log1p(excess) / 2, std::atan2(z.im, 1 + z.re)};
  }

  // float64 and complex values have no approximation.
#define BTEN_ACCURATE_FUNCTION(name)      \
  template <class V>                      \
  static BTEN_DEVICE V fast_##name(V x) { \
    return name(x);                       \
  }
  BTEN_ACCURATE_FUNCTION(exp)
  BTEN_ACCURATE_FUNCTION(log)
  BTEN_ACCURATE_FUNCTION(log1p)
  BTEN_ACCURATE_FUNCTION(tan)
#undef BTEN_ACCURATE_FUNCTION

  static BTEN_DEVICE float fast_exp(float x) {
    return approximate_exp(x);
  }
  static BTEN_DEVICE float fast_log(float x) {
    return approximate_log(x);
  }
  static BTEN_DEVICE float fast_tan(float x) {
    return approximate_tan(x);
  }

  // Near 1 the hardware logarithm has a small absolute error but a large relative one, so a small
  // x takes the series of 2 atanh(x / (2 + x)).
  static BTEN_DEVICE float fast_log1p(float x) {
    const float ratio = approximate_quotient(1, 1 + x / 2);
    const float square = x * ratio * (x * ratio);
    const float tail = std::fma(std::fma(square, 1.F / 448, 1.F / 80), square, 1.F / 12);
    const float series = x * (ratio * std::fma(tail, square, 1.F));
    return magnitude(x) < 0.25F ? series : approximate_log(1 + x);
  }
};

}  // namespace bten::cuda
