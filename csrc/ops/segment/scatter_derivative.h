#pragma once

#include "dispatch/derivative.h"

namespace bten::ops {

const Derivative& scatter_reduce_derivative();
const Derivative& index_reduce_derivative();

}  // namespace bten::ops
