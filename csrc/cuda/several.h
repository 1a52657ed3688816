// Short arrays that live in registers, which needs every loop over them to be unrolled.
#pragma once

#include "cuda/simt.h"

namespace bten::cuda {

template <class T, int Count>
struct Several {
  T items[Count];

  BTEN_INLINE T& operator[](int i) { return items[i]; }
  BTEN_INLINE const T& operator[](int i) const { return items[i]; }
};

// Calls `body(i)` for each i below `Count`.
template <int Count, class Body>
BTEN_DEVICE void unrolled(const Body& body) {
#pragma unroll
  for (int i = 0; i < Count; ++i) body(i);
}

// The values `make(i)`.
template <int Count, class Make>
BTEN_DEVICE auto each(const Make& make) {
  Several<decltype(make(0)), Count> several;
  unrolled<Count>([&](int i) { several[i] = make(i); });
  return several;
}

}  // namespace bten::cuda
