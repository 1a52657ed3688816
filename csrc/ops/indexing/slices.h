// A vector of indices that names whole slices along one dimension, which is counted from the front.
#pragma once

#include "ops/common/op_context.h"

namespace bten::ops {

Sizes without(SymIntArrayRef sizes, int64_t dim);

void check_vector_index(const OpContext& context, const Tensor& index);

// That `source` has a slice of `out` for each value of `index`.
void check_slices(const OpContext& context, const Tensor& out, int64_t dim, const Tensor& index,
                  const Tensor& source);

// The index of a scatter or a gather that moves those slices, whose sizes together are `sizes`.
Tensor expanded_over_slices(const Tensor& index, int64_t dim, SymIntArrayRef sizes);

}  // namespace bten::ops
