#include "cuda/bisection.h"
#include "cuda/entries.h"
#include "cuda/grid.h"
#include "cuda/offset_calculator.h"
#include "cuda/pack.h"

namespace bten::cuda {
namespace {

constexpr int kPiecesPerLaunch = 64;

// Threads follow the output, so its writes are coalesced however narrow the pieces are.
template <class W>
struct Concat {
  static constexpr int kUnroll = 4;
  struct Piece {
    const char* from;
    int64_t row_stride;
    int64_t begin, end;  // its bytes in a row of the output
  };
  char* to;
  OffsetCalculator<3> calculator;  // to, byte in the row, row
  int64_t words;
  int count;
  Piece pieces[kPiecesPerLaunch];

  BTEN_DEVICE void operator()() const {
    for_each_batch<kUnroll>(words, [&](Batch<kUnroll> batch) {
      const auto at = calculator.at(batch.positions());
      const auto fetched = each<kUnroll>([&](int step) {
        const int64_t byte = at[step][1], row = at[step][2];
        const Piece& piece = pieces[part_at(pieces, count, byte)];
        return load<W>(piece.from + row * piece.row_stride + (byte - piece.begin));
      });
      batch.for_each([&](int step) { store(to + at[step][0], fetched[step]); });
    });
  }
};

// Returns where the next pieces go.
char* concat_some(char* to, std::span<const ConcatPlan::Piece> pieces, const ConcatPlan& plan,
                  Context& context) {
  const bool has_rows = plan.rows > 1;
  uint64_t bits = address_bits(to) | (has_rows ? plan.row_bytes : 0);
  for (const auto& piece : pieces) {
    bits |= address_bits(piece.from) | piece.row_bytes | (has_rows ? piece.row_stride : 0);
  }
  int64_t bytes = 0;
  with_word(access_bytes(bits), [&]<class W>(W) {
    constexpr int64_t kWidth = sizeof(W);
    Concat<W> kernel{};
    for (const auto& piece : pieces) {
      kernel.pieces[kernel.count++] = {piece.from, piece.row_stride, bytes,
                                       bytes + piece.row_bytes};
      bytes += piece.row_bytes;
    }
    Loop<3> loop;
    loop.add_outer(bytes / kWidth, {kWidth, kWidth, 0});
    loop.add_outer(plan.rows, {plan.row_bytes, 0, 1});
    kernel.to = to;
    kernel.calculator = OffsetCalculator<3>(loop, context);
    kernel.words = loop.count();
    launch(grid_for(kernel.words, Concat<W>::kUnroll * kBlockSize), kernel);
  });
  return to + bytes;
}

}  // namespace

void concat(const ConcatPlan& plan, Context& context) {
  char* to = plan.to;
  for (size_t first = 0; first < plan.pieces.size(); first += kPiecesPerLaunch) {
    const size_t count = std::min<size_t>(plan.pieces.size() - first, kPiecesPerLaunch);
    to = concat_some(to, plan.pieces.subspan(first, count), plan, context);
  }
}

}  // namespace bten::cuda
