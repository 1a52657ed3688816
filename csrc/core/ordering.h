// The order of real elements, read from their stored bits without widening them.
//
// An element's key is a signed integer of its width. The element with the greater key wins: the
// larger for a maximum, the smaller for a minimum, and in both cases a NaN. So one loop over keys
// serves both directions and every dtype of a width, scalars or vectors alike.
#pragma once

#include <limits>

#include "core/arithmetic.h"
#include "core/predicates.h"

namespace bten {

enum class Coding { Integer, Flag, Float, FloatWithoutMinusZero };

struct Ordering {
  Coding coding;
  int64_t flip;     // the bits to invert, for the direction and for an unsigned integer's top bit
  int64_t largest;  // of the magnitudes of a float that are not NaN
};

inline Ordering ordering_of(Dtype dtype, bool smallest_wins) {
  const int64_t flip = smallest_wins ? -1 : 0;
  return with_type(dtype, [flip]<class T>(T) -> Ordering {
    if constexpr (kIsBool<T>) {
      return {Coding::Flag, flip, 0};
    } else if constexpr (std::is_unsigned_v<T>) {
      return {Coding::Integer, flip ^ std::numeric_limits<std::make_signed_t<T>>::min(), 0};
    } else if constexpr (!kIsFloat<T>) {
      return {Coding::Integer, flip, 0};
    } else {
      if constexpr (kIsNarrow<T>) {
        if (T::kSpecials == Specials::UnsignedZero) return {Coding::FloatWithoutMinusZero, flip, 0};
        if (T::kSpecials == Specials::NanOnly)
          return {Coding::Float, flip, Encoding<T>::kMagnitude - 1};
      }
      return {Coding::Float, flip, static_cast<int64_t>(infinity_bits<T>())};
    }
  });
}

// Whether -0 and +0 are equal, as they must be where the first of equals wins, or +0 is the larger,
// which makes an extreme the same in whatever order the elements are taken.
enum class Zeros { Tie, Differ };

// `K` has signed lanes as wide as the dtype.
template <class K>
class Keys {
 public:
  using Bits = Lane<K>;
  static constexpr Bits kHighest = static_cast<Bits>(~uint64_t{0} >> (65 - 8 * sizeof(Bits)));
  static constexpr Bits kLowest = -kHighest - 1;

  BTEN_INLINE explicit Keys(const Ordering& ordering)
      : flip_(splat<K>(static_cast<Bits>(ordering.flip))),
        largest_(splat<K>(static_cast<Bits>(ordering.largest))) {}

  template <Coding How, Zeros Rule>
  BTEN_INLINE K of(K bits) const {
    if constexpr (How == Coding::Integer) {
      return K(bits ^ flip_);
    } else if constexpr (How == Coding::Flag) {
      return K((bits != 0 ? splat<K>(1) : K{}) ^ flip_);
    } else {
      const K size = K(bits & kHighest), loses = all_if(K(bits ^ flip_) < 0);
      if constexpr (How == Coding::FloatWithoutMinusZero) {
        // One lower, to leave the highest key to NaN.
        return bits == kLowest ? splat<K>(kHighest) : K((size ^ loses) - loses - 1);
      } else {
        const K key = Rule == Zeros::Tie ? K((size ^ loses) - loses) : K(size ^ loses);
        return size > largest_ ? splat<K>(kHighest) : key;
      }
    }
  }

  // The element whose key, with Zeros::Differ, is `key`. A NaN has lost its payload.
  template <Coding How>
  BTEN_INLINE K element(K key) const {
    if constexpr (How == Coding::Integer || How == Coding::Flag) {
      return K(key ^ flip_);
    } else if constexpr (How == Coding::Float) {
      const K loses = all_if(key < 0);
      return K((key ^ loses) | ((loses ^ flip_) & kLowest));
    } else {
      const K loses = all_if(key < -1), number = key == kHighest ? K{} : plus(key, splat<K>(1));
      const K bits = K(((number ^ loses) - loses) | ((loses ^ flip_) & kLowest));
      return key == kHighest ? splat<K>(kLowest) : number == 0 ? K{} : bits;
    }
  }

 private:
  template <class Condition>
  static BTEN_INLINE K all_if(Condition condition) {
    return condition ? splat<K>(-1) : K{};
  }

  K flip_, largest_;
};

// Keys to sort by, the lowest first. In a rising order NaN comes last, and in a falling one first.
// -0 and +0 have one key, and so have all NaNs.
template <class K>
class SortKeys {
 public:
  BTEN_INLINE SortKeys(const Ordering& largest_wins, bool descending)
      : keys_(largest_wins), direction_(splat<K>(descending ? -1 : 0)) {}

  template <Coding How>
  BTEN_INLINE K of(K bits) const {
    return K(keys_.template of<How, Zeros::Tie>(bits) ^ direction_);
  }

  // An element with that key: of the zeros, +0.
  template <Coding How>
  BTEN_INLINE K element(K key) const {
    key = K(key ^ direction_);
    return keys_.template element<How>(How != Coding::Float ? key
                                       : key < 0            ? minus(key, splat<K>(1))
                                                            : key);
  }

 private:
  Keys<K> keys_;
  K direction_;
};

// Calls visit(K{}, std::integral_constant<Coding, ...>{}) with the scalar key type and the coding.
template <class Visit>
auto with_keys(Dtype dtype, const Visit& visit) {
  const Coding coding = ordering_of(dtype, false).coding;
  const auto with_coding = [&]<class K>(K key) {
    using enum Coding;
    if constexpr (sizeof(K) == 1) {
      if (coding == Flag) return visit(key, std::integral_constant<Coding, Flag>{});
      if (coding == FloatWithoutMinusZero) {
        return visit(key, std::integral_constant<Coding, FloatWithoutMinusZero>{});
      }
    }
    if (coding == Float) return visit(key, std::integral_constant<Coding, Float>{});
    return visit(key, std::integral_constant<Coding, Integer>{});
  };
  switch (width_of(dtype)) {
    case 1: return with_coding(int8_t{});
    case 2: return with_coding(int16_t{});
    case 4: return with_coding(int32_t{});
    default: return with_coding(int64_t{});
  }
}

}  // namespace bten
