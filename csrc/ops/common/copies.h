// The copies that operators make on their way.
#pragma once

#include "ops/common/op_context.h"

namespace bten::ops {

// to = from, which has the same dtype and broadcasts to it.
void copy_into(OpContext& context, const Tensor& to, const Tensor& from);

// With the strides of torch.preserve_format.
Tensor clone(OpContext& context, const Tensor& from);

// Contiguous, and broadcast to `sizes`.
Tensor contiguous_copy(OpContext& context, const Tensor& from, SymIntArrayRef sizes);

// `tensor` itself if it is contiguous, or else a copy that is.
Tensor contiguous(OpContext& context, const Tensor& tensor);

}  // namespace bten::ops
