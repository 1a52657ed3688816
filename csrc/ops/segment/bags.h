// What embedding_bag and its derivatives share.
#pragma once

#include "dispatch/derivative.h"

namespace bten::ops {

// aten's numbers.
enum class BagMode : int64_t { Sum, Mean, Max };

const Derivative& embedding_bag_derivative();

}  // namespace bten::ops
