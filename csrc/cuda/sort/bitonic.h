// A sorting network for the threads of one block, over items in shared memory.
#pragma once

#include "cuda/simt.h"

namespace bten::cuda {

// Sorts each `stretch` of the first `count` items, through calls of `put_in_order(low, high)`.
// `stretch` is a power of two, or else at least `count`. Every pair ascends, so items past `count`
// need not exist.
//
// Every thread must reach this, after a barrier. Each step ends with one.
template <class PutInOrder>
BTEN_DEVICE void bitonic_sort(int count, int stretch, const PutInOrder& put_in_order) {
#pragma unroll 1
  for (int merged = 1; merged < stretch; merged *= 2) {
#pragma unroll 1
    for (int half = merged; half > 0; half /= 2) {
#pragma unroll 1
      for (int pair = thread_index();; pair += kBlockSize) {
        const int low = 2 * pair - (pair & (half - 1));
        const int high = low ^ (half == merged ? 2 * half - 1 : half);
        if (low >= count) break;
        if (high < count) put_in_order(low, high);
      }
      block_barrier();
    }
  }
}

}  // namespace bten::cuda
