// Stored elements as values to compute with, and casts between them. Scalars or vectors alike.
//
// A value of dtype T has lanes of type Number<T>: narrow floats are widened, and a bool is 0 or 1.
#pragma once

#include <limits>

#include "core/narrow_float.h"

namespace bten {

template <class T>
using Number = std::conditional_t<kIsBool<T>, uint8_t, Compute<T>>;

template <class V>
BTEN_INLINE auto is_nonzero(V x) {
  if constexpr (kIsComplex<V>) {
    return is_nonzero(x.re) | is_nonzero(x.im);
  } else {
    return x != 0;
  }
}

// Truncates. Out of range, a float gives the lowest int32 (int64, for the types that int32 cannot
// hold), which narrower types then wrap: what x86 does, on every device.
template <class T, class V>
BTEN_INLINE Like<T, V> float_to_integer(V x) {
  using F = Lane<V>;
  if constexpr (std::is_same_v<T, uint64_t>) {
    constexpr F kHalf = F(0x1p63);
    const V top = x >= kHalf ? splat<V>(kHalf) : V{};
    const auto low = convert<T>(float_to_integer<int64_t>(x - top));
    return low ^ convert<T>(convert<int64_t>(-top));
  } else {
    using Wide =
        std::conditional_t<(sizeof(T) == 8 || std::is_same_v<T, uint32_t>), int64_t, int32_t>;
    constexpr F kLimit = sizeof(Wide) == 8 ? F(0x1p63) : F(0x1p31);
    return convert<T>(convert<Wide>(magnitude(x) < kLimit ? x : splat<V>(-kLimit)));
  }
}

// Cuts doubles to two more bits than any narrow float has, and sets the last if any were lost. No
// later rounding then sees a false tie, and float32 holds them even among bfloat16's subnormals.
template <class V>
BTEN_INLINE V rounded_to_odd(V x) {
  constexpr uint64_t kLost = (uint64_t{1} << (52 - Float16::kMantissaBits - 2)) - 1;
  const auto bits = reinterpret<Unsigned<V>>(x);
  return reinterpret<V>((bits | ((bits & kLost) + kLost)) & ~kLost);
}

template <class To>
inline constexpr bool kDoublesRoundOnce =
    std::is_same_v<To, Float16> ? BTEN_DOUBLES_ROUND_ONCE_TO_FLOAT16
                                : BTEN_DOUBLES_ROUND_ONCE&& kIsNarrow<To>;

// A value of any dtype as a value of dtype `To`, not yet rounded if `To` is narrow. Like torch's,
// a cast to a narrow float goes through float32, which in older releases rounds a double twice.
template <class To, class V>
BTEN_INLINE auto cast_value(V x) {
  if constexpr (kIsComplex<To> && kIsComplex<V>) {
    using Part = decltype(cast_value<Real<To>>(x.re));
    return Complex<Part>{cast_value<Real<To>>(x.re), cast_value<Real<To>>(x.im)};
  } else if constexpr (kIsComplex<To>) {
    using Part = decltype(cast_value<Real<To>>(x));
    return Complex<Part>{cast_value<Real<To>>(x), Part{}};
  } else if constexpr (kIsBool<To>) {
    using U = Unsigned<Real<V>>;
    return convert<uint8_t>(is_nonzero(x) ? splat<U>(1) : U{});
  } else if constexpr (kIsComplex<V>) {
    return cast_value<To>(x.re);
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<Lane<V>>) {
    return float_to_integer<To>(x);
  } else if constexpr (kDoublesRoundOnce<To> && std::is_same_v<Lane<V>, double>) {
    return convert<float>(rounded_to_odd(x));
  } else {
    return convert<Number<To>>(x);
  }
}

// One stored element as a value.
template <class T>
BTEN_INLINE Number<T> to_value(T stored) {
  if constexpr (kIsComplex<T>) {
    return {to_value(stored.re), to_value(stored.im)};
  } else if constexpr (kIsBool<T>) {
    return stored.bits != 0;
  } else if constexpr (kIsNarrow<T>) {
    return decode<T>(uint32_t{stored.bits});
  } else {
    return stored;
  }
}

// One value, rounded for storing.
template <class T>
BTEN_INLINE T to_stored(Number<T> value) {
  if constexpr (kIsComplex<T>) {
    return {to_stored<Real<T>>(value.re), to_stored<Real<T>>(value.im)};
  } else if constexpr (kIsBool<T>) {
    return {value};
  } else if constexpr (kIsNarrow<T>) {
    return {static_cast<typename T::Bits>(encode<T>(value))};
  } else {
    return value;
  }
}

template <class To, class From>
BTEN_INLINE To cast_element(From stored) {
  return to_stored<To>(cast_value<To>(to_value(stored)));
}

}  // namespace bten
