// The entries of an index, grouped by their values.
#pragma once

#include "ops/common/op_context.h"

namespace bten::ops {

// As in GroupPlan. Both are int32 if that is enough, and otherwise int64.
struct Grouping {
  Tensor order, offsets;
};

// `keys` is a vector of int32 or int64 in [0, bound).
Grouping group_by_key(OpContext& context, const Tensor& keys, const SymInt& bound);

}  // namespace bten::ops
