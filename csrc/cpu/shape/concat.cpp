// Joins rows end to end, writing each part of the output while it is in the cache.
#include "cpu/kernels.h"
#include "cpu/shape/moves.h"
#include "cpu/shape/tile_copier.h"

namespace bten::cpu::BTEN_ISA {

namespace {

constexpr int64_t kBandBytes = int64_t{16} * 1024;

// Fills bytes [begin, end) of the output.
void concat_bytes(const ConcatPlan& plan, int64_t begin, int64_t end) {
  for (int64_t row = begin / plan.row_bytes; row * plan.row_bytes < end; ++row) {
    int64_t start = row * plan.row_bytes;
    for (const ConcatPlan::Piece& piece : plan.pieces) {
      const int64_t first = std::max(start, begin), last = std::min(start + piece.row_bytes, end);
      if (first < last) {
        const char* from = piece.from + row * piece.row_stride + (first - start);
        with_move(last - first, [&](auto move) BTEN_LAMBDA { move(plan.to + first, from); });
      }
      start += piece.row_bytes;
    }
  }
}

void concat_short_rows(const ConcatPlan& plan, int threads, Context& context) {
  const int64_t block = kBandBytes / plan.row_bytes, blocks = divide_up(plan.rows, block);
  const auto pieces = static_cast<int64_t>(plan.pieces.size());
  auto* copiers = context.scratch_array<TileCopier>(pieces);
  for (int64_t i = 0; i < pieces; ++i) {
    const ConcatPlan::Piece& piece = plan.pieces[i];
    new (copiers + i)
        TileCopier(plan.width, {plan.width, plan.width}, {plan.row_bytes, piece.row_stride},
                   piece.row_bytes / plan.width, std::min(block, plan.rows), blocks);
  }
  parallel_ranges(plan.rows, threads, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; row += block) {
      char* to = plan.to + row * plan.row_bytes;
      for (int64_t i = 0; i < pieces; ++i) {
        const ConcatPlan::Piece& piece = plan.pieces[i];
        copiers[i](to, piece.from + row * piece.row_stride, piece.row_bytes / plan.width,
                   std::min(block, end - row));
        to += piece.row_bytes;
      }
    }
  });
}

}  // namespace

void concat(const ConcatPlan& plan, Context& context) {
  constexpr int64_t kManyRows = 16;
  const int64_t bytes = plan.rows * plan.row_bytes;
  const int threads = threads_for(2 * bytes, bytes);
  if (plan.rows >= kManyRows && plan.row_bytes * 4 <= kBandBytes) {
    return concat_short_rows(plan, threads, context);
  }
  parallel_ranges(bytes, threads,
                  [&](int64_t begin, int64_t end) { concat_bytes(plan, begin, end); });
}

}  // namespace bten::cpu::BTEN_ISA
