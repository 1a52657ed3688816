// The loops of reduce_segments. Each keeps a tile of columns in registers for a whole segment.
#pragma once

#include "cpu/target.h"

namespace bten::cpu::BTEN_ISA {

struct Range {
  int64_t begin, end;

  int64_t size() const { return end - begin; }
};

// It has `strips` strips of `lanes` columns each. Strips may overlap, which is how it fits a tile
// that is narrower, with no partial loads.
struct TileKernel {
  int lanes, strips;
  void (*run)(const SegmentPlan& plan, Range columns, Range segments);

  int64_t most_columns() const { return int64_t{lanes} * strips; }
  int64_t fewest_columns() const { return int64_t{lanes} * divide_up(strips, 2); }
};

struct TileKernels {
  // From the narrowest up. A tile has one weight for each edge, or one for each column.
  std::span<const TileKernel> plain;
  // A tile holds several whole heads, of at least `lanes` columns each.
  std::span<const TileKernel> by_head;
};

TileKernels tile_kernels_for(const SegmentPlan& plan);

}  // namespace bten::cpu::BTEN_ISA
