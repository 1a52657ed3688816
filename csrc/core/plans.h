// What a driver hands to a back end: pointers and loops, already validated and never empty.
//
// An output shares no memory with an input, except where a plan says that it may be that input.
// On a GPU, data is aligned to its element and no further. On the CPU, a caller's may lie anywhere.
#pragma once

#include <span>

#include "core/dtype.h"
#include "core/loop.h"
#include "core/map_ops.h"
#include "core/unaligned.h"

namespace bten {

// An input marked `on_host` is a single element in host memory, with zero strides, whichever
// device the plan is for. It lives only until the back end returns.

// How a scatter or a reduction makes one element of many. For bools, Sum and Max are `or`, and
// Product and Min are `and`. Max and Min take real dtypes, and core/ordering.h has their rules.
enum class Combine : uint8_t { Sum, Product, Max, Min };

// to = from, bit for bit. Zero strides make it a fill, negative ones a flip.
struct CopyPlan {
  char* to;
  const char* from;
  bool on_host = false;
  int width;     // 1, 2, 4, 8 or 16
  Loop<2> loop;  // to, from; ordered by the strides of `to`
};

// Each of the `rows` contiguous rows of `to` is that row of every piece, end to end.
struct ConcatPlan {
  struct Piece {
    const char* from;
    int64_t row_bytes;  // never zero
    int64_t row_stride;
  };
  char* to;
  int width;
  int64_t rows;
  int64_t row_bytes;
  std::span<const Piece> pieces;
};

// One index tensor: a value for each entry of an IndexPlan.
struct Index {
  Sequence values;  // the first index may have no data: its values are then the entries' numbers
  int width;        // 4 or 8: int32 or int64
  int64_t bound;    // positive; values lie in [lowest, bound), and negative ones count from the end
  Loop<1> target;   // value v adds target.offsets_at(v) to the entry's place in the table
  int dimension;    // for error messages; -1 if the values index the flattened table
  int64_t lowest = 0;  // -bound or 0
};

// Pairs slices of `table`, picked by the indices, with slices of `data`, taken in order. For each
// iteration o of `outer`, entry e and iteration i of `inner`:
//   table + o[0] + sum(index.target at index.values[e]) + i[0]
//   data.data + o[1] + data.loop at e + i[1]
// Different (o, i) never meet in the table unless Context::output_overlaps_itself.
struct IndexPlan {
  char* table;
  int64_t table_bytes;        // from its first element to the end of its last
  bool table_is_dense;        // every one of those bytes belongs to it
  bool table_is_new = false;  // no caller has seen it, so a fault may leave it half written
  Dtype dtype;
  int64_t entries;
  int64_t ignored = -1;  // a scatter may leave out the entries whose indices give this offset
  std::span<const Index> indices;  // at least one
  Sequence data;
  bool on_host = false;            // of `data`, in a scatter
  Combine combine = Combine::Sum;  // in scatter_reduce
  Loop<2> outer;  // table, data: dimensions that lie outside the indexed ones in memory
  Loop<2> inner;  // table, data: the others
};

// Pairs the rows of `dense` where the mask is nonzero with consecutive rows of `packed`.
struct MaskPlan {
  Sequence mask;   // a byte for each position
  Sequence dense;  // the start of a row for each position
  Loop<1> row;     // the elements of a row in `dense`, in packed order: the mask is constant there
  int width;
  char* packed = nullptr;       // contiguous
  int64_t packed_elements = 0;  // what `packed` holds: at least the selection, or it is an error
  void* scan = nullptr;         // set by Backend::scan_mask, and private to the back end
};

// out = mask ? value : in. `out` may be `in`.
struct MaskedFillPlan {
  char* out;
  const char* in;
  const char* mask;
  const char* value;
  bool on_host;  // of `value`
  int width;
  Loop<3> loop;  // out, in, mask; ordered by the strides of `out`
};

// out = op(in...). Each input is cast to `dtype`, the operation runs in working_dtype(op, dtype),
// and its result is rounded to `dtype` and then cast to `out_dtype`. Where the operation's
// Signature says so, Bool stands for `dtype`. For Cast, `dtype` is the input's. `out` may be an
// input that has the same strides and dtype.
struct MapPlan {
  struct Input {
    const char* data = nullptr;  // null past the inputs of the operation
    Dtype dtype{};
    bool on_host = false;
    bool is_scalar = false;  // a single element, cast straight to the working dtype
  };
  MapOp op;
  Dtype dtype;
  char* out;
  Dtype out_dtype;
  Input in[kMostInputs];
  Element constants[2];        // in the working dtype: alpha, or scale and bias
  Loop<1 + kMostInputs> loop;  // out, in...; ordered by the strides of `out`

  // What input `k` and the result are rounded to.
  Dtype input_dtype(int k) const {
    return k == 0 && signature_of(op).first_is_bool ? Dtype::Bool : dtype;
  }
  Dtype result_dtype() const { return signature_of(op).gives_bool ? Dtype::Bool : dtype; }
};

// Combines a over `reduced`, for each iteration of `kept`.
//
// Sum: the terms are a, or a * b. They are cast from `in_dtype` to `dtype` and added in
// Total<dtype, device>, in an order that the loops alone decide. The total is divided by the number
// of terms if `mean`, and cast to `out_dtype`.
//
// Max and Min: the three dtypes are one, and there is no `b`. Zeros differ, unless `positions` asks
// for the first iteration of `reduced` that has the extreme. `out` then gets that very element, and
// `positions` takes the place of b in `kept`.
struct ReducePlan {
  char* out;
  const char* a;
  const char* b = nullptr;
  Dtype in_dtype;  // equal to `dtype` if there is a `b`
  Dtype dtype;
  Dtype out_dtype;
  bool mean = false;               // floating and complex `dtype` only
  Loop<3> kept;                    // a, b, out; ordered by stride
  Loop<2> reduced;                 // a, b; ordered by stride, unless there are `positions`
  Combine combine = Combine::Sum;  // not Product
  char* positions = nullptr;       // int64
};

// out[o][i][c] = in[o][0][c] + ... + in[o][i][c], where both are contiguous and real. The terms are
// cast to Total<dtype, device> and added to +0, and each sum is cast to `dtype`. The CPU gives the
// bits of adding them in order; a GPU adds in an order that the sizes alone decide. `out` may be
// `in`.
struct CumulatePlan {
  char* out;
  Dtype dtype;
  const char* in;
  Dtype in_dtype;  // `dtype`, or if that is int64, any integer type or bool
  int64_t outer, length, inner;
};

// Sorts the numbers from 0 to `count` by their keys, and those with one key in rising order. Group
// g is order[offsets[g]] to order[offsets[g + 1] - 1]. For the keys 2, 0, 2 and a bound of 3,
// `order` is 1, 0, 2 and `offsets` is 0, 1, 1, 3.
struct GroupPlan {
  const char* keys;  // contiguous; one outside [0, bound) is a fault
  int key_width;     // 4 or 8: int32 or int64
  int64_t count;
  int64_t bound;
  int width;  // of the elements of the outputs: 8, or 4 if `count` and `bound` fit int32
  char* order;
  char* offsets = nullptr;      // bound + 1 of them, if they are wanted
  char* sorted_keys = nullptr;  // likewise, `count` of them
};

// out = a @ b for bool, integers and real narrow floats. Floats add in float32 and round once,
// integers wrap, bools are or-of-ands. Each matrix of `out` is contiguous.
struct GemmPlan {
  struct Matrix {
    const char* data;
    int64_t row_stride;
    int64_t column_stride;
  };
  Dtype dtype;
  char* out;  // m by n
  Matrix a;   // m by k
  Matrix b;   // k by n
  int64_t m, n, k;
  Loop<3> batch;            // out, a, b
  bool keeps_sums = false;  // on the CPU only: `out` gets the sums, before they are rounded

  // The CPU has loops of their own for a few rows or columns by an operand with long contiguous
  // lines.
  static constexpr int64_t kLongSide = 64, kFewLines = 16;
  bool dots_rows_of_a() const {
    return n <= kFewLines && k >= kLongSide && a.column_stride == width_of(dtype);
  }
  bool dots_columns_of_b() const {
    return m <= kFewLines && k >= kLongSide && b.row_stride == width_of(dtype);
  }
  bool is_wide() const {
    return m <= 8 && std::min(n, k) >= kLongSide && b.column_stride == width_of(dtype);
  }
};

// One step of core/loss_scaling.h. The outputs may be the inputs.
struct UpdateScalePlan {
  float* scale_out;
  int32_t* tracker_out;
  const float* scale;
  const int32_t* tracker;
  const float* found_inf;
  double growth_factor;
  double backoff_factor;
  int64_t growth_interval;
};

// Sets *found_inf to 1 if any element is not finite, and multiplies each by *inverse_scale in
// compute_dtype(dtype).
struct UnscalePlan {
  struct Gradient {
    char* data;  // contiguous
    int64_t count;
    Dtype dtype;  // real floating
  };
  std::span<const Gradient> gradients;
  float* found_inf;
  const float* inverse_scale;
};

}  // namespace bten
