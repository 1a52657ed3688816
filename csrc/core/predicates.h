// isnan, isinf and isfinite of every dtype, read from the stored bits without widening them.
#pragma once

#include "core/narrow_float.h"

namespace bten {

enum class Class { Nan, Infinite, Finite };

// The bits of +infinity in a real float with IEEE's specials.
template <class T>
BTEN_INLINE constexpr UnsignedOfWidth<sizeof(T)> infinity_bits() {
  if constexpr (kIsNarrow<T>) {
    return Encoding<T>::kTopExponent;
  } else if constexpr (sizeof(T) == 4) {
    return kFloatInfinity;
  } else {
    return 0x7ff0000000000000;
  }
}

// `bits` holds a real float `T` in each lane, and the lanes are as wide as `T`.
template <Class Kind, class T, class U>
BTEN_INLINE auto bits_are(U bits) {
  using I = Signed<U>;
  const I size = reinterpret<I>(static_cast<U>(bits & ~sign_bit<U>()));
  constexpr bool kHasInfinity = [] {
    if constexpr (kIsNarrow<T>) return T::kSpecials == Specials::Ieee;
    return true;
  }();
  if constexpr (kHasInfinity) {
    constexpr auto kInfinity = static_cast<Lane<I>>(infinity_bits<T>());
    if constexpr (Kind == Class::Nan) return size > kInfinity;
    if constexpr (Kind == Class::Infinite) return size == kInfinity;
    if constexpr (Kind == Class::Finite) return size < kInfinity;
  } else {
    const auto nan = T::kSpecials == Specials::NanOnly ? size == Lane<I>{Encoding<T>::kMagnitude}
                                                       : bits == sign_bit<U>();
    if constexpr (Kind == Class::Nan) return nan;
    if constexpr (Kind == Class::Infinite) return decltype(nan){};
    if constexpr (Kind == Class::Finite) return !nan;
  }
}

// A complex number is NaN or infinite if either part is, and finite if both are.
template <Class Kind, class Condition>
BTEN_INLINE Condition of_both_parts(Condition re, Condition im) {
  return Kind == Class::Finite ? re & im : re | im;
}

template <Class Kind, class T>
BTEN_INLINE bool is_of_class(T stored) {
  if constexpr (kIsComplex<T>) {
    return of_both_parts<Kind>(is_of_class<Kind>(stored.re), is_of_class<Kind>(stored.im));
  } else if constexpr (kIsFloat<T>) {
    return bits_are<Kind, T>(reinterpret<UnsignedOfWidth<sizeof(T)>>(stored));
  } else {
    return Kind == Class::Finite;
  }
}

}  // namespace bten
