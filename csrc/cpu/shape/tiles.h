// Cuts a loop nest into two-dimensional tiles that suit the cache.
#pragma once

#include "cpu/vec/simd.h"

namespace bten::cpu::BTEN_ISA {

// With fewer elements than this in its first two dimensions, a tile takes the longest for its rows.
inline constexpr int64_t kTinyPlane = 64;

// Dimension 0 of `loop` gives a tile's columns and dimension 1 its rows. Operand 0 is the output.
template <int N>
class Tiling {
 public:
  using Offsets = typename Loop<N>::Offsets;

  // Takes the dimensions of `nest` from `first` outwards. Operands that it lacks stand still.
  template <int Given>
  explicit Tiling(const Loop<Given>& nest, int first = 0) {
    for (int d = first; d < nest.rank; ++d) {
      Offsets step{};
      for (int k = 0; k < Given; ++k) step[k] = nest.stride[d][k];
      loop.add_outer(nest.size[d], step);
    }
    choose_rows();
  }

  // Sizes the tiles to hold at most `elements`, which is a power of two.
  void cut(int64_t elements) {
    const int64_t side = int64_t{1} << (std::bit_width(static_cast<uint64_t>(elements)) / 2);
    const int64_t least_rows = is_crossed ? std::min(loop.size[1], elements / side) : 1;
    columns = std::min<int64_t>(loop.size[0], std::bit_floor<uint64_t>(elements / least_rows));
    rows = std::min<int64_t>(loop.size[1], std::bit_floor<uint64_t>(elements / columns));
    count_tiles();
  }

  // Makes the tiles as large as they can be, if `parts` threads are to get even shares.
  void cut_for(int parts) {
    constexpr int64_t kEvenEnough = 8;
    const auto divides = [parts](int64_t n) { return n % parts == 0 || n >= kEvenEnough * parts; };
    columns = loop.size[0];
    rows = loop.size[1];
    if (!divides(loop.count(2))) {
      if (divides(rows) || columns < kCacheLine * parts) {
        rows = divide_up(rows, parts);
      } else {
        columns = divide_up(columns, kCacheLine * parts) * kCacheLine;
      }
    }
    count_tiles();
  }

  // Calls visit(offsets, columns, rows) for tiles [begin, end).
  template <class Visit>
  BTEN_INLINE void for_each(int64_t begin, int64_t end, const Visit& visit) const {
    int64_t column = 0, row = 0, plane = 0;
    if (begin != 0) {
      column = begin % across_ * columns;
      row = begin / across_ % down_ * rows;
      plane = begin / across_ / down_;
    }
    Offsets base = loop.offsets_at(plane, 2);
    for (int64_t tile = begin; tile < end; ++tile) {
      Offsets at = base;
      for (int k = 0; k < N; ++k) at[k] += column * loop.stride[0][k] + row * loop.stride[1][k];
      visit(at, std::min(columns, loop.size[0] - column), std::min(rows, loop.size[1] - row));
      if ((column += columns) < loop.size[0]) continue;
      column = 0;
      if ((row += rows) < loop.size[1]) continue;
      row = 0;
      base = loop.offsets_at(++plane, 2);
    }
  }

  Loop<N> loop;
  bool is_crossed = false;  // an input runs down the rows, where the output runs along them
  int64_t columns = 0, rows = 0, count = 0;

 private:
  void count_tiles() {
    across_ = divide_up(loop.size[0], columns);
    down_ = divide_up(loop.size[1], rows);
    count = across_ * down_ * loop.count(2);
  }

  // Whether rows along this dimension would each write a part of a cache line, and lose the line
  // before its next part comes. Following the output is then quicker, however the input lies.
  bool writes_scraps(int dimension) const {
    constexpr int64_t kCollidingStride = 1024;
    const int64_t row_bytes = loop.size[0] * loop.stride[0][0];
    const bool collide = loop.stride[dimension][0] % kCollidingStride == 0;
    return row_bytes <= (collide ? kCacheLine - 1 : kCacheLine / 4) &&
           loop.stride[1][0] == row_bytes && loop.size[0] * loop.size[1] >= kTinyPlane;
  }

  void choose_rows() {
    int best = 1;
    for (int k = 1; k < N && !is_crossed; ++k) {
      int64_t smallest = std::abs(loop.stride[0][k]);
      for (int d = 1; d < loop.rank; ++d) {
        const int64_t step = std::abs(loop.stride[d][k]);
        if (step == 0 || step >= smallest) continue;
        smallest = step;
        best = d;
        is_crossed = true;
      }
    }
    if (best > 1 && writes_scraps(best)) best = 1, is_crossed = false;
    if (loop.rank > 2 && loop.size[0] * loop.size[best] < kTinyPlane) {
      best = static_cast<int>(std::max_element(loop.size + 1, loop.size + loop.rank) - loop.size);
    }
    for (int d = best; d > 1; --d) loop.swap_dimensions(d, d - 1);
  }

  int64_t across_ = 0, down_ = 0;
};

}  // namespace bten::cpu::BTEN_ISA
