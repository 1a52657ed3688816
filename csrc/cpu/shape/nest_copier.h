// Copies a whole loop nest, tile by tile.
#pragma once

#include "cpu/shape/moves.h"
#include "cpu/shape/tile_copier.h"
#include "cpu/shape/tiles.h"

namespace bten::cpu::BTEN_ISA {

class NestCopier {
 public:
  // `loop` is (to, from). It will be run `repeats` times, from different addresses.
  NestCopier(const Loop<2>& loop, int width, int64_t repeats);

  int64_t tiles() const { return tiling_.count; }
  void copy_tiles(char* to, const char* from, int64_t begin, int64_t end) const;

 private:
  int64_t cell_;
  Tiling<2> tiling_;
  TileCopier copier_;
};

// A move (cpu/shape/moves.h) of a row that is not contiguous.
struct NestMove {
  NestMove(const Loop<2>& row, int width, const NestCopier& copier);

  static constexpr int64_t span() { return 1; }
  BTEN_INLINE void operator()(char* to, const char* from) const { copy(*this, to, from); }

  void (*copy)(const NestMove&, char* to, const char* from);
  const Loop<2>* row;
  const NestCopier* copier;
};

// Calls visit(move) with the move that copies `row`, which is (to, from), `repeats` times.
template <class Visit>
auto with_row_move(const Loop<2>& row, int width, int64_t repeats, const Visit& visit) {
  if (row.is_run(0, width) && row.is_run(1, width)) return with_move(row.size[0] * width, visit);
  const NestCopier copier(row, width, repeats);
  return visit(NestMove(row, width, copier));
}

// `loop` with its operands in the other order, and following the one that is now first.
inline Loop<2> exchanged(const Loop<2>& loop) {
  Loop<2> other;
  for (int d = 0; d < loop.rank; ++d) {
    other.add_outer(loop.size[d], {loop.stride[d][1], loop.stride[d][0]});
  }
  other.order_by_stride();
  return other;
}

}  // namespace bten::cpu::BTEN_ISA
