// Loads, casts and stores whose dtype is a kernel parameter, for combinations too rare to compile
// one by one. One switch serves several elements.
#pragma once

#include "cuda/pack.h"

namespace bten::cuda {

// The one of six types that holds every value of dtype `T`.
template <class T>
using Carrier =
    std::conditional_t<kIsFloat<Real<T>> || std::is_same_v<T, uint64_t>, Number<T>, int64_t>;

inline constexpr int kDynamicLanes = 4;

template <class T>
using Quad = Several<T, kDynamicLanes>;

// `values` as `dtype`, which `V` carries, would hold them.
template <class V>
BTEN_DEVICE_CALL Quad<V> rounded_to(Dtype dtype, Quad<V> values) {
  return with_type(dtype, [&]<class T>(T) {
    if constexpr (std::is_same_v<Carrier<T>, V>) {
      return each<kDynamicLanes>(
          [&](int lane) -> V { return value_of(stored_as<T>(cast_value<T>(values[lane]))); });
    } else {
      return values;
    }
  });
}

// How elements of dtype `from` become values of dtype `to`.
struct Conversion {
  Dtype from;
  Dtype to;
};

template <class V>
BTEN_DEVICE_CALL Quad<V> load_values(const char* data, Quad<int64_t> offsets,
                                     Conversion conversion) {
  const auto values = with_type(conversion.from, [&]<class T>(T) {
    const auto stored =
        each<kDynamicLanes>([&](int lane) { return load<T>(data + offsets[lane]); });
    return each<kDynamicLanes>([&](int lane) -> V {
      const auto value = value_of(stored[lane]);
      if constexpr (kIsFloat<Real<T>> && !std::is_same_v<Number<T>, V>) {
        // 0.5 is true, and so is whatever else `V` would take for zero.
        if (conversion.to == Dtype::Bool) return cast_value<V>(cast_value<Bool>(value));
      }
      if constexpr (std::is_same_v<Real<V>, float> && std::is_same_v<Real<T>, double>) {
        // Every narrow float starts from the same float32.
        if (conversion.to != kDtypeOf<V>) return cast_value<WithPart<V, Float16>>(value);
      }
      return cast_value<V>(value);
    });
  });
  const bool is_exact = conversion.to == conversion.from || conversion.to == kDtypeOf<V>;
  return is_exact ? values : rounded_to(conversion.to, values);
}

// Stores the first `valid` of them.
template <class V>
BTEN_DEVICE void store_values(char* data, Quad<int64_t> offsets, Dtype dtype, Quad<V> values,
                              int valid) {
  with_type(dtype, [&]<class T>(T) {
    unrolled<kDynamicLanes>([&](int lane) {
      const T stored = stored_as<T>(cast_value<T>(values[lane]));
      if (lane < valid) store(data + offsets[lane], stored);
    });
  });
}

}  // namespace bten::cuda
