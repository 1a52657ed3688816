// Moves `N` elements of any dtype between memory and a vector value (core/values.h).
#pragma once

#include "cpu/vec/simd.h"

#include "core/values.h"

namespace bten::cpu::BTEN_ISA {

// A value of dtype `T` in `N` lanes; the parts of complex numbers lie in separate vectors.
template <class T, int N>
using Values = WithPart<T, Vec<Real<Number<T>>, N>>;

// The lanes that fill a register, for the widest of these dtypes.
template <class... T>
inline constexpr int kFullLanes = kVectorBytes / std::max({sizeof(Real<Number<T>>)...});

// The memory of a real `T`.
template <class T, int N>
using Stored = Vec<std::conditional_t<std::is_arithmetic_v<T>, T, UnsignedOfWidth<sizeof(T)>>, N>;

#ifdef BTEN_WIDEST
BTEN_INLINE auto extended_bytes(Vec<int8_t, 8> x) {
  return _mm_cvtepi8_epi16(in_register(x));
}
BTEN_INLINE auto extended_bytes(Vec<int8_t, 16> x) {
  return _mm256_cvtepi8_epi16(in_register(x));
}
#endif

template <class T, int N>
BTEN_INLINE Values<T, N> unpack(Stored<T, N> stored) {
#ifdef BTEN_WIDEST
  if constexpr (std::is_same_v<T, Float16> && N == 16) return _mm512_cvtph_ps(in_register(stored));
  if constexpr (std::is_same_v<T, Float16> && N == 8) return _mm256_cvtph_ps(in_register(stored));
  if constexpr (std::is_same_v<T, Float16> && N == 4) return _mm_cvtph_ps(in_register(stored));
  if constexpr (kIsNarrow<T> && sizeof(T) == 1 && !std::is_same_v<T, Float8E5M2FNUZ> && N >= 8) {
    // float16 holds their exponents and mantissas, but for the bias.
    using Halves = Stored<Float16, N>;
    using E = Encoding<T>;
    constexpr int kShift = Float16::kMantissaBits - T::kMantissaBits;
    constexpr uint16_t kSign = 0x8000, kNan = 0x7e00, kSize = E::kMagnitude << kShift;
    const auto wide = reinterpret<Halves>(extended_bytes(reinterpret<Vec<int8_t, N>>(stored)));
    Halves halves = wide << kShift & (kSign | kSize);
    if constexpr (T::kSpecials == Specials::NanOnly) {
      halves ^= reinterpret<Halves>((halves & kSize) == kSize) & (kSize ^ kNan);
    } else if constexpr (T::kSpecials == Specials::UnsignedZero) {
      halves |= reinterpret<Halves>(halves == kSign) & kNan;
    }
    return unpack<Float16, N>(halves) * float{1 << (Float16::kBias - T::kBias)};
  }
#elif defined(__aarch64__)
  if constexpr (std::is_same_v<T, Float16> && N == 4)
    return vcvt_f32_f16(vreinterpret_f16_u16(stored));
#endif
  if constexpr (kIsNarrow<T>) {
    return decode<T>(convert<uint32_t>(stored));
  } else if constexpr (kIsBool<T>) {
    return stored < 1 ? stored : splat<Stored<T, N>>(1);
  } else {
    return stored;
  }
}

template <class T, int N>
BTEN_INLINE Stored<T, N> pack(Values<T, N> value) {
  using S = Stored<T, N>;
#ifdef BTEN_WIDEST
  [[maybe_unused]] constexpr bool kHalf = std::is_same_v<T, Float16>;
  if constexpr (kHalf && N == 16) return reinterpret<S>(_mm512_cvtps_ph(value, 0));
  if constexpr (kHalf && N == 8) return reinterpret<S>(_mm256_cvtps_ph(value, 0));
  if constexpr (kHalf && N == 4) return resize_bytes<S>(_mm_cvtps_ph(value, 0));
#elif defined(__aarch64__)
  if constexpr (std::is_same_v<T, Float16> && N == 4)
    return vreinterpret_u16_f16(vcvt_f16_f32(value));
#endif
  if constexpr (kIsNarrow<T>) {
    return convert<Lane<S>>(encode<T>(value));
  } else {
    return value;
  }
}

// One element. float16 has instructions only for vectors, which still beat arithmetic on its bits.
template <class T>
BTEN_INLINE Number<T> load_value(const char* from) {
  if constexpr (std::is_same_v<T, Float16> && kHasFma) {
    return unpack<T, 4>(Stored<T, 4>{load<uint16_t>(from)})[0];
  } else {
    return to_value(load<T>(from));
  }
}

template <class T>
BTEN_INLINE void store_value(char* to, Number<T> value) {
  if constexpr (std::is_same_v<T, Float16> && kHasFma) {
    store(to, pack<T, 4>(Vec<float, 4>{value})[0]);
  } else {
    store(to, to_stored<T>(value));
  }
}

// A step of a loop that covers all of its lanes.
struct Whole {};

template <class V>
BTEN_INLINE V load_lanes(const char* from, Whole) {
  return load<V>(from);
}

template <class V>
BTEN_INLINE V load_lanes(const char* from, int64_t count) {
  return load_first<V>(from, count * static_cast<int64_t>(sizeof(Lane<V>)));
}

template <class V>
BTEN_INLINE void store_lanes(char* to, V value, Whole) {
  store(to, value);
}

template <class V>
BTEN_INLINE void store_lanes(char* to, V value, int64_t count) {
  store_first(to, value, count * static_cast<int64_t>(sizeof(Lane<V>)));
}

// The lanes of half `Half` that `count` interleaved pairs cover.
template <int Half, int N, class Count>
BTEN_INLINE Count lanes_of_pairs(Count count) {
  if constexpr (std::is_same_v<Count, Whole>) {
    return count;
  } else {
    return std::clamp<int64_t>(2 * count - Half * N, 0, N);
  }
}

// `count` is Whole, or the number of elements to touch; the lanes past it read as zero.
template <class T, int N, class Count = Whole>
BTEN_INLINE Values<T, N> load_values(const char* from, Count count = {}) {
  if constexpr (kIsComplex<T>) {
    const auto low = load_values<Real<T>, N>(from, lanes_of_pairs<0, N>(count));
    const auto high =
        load_values<Real<T>, N>(from + N * sizeof(Real<T>), lanes_of_pairs<1, N>(count));
    return {unzip<0>(low, high), unzip<1>(low, high)};
  } else {
    return unpack<T, N>(load_lanes<Stored<T, N>>(from, count));
  }
}

template <class T, int N, class Count = Whole>
BTEN_INLINE void store_values(char* to, Values<T, N> value, Count count = {}) {
  if constexpr (kIsComplex<T>) {
    store_values<Real<T>, N>(to, zip<0>(value.re, value.im), lanes_of_pairs<0, N>(count));
    store_values<Real<T>, N>(to + N * sizeof(Real<T>), zip<1>(value.re, value.im),
                             lanes_of_pairs<1, N>(count));
  } else {
    store_lanes(to, pack<T, N>(value), count);
  }
}

template <class T, int N>
BTEN_INLINE Values<T, N> splat_value(Number<T> value) {
  using V = Real<Values<T, N>>;
  if constexpr (kIsComplex<T>) {
    return {splat<V>(value.re), splat<V>(value.im)};
  } else {
    return splat<V>(value);
  }
}

// Calls step(first element, Whole or count) over [0, count), `N` elements at a time.
template <int N, class Step>
BTEN_INLINE void for_each_vector(int64_t count, const Step& step) {
  int64_t i = 0;
  for (; i + N <= count; i += N) step(i, Whole{});
  if (i < count) step(i, count - i);
}

}  // namespace bten::cpu::BTEN_ISA
