// Elements of a caller's tensor. On the CPU, foreign memory may put those at any address.
#pragma once

#include <cstdint>

#include "core/portability.h"

namespace bten {

template <class T>
struct Unaligned {
  const void* data;

  BTEN_INLINE T operator[](int64_t i) const {
#ifdef __CUDA_ARCH__
    return static_cast<const T*>(data)[i];  // a copy would go byte by byte
#else
    T value;
    __builtin_memcpy(&value, static_cast<const char*>(data) + i * int64_t{sizeof(T)}, sizeof(T));
    return value;
#endif
  }
};

template <class T>
BTEN_INLINE T read_unaligned(const T* from) {
  return Unaligned<T>{from}[0];
}

template <class T>
BTEN_INLINE void write_unaligned(T* to, T value) {
#ifdef __CUDA_ARCH__
  *to = value;
#else
  __builtin_memcpy(static_cast<void*>(to), &value, sizeof(T));
#endif
}

}  // namespace bten
