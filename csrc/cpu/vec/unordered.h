// Loads and stores for kernels whose operands share one dtype. There the order of the lanes does
// not matter, as long as the store undoes that of the load, and some orders are much cheaper.
#pragma once

#include "cpu/vec/elements.h"

namespace bten::cpu::BTEN_ISA {

template <class T>
struct InOrder {
  using V = Values<T, kFullLanes<T>>;
  using Vectors = std::array<V, 1>;

  static BTEN_INLINE Vectors read(const char* from) {
    return {load_values<T, kFullLanes<T>>(from)};
  }
  static BTEN_INLINE void write(char* to, Vectors x) { store_values<T, kFullLanes<T>>(to, x[0]); }
};

template <class T>
struct Unordered : InOrder<T> {};

// Even and odd elements, which need no shuffle to become floats.
template <>
struct Unordered<BFloat16> {
  using V = Vec<float>;
  using Vectors = std::array<V, 2>;

  static BTEN_INLINE Vectors read(const char* from) {
    const auto pairs = load<Unsigned<V>>(from);
    return {decode<BFloat16>(pairs), decode<BFloat16>(pairs >> 16)};
  }
  static BTEN_INLINE void write(char* to, Vectors x) {
    store(to, encode<BFloat16>(x[0]) | encode<BFloat16>(x[1]) << 16);
  }
};

// Parts move only within their 16 bytes: shuffles that cross them are several times slower.
template <class F>
struct Unordered<Complex<F>> {
  using Part = Vec<F>;
  using V = Complex<Part>;
  using Vectors = std::array<V, 1>;

  static BTEN_INLINE Vectors read(const char* from) {
    const auto low = load<Part>(from), high = load<Part>(from + sizeof(Part));
    return {V{shuffle<Unzip<0>>(low, high), shuffle<Unzip<1>>(low, high)}};
  }
  static BTEN_INLINE void write(char* to, Vectors x) {
    store(to, shuffle<Zip<0>>(x[0].re, x[0].im));
    store(to + sizeof(Part), shuffle<Zip<1>>(x[0].re, x[0].im));
  }

 private:
  static constexpr int kGroup = 16 / sizeof(F);

  // The shuffle `Pick` of two groups, applied to each group.
  template <class Pick>
  struct InGroups {
    static constexpr int at(int i) {
      const int pick = Pick::at(i % kGroup);
      return i / kGroup * kGroup + pick % kGroup + pick / kGroup * kLanes<Part>;
    }
  };
  template <int First>
  using Unzip = InGroups<Every<First, 2>>;
  template <int Half>
  using Zip = InGroups<Alternately<kGroup, Half * kGroup / 2>>;
};

}  // namespace bten::cpu::BTEN_ISA
