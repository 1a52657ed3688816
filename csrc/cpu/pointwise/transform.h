// The loop of every kernel that makes each element of a row from the same element of its inputs.
#pragma once

#include "cpu/pointwise/rows.h"

namespace bten::cpu::BTEN_ISA {

// The bytes of an element of each operand; 0 if it is unused, or one element serves a whole row.
struct Widths {
  int out, a, b = 0, c = 0;
};

// Runs `kernel` on copies of the rows, padded to `lanes` elements.
void transform_short_rows(RowsKernel kernel, const RowsCall& call, int64_t lanes, Widths widths);

// The distance to what will soon be wanted, stepping over gaps between rows.
BTEN_INLINE int64_t stream_distance(const RowsCall& call, Rows rows, int width, int out_width) {
  if (width == 0) return 0;
  // A wide input is read in bursts of lines, which no processor follows well by itself.
  if (call.ahead == 0 && width > 2 * out_width) return kAheadInCache;
  const int64_t bytes = call.columns * width;
  constexpr int64_t kPastGaps = 2048;  // in the cache too, since the hardware does not cross them
  if (call.rows == 1 || rows.stride == bytes || bytes >= kPastGaps) return call.ahead;
  return rows.stride * (kPastGaps >> std::bit_width(static_cast<uint64_t>(bytes - 1)));
}

// A `write` for results that are already in their stored form.
inline constexpr auto kStoreBits = [](char* out, auto bits) BTEN_LAMBDA { store(out, bits); };

// The body of `kernel`: write(out, compute(a, b, c)) for `Lanes` elements at a time.
//
// Prefetching the output lifts even a plain copy. With narrow vectors, prefetching an input repays
// its instructions only if it is most of the traffic or `compute` is slow.
template <int Lanes, Widths W, bool IsSlow = false, class Compute, class Write>
BTEN_INLINE void transform_rows(RowsKernel kernel, const RowsCall& call, const Compute& compute,
                                const Write& write) {
  const int64_t last = call.columns - Lanes;
  if (last < 0) return transform_short_rows(kernel, call, Lanes, W);
  const int64_t out_ahead = stream_distance(call, call.out, W.out, W.out);
  const int64_t a_ahead = stream_distance(call, call.a, W.a, W.out);
  const int64_t b_ahead = stream_distance(call, call.b, W.b, W.out);
  const int64_t c_ahead = stream_distance(call, call.c, W.c, W.out);
  Rows third = call.c;
  for_each_row(call, [&](char* out, const char* a, const char* b) BTEN_LAMBDA {
    const char* c = std::exchange(third.data, third.data + third.stride);
    // The last vector overlaps the one before it, so it is read first in case `out` is an input.
    const auto tail = compute(a + last * W.a, b + last * W.b, c + last * W.c);
    for (int64_t i = 0; i < last; i += Lanes) {
      prefetch_lines<Lanes * W.out>(out + i * W.out + out_ahead);
      if (BTEN_AVX512 || IsSlow || W.a > W.out) prefetch_lines<Lanes * W.a>(a + i * W.a + a_ahead);
      if (BTEN_AVX512 || W.b > W.out) prefetch_lines<Lanes * W.b>(b + i * W.b + b_ahead);
      if (BTEN_AVX512) prefetch_lines<Lanes * W.c>(c + i * W.c + c_ahead);
      write(out + i * W.out, compute(a + i * W.a, b + i * W.b, c + i * W.c));
    }
    write(out + last * W.out, tail);
  });
}

}  // namespace bten::cpu::BTEN_ISA
