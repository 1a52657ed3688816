// Runs a RowsKernel over a loop nest of (out, a, b).
#pragma once

#include "cpu/pointwise/staging.h"
#include "cpu/shape/tiles.h"

namespace bten::cpu::BTEN_ISA {

class PointwiseLoop {
 public:
  struct Operand {
    const char* data = nullptr;  // null if unused
    CastChain casts{};
    bool is_splat = false;  // the kernel reads one element for each row
  };

  // The kernel takes kVectorBytes / `width` elements at a time, or fewer.
  PointwiseLoop(const Loop<3>& loop, int width);

  // Whether operand `k` can be a splat.
  bool is_constant_along_rows(int k) const {
    return tiling_.loop.stride[0][k] == 0 && (!flat_ || tiling_.loop.stride[1][k] == 0);
  }

  // `cost` is the kernel's time for one element, in bytes of streaming work.
  void run(RowsKernel kernel, const std::array<Operand, 3>& operands, const Element* constants,
           int64_t cost, Context& context);

 private:
  bool is_one_plain_row(const std::array<Operand, 3>& operands) const;
  TileForm form_of(int k, const Operand& operand) const;

  Tiling<3> tiling_;
  bool flat_;  // the rows are too short for vectors, so a whole tile is run as one
};

}  // namespace bten::cpu::BTEN_ISA
