#include "cpu/pointwise/transform.h"

namespace bten::cpu::BTEN_ISA {

void transform_short_rows(RowsKernel kernel, const RowsCall& call, int64_t lanes, Widths widths) {
  constexpr int64_t kElements = 128;
  alignas(kCacheLine) char buffers[4][kElements * sizeof(Element)];
  const int64_t batch = kElements / lanes;
  for (int64_t first = 0; first < call.rows; first += batch) {
    const int64_t rows = std::min(batch, call.rows - first);
    const auto row = [first](Rows of, int64_t r) { return of.data + (first + r) * of.stride; };
    const auto padded = [&](char* buffer, Rows given, int64_t width) {
      if (width == 0) return Rows{row(given, 0), given.stride};
      std::memset(buffer, 0, rows * lanes * width);
      for (int64_t r = 0; r < rows; ++r) {
        std::memcpy(buffer + r * lanes * width, row(given, r), call.columns * width);
      }
      return Rows{buffer, lanes * width};
    };
    const Rows out{buffers[0], lanes * widths.out};
    kernel({out, padded(buffers[1], call.a, widths.a), padded(buffers[2], call.b, widths.b), lanes,
            rows, call.constants, kAheadInCache, padded(buffers[3], call.c, widths.c)});
    for (int64_t r = 0; r < rows; ++r) {
      std::memcpy(row(call.out, r), out.data + r * out.stride, call.columns * widths.out);
    }
  }
}

}  // namespace bten::cpu::BTEN_ISA
