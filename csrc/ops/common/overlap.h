// Keeps the promise of core/plans.h that inputs and output share no memory. What aten refuses is
// refused; an overlap that aten misses is removed by copying the input.
#pragma once

#include "ops/common/op_context.h"

namespace bten::ops {

// Whether the stretches of memory that two tensors reach share a byte.
bool spans_meet(const Tensor& a, const Tensor& b);

enum class IfExpanded { Refuse, Warn };

// Call before writing to a tensor that the caller supplied.
void check_writable(OpContext& context, const Tensor& out, IfExpanded response);

enum class Overlap {
  Copy,           // aten checks nothing
  Refuse,         // aten refuses any overlap of dense tensors
  RefusePartial,  // the same, but an input that is exactly the output is read before it is written
};

// `input`, or a copy of it if writing to `out` could change it.
Tensor apart_from(OpContext& context, const Tensor& out, const Tensor& input, Overlap rule);

}  // namespace bten::ops
