// Grid-stride loops, and the grids to launch them with.
#pragma once

#include <algorithm>

#include "cuda/several.h"

namespace bten::cuda {

BTEN_INLINE constexpr int64_t divide_up(int64_t count, int64_t step) {
  return (count + step - 1) / step;
}

// Enough blocks to take `count` items `per_block` at a time, and never none.
inline Grid grid_for(int64_t count, int64_t per_block = kBlockSize) {
  return {std::clamp<int64_t>(divide_up(count, per_block), 1, tuning().max_blocks)};
}

// The positions that one thread takes at once, so that their loads are in flight together. They
// lie a block apart, so each step is coalesced.
template <int Size>
struct Batch {
  int64_t first;
  int64_t end;

  // Past the end it repeats the first, so that only stores need a guard.
  BTEN_DEVICE Several<int64_t, Size> positions() const {
    return each<Size>([&](int step) { return first + (has(step) ? step * kBlockSize : 0); });
  }

  // Calls `body(step)` for the positions before the end.
  template <class Body>
  BTEN_DEVICE void for_each(const Body& body) const {
    unrolled<Size>([&](int step) {
      if (has(step)) body(step);
    });
  }

  BTEN_DEVICE bool has(int step) const { return step == 0 || step * kBlockSize < end - first; }
};

// Shares [0, count) among `blocks` blocks, of which this is number `block`.
template <int Size, class Body>
BTEN_DEVICE void for_each_batch(int64_t count, int64_t block, int64_t blocks, const Body& body) {
  constexpr int64_t kTile = int64_t{Size} * kBlockSize;
#pragma unroll 1
  for (int64_t first = block * kTile + thread_index(); first < count; first += blocks * kTile) {
    body(Batch<Size>{first, count});
  }
}

template <int Size, class Body>
BTEN_DEVICE void for_each_batch(int64_t count, const Body& body) {
  for_each_batch<Size>(count, block_index().x, grid_size().x, body);
}

template <class Body>
BTEN_DEVICE void for_each_position(int64_t count, const Body& body) {
  for_each_batch<1>(count, [&](Batch<1> batch) { body(batch.first); });
}

// For loops with barriers: all threads of a block take the same tiles.
template <class Body>
BTEN_DEVICE void for_each_tile(int64_t count, const Body& body) {
#pragma unroll 1
  for (int64_t tile = block_index().x; tile < count; tile += grid_size().x) body(tile);
}

}  // namespace bten::cuda
