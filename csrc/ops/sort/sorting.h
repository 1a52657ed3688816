// Sorting on tensors, for the operators that are made of it.
#pragma once

#include "ops/common/op_context.h"

namespace bten::ops {

// Fills the results with the first of `self` along `dim`, as many as they hold. They are dense and
// have the same strides. `values` may be undefined if all are kept.
void sort_into(OpContext& context, const Tensor& self, int64_t dim, bool descending,
               const Tensor& values, const Tensor& positions);

}  // namespace bten::ops
