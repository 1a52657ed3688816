// Tensors as the rows and index arrays of core/segment_plans.h.
#pragma once

#include "ops/common/fill_value.h"

namespace bten::ops {

// The product of the sizes from dimension `first` on.
SymInt elements_from(SymIntArrayRef sizes, int64_t first);

// Whether each slice along the first dimension is contiguous.
bool has_contiguous_rows(const Tensor& tensor);

// If `index` names whole rows of `table` that are worth taking one at a time, its value for each.
// Otherwise it is undefined.
Tensor index_of_rows(SymIntArrayRef table, int64_t dim, const Tensor& index, int64_t width);

// Of a contiguous tensor; an undefined one counts 0, 1, 2 and so on.
IndexArray index_array(const Tensor& index);

// Any integers, as contiguous int32 or int64. A uint64 past the range of those becomes negative.
Tensor as_index(OpContext& context, const Tensor& integers);

// That `index` is a vector of int32 or int64 on the call's device.
void check_index_vector(const OpContext& context, const Tensor& index, const char* name);

// Makes the copies that a plan needs, and keeps them for as long as it lives.
class RowOperands {
 public:
  RowOperands(OpContext& context, ScalarType type) : context_(context), type_(type) {}

  // The slices of `tensor` along its first dimension, in the plan's dtype. None if it is undefined.
  RowArray rows(const Tensor& tensor);
  // One row, repeated without end.
  RowArray constant_rows(const FillValue& value, int64_t columns);
  // Raises unless each value lies in [0, bound).
  IndexArray checked_index(const Tensor& index, int64_t bound, const char* name);

 private:
  OpContext& context_;
  ScalarType type_;
  c10::SmallVector<Tensor, 6> kept_;
};

// Rows that a kernel writes, which have to be contiguous.
RowArray result_rows(const Tensor& out);

// Runs `plan` on the values of `index`, which is contiguous.
void check_values(OpContext& context, const Tensor& index, const char* name, IndexCheckPlan plan);

}  // namespace bten::ops
