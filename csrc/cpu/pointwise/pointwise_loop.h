// Runs a RowsKernel over a loop nest of an output and its inputs.
#pragma once

#include "cpu/pointwise/staging.h"
#include "cpu/shape/tiles.h"

namespace bten::cpu::BTEN_ISA {

class PointwiseLoop {
 public:
  static constexpr int kOperands = 1 + kMostInputs;

  struct Operand {
    const char* data = nullptr;  // null if unused
    CastChain casts{};
    bool is_splat = false;  // the kernel reads one element for each row
  };

  using Operands = std::array<Operand, kOperands>;

  // The kernel takes kVectorBytes / `width` elements at a time, or fewer.
  template <int N>
  PointwiseLoop(const Loop<N>& loop, int width)
      : tiling_(loop),
        flat_(tiling_.loop.rank > 1 && tiling_.loop.size[0] * width < kVectorBytes) {}

  // Whether operand `k` can be a splat.
  bool is_constant_along_rows(int k) const {
    return tiling_.loop.stride[0][k] == 0 && (!flat_ || tiling_.loop.stride[1][k] == 0);
  }

  // `cost` is the kernel's time for one element, in bytes of streaming work.
  void run(RowsKernel kernel, const Operands& operands, const Element* constants, int64_t cost,
           Context& context);

 private:
  bool is_one_plain_row(const Operands& operands) const;
  TileForm form_of(int k, const Operand& operand) const;

  Tiling<kOperands> tiling_;
  bool flat_;  // the rows are too short for vectors, so a whole tile is run as one
};

}  // namespace bten::cpu::BTEN_ISA
