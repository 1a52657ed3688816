// The methods of Backend::scatter_reduce. scatter_reduce.cu chooses among them.
#pragma once

#include "core/backend.h"

namespace bten::cuda {

// Calls `visit(I{})` and returns true if `dtype` is scattered by atomics. For a narrower integer,
// an atomic on the enclosing 32 bits would touch memory outside the table. Among floats, the order
// would decide how a sum rounds and which zero is an extreme.
template <class Visit>
bool with_atomic_type(Dtype dtype, const Visit& visit) {
  return with_type_among<int32_t, uint32_t, int64_t, uint64_t>(dtype, visit);
}

// For those dtypes.
void add_atomically(const IndexPlan& plan, Context& context);
void keep_extremes_atomically(const IndexPlan& plan, Context& context);

// For a plan whose data is on the device.
void multiply_sorted(const IndexPlan& plan, Context& context);
void keep_extremes_sorted(const IndexPlan& plan, Context& context);

// For a real plan whose data is on the device, and which scatter_path.h says that they can take.
void add_small(const IndexPlan& plan, Context& context);
void add_shared(const IndexPlan& plan, Context& context);
void add_listed(const IndexPlan& plan, Context& context);
void add_sorted(const IndexPlan& plan, Context& context);

}  // namespace bten::cuda
