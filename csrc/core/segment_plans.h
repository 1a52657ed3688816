// The plans of the segment operators and of message passing. Unlike the others, their indices have
// been checked beforehand, by an IndexCheckPlan or by grouping them.
#pragma once

#include "core/plans.h"

namespace bten {

// Contiguous int32 or int64. Without data, each position is its own value.
struct IndexArray {
  char* data = nullptr;
  int width = 8;

  BTEN_INLINE int64_t operator[](int64_t i) const {
    if (data == nullptr) return i;
    return width == 4 ? Unaligned<int32_t>{data}[i] : Unaligned<int64_t>{data}[i];
  }

  BTEN_INLINE void set(int64_t i, int64_t value) const {
    if (width == 4) {
      reinterpret_cast<int32_t*>(data)[i] = static_cast<int32_t>(value);
    } else {
      reinterpret_cast<int64_t*>(data)[i] = value;
    }
  }
};

// Rows of contiguous elements, if there is data. The stride is in bytes, and may be zero.
struct RowArray {
  char* data = nullptr;
  int64_t stride = 0;

  BTEN_INLINE char* operator[](int64_t row) const { return data + row * stride; }
};

// Faults unless each value lies in [lowest, bound) and, if `rising`, is at least the one before.
struct IndexCheckPlan {
  IndexArray values;
  int64_t count;
  int64_t lowest = 0;
  int64_t bound;
  bool rising = false;
};

// ids[i] = the segment that holds i, or `segments` if none does. For the offsets 1, 1, 3 and a
// count of 4, that is 2, 1, 1, 2.
struct SegmentIdsPlan {
  IndexArray ids;
  int64_t count;
  IndexArray offsets;  // segments + 1 of them, rising, in [0, count]
  int64_t segments;    // may be zero
};

// Keeps only the terms that a maximum or a minimum took. For an edge e from row i to row j, one of
// at_source[i][c] and at_target[j][c] is the extreme, and the other, times scale[e][c / span], is
// the candidate. The edge counts in column c if the candidate equals the extreme or is NaN. Other
// terms are left out, even if they are not finite. Only float32 and float64 plans have ties.
struct Ties {
  RowArray at_source, at_target;  // no data: every term counts
  RowArray scale;                 // optional
  bool scales_source = true;      // the source holds the candidates, even if there is no scale
};

// Segment s holds the entries p from offsets[s] up to offsets[s + 1]. Entry p is the edge
// e = edges[p], from row i = rows[p] to row s. Its term in column c is
//   table[i][c] * weights[e][c / span]
// and out[s][c] combines start[s][c] with those terms.
//
// Narrow floats are computed in float32 and rounded once. Integers wrap. A product is rounded
// before it is added. Bools come only with Max and Min. A NaN wins, and otherwise the first of
// equal extremes stays. The CPU takes the terms in order; a GPU takes them in an order that the
// offsets and the sizes alone decide.
//
// `out` may be `start` or `if_empty`, or `weights` if there are neither offsets nor edges.
struct SegmentPlan {
  Dtype dtype;
  Combine combine = Combine::Sum;
  int64_t segments;
  int64_t entries;  // at least offsets[segments]; may be zero
  int64_t columns;
  int64_t span;  // the columns that share a weight; it divides `columns`
  IndexArray offsets, edges, rows;
  RowArray table;
  int64_t table_rows;
  RowArray weights;  // optional
  RowArray out;
  RowArray start;            // optional; the default is +0, 1 or the extreme that always loses
  RowArray if_empty;         // what a segment with no terms gets, bit for bit
  int64_t skipped_row = -1;  // entries from this row have no terms

  // With Sum: divides by the number of terms, plus 1 if `counts_start`. Integers round down.
  bool mean = false;
  bool counts_start = false;
  IndexArray sizes;  // optional: gets the number of terms of each segment

  // With Max, and no start or weights: gets the row i of each maximum, contiguously, or 0 for a
  // segment with no terms. As in aten's embedding_bag, the first term then always counts and a
  // later one only if it is greater, so a NaN wins only if it comes first.
  IndexArray winners;

  Ties ties;  // with Sum, and no mean
  // With ties, and in place of `table` and `weights`: every term is 1, and with t their total and
  // start's, out[s][c] = shared[s][c] / max(t, 1). That holds for a segment with no terms too.
  RowArray shared;
};

// out[e][h] = the sum of a[a_rows[e]][c] * b[b_rows[e]][c] over the c with c / span == h, in an
// order that `span` alone decides. Floats are computed as above. Products of integers and bools
// wrap in `dtype`, and are added in int64, which is then the dtype of `out`.
struct PairDotPlan {
  Dtype dtype;
  int64_t edges;
  int64_t heads;
  int64_t span;
  RowArray a, b;
  IndexArray a_rows, b_rows;
  char* out;  // contiguous
  Ties ties;  // `a` is the source
};

template <class T>
using DotResult = std::conditional_t<kIsFloat<Real<T>>, T, int64_t>;

}  // namespace bten
