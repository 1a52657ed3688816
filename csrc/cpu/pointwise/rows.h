// The form of every elementwise kernel: rows of contiguous elements of one dtype.
#pragma once

#include "cpu/vec/elements.h"

namespace bten::cpu::BTEN_ISA {

struct Rows {
  char* data;
  int64_t stride;
};

struct RowsCall {
  Rows out, a, b;
  int64_t columns, rows;
  const Element* constants;
  int64_t ahead = kAheadInCache;  // how far to prefetch
  Rows c{};                       // a third input, which few kernels have
};

using RowsKernel = void (*)(const RowsCall&);

// Calls visit(out, a, b) with the start of each row.
template <class Visit>
BTEN_INLINE void for_each_row(const RowsCall& call, const Visit& visit) {
  Rows out = call.out, a = call.a, b = call.b;
  for (int64_t rows = call.rows; rows > 0; --rows) {
    visit(out.data, a.data, b.data);
    out.data += out.stride;
    a.data += a.stride;
    b.data += b.stride;
  }
}

// How far to prefetch in a tile that is read in strips. Long rows are streams of their own. After
// short ones come those of the next tile.
BTEN_INLINE int64_t ahead_down_columns(Rows tile, int64_t row_bytes, int64_t rows) {
  return row_bytes < kStreamAhead ? rows * tile.stride : kAheadInCache;
}

RowsKernel cast_kernel(Dtype to, Dtype from);

}  // namespace bten::cpu::BTEN_ISA
