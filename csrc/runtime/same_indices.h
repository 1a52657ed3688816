// Comparing an array with a copy that was kept of it, on several threads.
#pragma once

#include "core/segment_plans.h"

namespace bten::cpu {

bool same_bytes(const char* a, const char* b, int64_t count);
// No value of `copy` is negative.
bool same_indices(IndexArray index, const int32_t* copy, int64_t count);

}  // namespace bten::cpu
