#pragma once

namespace bten::cuda {

// Raises, with the command to rebuild, if `status` (a cudaError_t) means that this build has no
// code for the current GPU.
void explain_uncovered_gpu(int status);

}  // namespace bten::cuda
