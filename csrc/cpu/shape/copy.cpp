// Strided copies: clone, fill, flip and transposition.
#include "cpu/kernels.h"
#include "cpu/shape/nest_copier.h"

namespace bten::cpu::BTEN_ISA {

namespace {

constexpr int64_t kTileBytes = int64_t{64} * 1024;

// A short run that both sides share is one wide cell, which frees a dimension for the tile.
bool joins_first_dimension(const Loop<2>& loop, int width) {
  return loop.rank > 1 && loop.stride[0][0] == width && loop.stride[0][1] == width &&
         loop.size[0] * width <= kCacheLine;
}

Tiling<2> tiles_of(const Loop<2>& loop, bool joined, int64_t cell) {
  Tiling<2> tiling(loop, joined ? 1 : 0);
  tiling.cut(static_cast<int64_t>(std::bit_floor<uint64_t>(kTileBytes / cell)));
  return tiling;
}

Step step_along(const Loop<2>& loop, int dimension) {
  return {loop.stride[dimension][0], loop.stride[dimension][1]};
}

template <class Move>
void copy_few_elements(const NestMove& move, char* to, const char* from) {
  const Step step = step_along(*move.row, 0);
  const int64_t count = move.row->size[0];
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) Move{}(to + i * step.to, from + i * step.from);
}

void copy_all_tiles(const NestMove& move, char* to, const char* from) {
  move.copier->copy_tiles(to, from, 0, move.copier->tiles());
}

}  // namespace

NestMove::NestMove(const Loop<2>& row, int width, const NestCopier& copier)
    : copy(copy_all_tiles), row(&row), copier(&copier) {
  constexpr int64_t kFewElements = 32;  // over sooner than a tile's method could be reached
  if (row.rank > 1 || row.size[0] > kFewElements) return;
  with_move(width, [this]<class Move>(Move) {
    if constexpr (kIsSingleElement<Move>) copy = copy_few_elements<Move>;
  });
}

NestCopier::NestCopier(const Loop<2>& loop, int width, int64_t repeats)
    : cell_(joins_first_dimension(loop, width) ? loop.size[0] * width : width),
      tiling_(tiles_of(loop, cell_ != width, cell_)),
      copier_(cell_, step_along(tiling_.loop, 0), step_along(tiling_.loop, 1), tiling_.columns,
              tiling_.rows, tiling_.count * repeats) {}

void NestCopier::copy_tiles(char* to, const char* from, int64_t begin, int64_t end) const {
  if (tiling_.count == 1) return copier_(to, from, tiling_.columns, tiling_.rows);
  tiling_.for_each(begin, end, [&](const auto& at, int64_t columns, int64_t rows) BTEN_LAMBDA {
    copier_(to + at[0], from + at[1], columns, rows);
  });
}

void copy(const CopyPlan& plan, Context& context) {
  constexpr int64_t kFewElements = 128;  // over sooner than tiles could be set up
  if (plan.loop.rank <= 1 && plan.loop.size[0] <= kFewElements) {
    return with_move(plan.width, [to = plan.to, from = plan.from, count = plan.loop.size[0],
                                  step = step_along(plan.loop, 0)](auto move) BTEN_LAMBDA {
      for (int64_t i = 0; i < count; ++i) move(to + i * step.to, from + i * step.from);
    });
  }
  // Reading backwards costs more than writing backwards, so long rows are taken in the source's
  // order.
  constexpr int64_t kLongRow = 256;
  Loop<2> loop = plan.loop;
  Loop<2>::Offsets start{};
  for (int d = 1; d < loop.rank && loop.size[0] * plan.width >= kLongRow; ++d) {
    if (loop.stride[d][1] >= 0) continue;
    for (int k = 0; k < 2; ++k) {
      start[k] += (loop.size[d] - 1) * loop.stride[d][k];
      loop.stride[d][k] *= -1;
    }
  }
  const NestCopier copier(loop, plan.width, 1);
  const int threads = writers_for(2 * plan.loop.count() * plan.width, copier.tiles(), context);
  parallel_ranges(copier.tiles(), threads, [&](int64_t begin, int64_t end) {
    copier.copy_tiles(plan.to + start[0], plan.from + start[1], begin, end);
  });
}

}  // namespace bten::cpu::BTEN_ISA
