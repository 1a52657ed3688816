#pragma once

#include "core/backend.h"

namespace bten::cuda {

// Its entries queue kernels on the current stream. Elements are aligned to their full width.
const Backend& backend();

}  // namespace bten::cuda
