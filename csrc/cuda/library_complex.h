// The complex exp, log and tan that aten's CUDA kernels call. Apart from simt.h because it is slow
// to compile; the host executor replaces it too.
#pragma once

#include <thrust/complex.h>

namespace bten::cuda {

namespace complex_library = ::thrust;

}  // namespace bten::cuda
