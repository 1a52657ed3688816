// Binary searches by one thread.
#pragma once

#include "cuda/simt.h"

namespace bten::cuda {

// The first number in [low, high) that `holds`, or else `high`. It must hold for all after that.
template <class I, class Holds>
BTEN_DEVICE I first_where(I low, I high, const Holds& holds) {
#pragma unroll 1
  while (low < high) {
    const I middle = (low + high) / 2;
    if (holds(middle)) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

// The first of `count` parts, in order, whose `end` is past `position`. The last one's must be.
template <class Part>
BTEN_DEVICE int part_at(const Part* parts, int count, int64_t position) {
  return first_where(0, count - 1, [&](int i) { return position < parts[i].end; });
}

}  // namespace bten::cuda
