// The entries of the CUDA back end. core/backend.h says what each does.
#pragma once

#include "core/backend.h"

namespace bten::cuda {

BTEN_FOR_EACH_ENTRY(BTEN_DECLARE_ENTRY)

}  // namespace bten::cuda
