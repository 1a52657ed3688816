// What combines the lanes of one vector.
#pragma once

#include "cpu/vec/simd.h"

#include "core/arithmetic.h"

namespace bten::cpu::BTEN_ISA {

// The lane whose number differs in the bits of `Mask`.
template <int Mask>
struct AcrossBy {
  static constexpr int at(int i) { return i ^ Mask; }
};

// In every lane.
template <class V, int Distance = kLanes<V> / 2>
BTEN_INLINE V largest_lane(V x) {
  if constexpr (Distance == 0) {
    return x;
  } else {
    return largest_lane<V, Distance / 2>(maximum(x, shuffle<AcrossBy<Distance>>(x, x)));
  }
}

template <class V>
BTEN_INLINE V smallest_lane(V x) {
  return ~largest_lane(~x);
}

// The two halves of `x`, added, until one lane is left.
template <class V>
BTEN_INLINE Lane<V> sum_of_lanes(V x) {
  if constexpr (kLanes<V> == 2) {
    return x[0] + x[1];
  } else {
    return [x]<int... I>(std::integer_sequence<int, I...>) BTEN_LAMBDA {
      constexpr int kHalf = sizeof...(I);
      return sum_of_lanes(__builtin_shufflevector(x, x, I...) +
                          __builtin_shufflevector(x, x, (I + kHalf)...));
    }
    (std::make_integer_sequence<int, kLanes<V> / 2>{});
  }
}

// `x` moved up by `Distance` lanes, with the last ones of `before` below it.
template <int Distance, class V>
BTEN_INLINE V shifted_up(V before, V x) {
  return shuffle<Every<kLanes<V> - Distance, 1>>(before, x);
}

template <class V>
BTEN_INLINE V last_lane(V x) {
  return shuffle<Every<kLanes<V> - 1, 0>>(x, x);
}

// Each lane plus those below it, added as a tree.
template <class V, int Distance = 1>
BTEN_INLINE V prefix_sums(V x) {
  if constexpr (Distance == kLanes<V>) {
    return x;
  } else {
    return prefix_sums<V, 2 * Distance>(plus(x, shifted_up<Distance>(V{}, x)));
  }
}

}  // namespace bten::cpu::BTEN_ISA
