// The methods of Backend::scatter_reduce. scatter_reduce.cu chooses among them.
#pragma once

#include "core/backend.h"

namespace bten::cuda {

// For 32-bit and 64-bit integers.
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
