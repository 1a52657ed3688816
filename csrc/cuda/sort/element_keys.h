// The keys of SortKeys (core/ordering.h) with the dtype as a kernel parameter, so that one kernel
// sorts or searches every dtype.
#pragma once

#include "cuda/ranking.h"

namespace bten::cuda {

class ElementKeys {
 public:
  explicit ElementKeys(Dtype dtype, bool descending = false)
      : ordering_(ordering_of(dtype, false)), width_(width_of(dtype)), descending_(descending) {}

  BTEN_INLINE int width() const { return width_; }
  BTEN_INLINE int bits() const { return 8 * width_; }

  // Unsigned, and as wide as the element.
  BTEN_DEVICE uint64_t at(const char* element) const {
    switch (width_) {
      case 1: return key_of(load<int8_t>(element));
      case 2: return key_of(load<int16_t>(element));
      case 4: return key_of(load<int32_t>(element));
      default: return key_of(load<int64_t>(element));
    }
  }

  // In a rising order.
  BTEN_DEVICE bool is_nan(uint64_t key) const {
    const bool is_float = ordering_.coding != Coding::Integer && ordering_.coding != Coding::Flag;
    return is_float && key == ~uint64_t{0} >> (64 - bits());
  }

  BTEN_DEVICE void move(char* to, const char* from) const {
    switch (width_) {
      case 1: return store(to, load<uint8_t>(from));
      case 2: return store(to, load<uint16_t>(from));
      case 4: return store(to, load<uint32_t>(from));
      default: return store(to, load<uint64_t>(from));
    }
  }

 private:
  template <class K>
  BTEN_DEVICE Unsigned<K> key_of(K bits) const {
    const SortKeys<K> keys(ordering_, descending_);
    const K key = with_coding<K>(
        ordering_.coding, [&](auto how) { return keys.template of<decltype(how)::value>(bits); });
    return reinterpret<Unsigned<K>>(key) ^ sign_bit<K>();
  }

  Ordering ordering_;
  int width_;
  bool descending_;
};

}  // namespace bten::cuda
