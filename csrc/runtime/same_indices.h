// Compares an index with an int32 copy of one, at the speed of memory.
#pragma once

#include "core/segment_plans.h"

namespace bten::cpu {

// No value of `copy` is negative.
bool same_indices(IndexArray index, const int32_t* copy, int64_t count);

}  // namespace bten::cpu
