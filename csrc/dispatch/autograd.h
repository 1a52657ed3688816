#pragma once

#include <torch/library.h>

#include "dispatch/derivative.h"

namespace bten::ops {

// The Autograd kernel of the operator `schema`, which returns tensors, writes to `self` or writes
// to `out`. `functional` names the overload that returns tensors. Raises if `derivative` names an
// argument that the schema lacks.
torch::CppFunction autograd_kernel(const c10::FunctionSchema& schema, std::string functional,
                                   const Derivative& derivative);

}  // namespace bten::ops
