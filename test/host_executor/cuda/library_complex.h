// Stands in for csrc/cuda/library_complex.h.
#pragma once

#include <complex>

namespace bten::cuda {

namespace complex_library = ::std;

}  // namespace bten::cuda
