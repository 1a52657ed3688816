#pragma once

#include "core/backend.h"

namespace bten::cuda {

// Copies host bytes into scratch. They travel as kernel parameters, so a CUDA graph can hold them.
char* upload(const void* from, int64_t bytes, Context& context);

}  // namespace bten::cuda
