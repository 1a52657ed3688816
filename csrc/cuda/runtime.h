// What the launch code needs of torch and of the CUDA runtime.
#pragma once

#include <cstdint>

#include "cuda/tuning.h"

struct CUstream_st;

namespace bten::cuda {

// torch's current stream on the current device, which the driver has set.
CUstream_st* current_stream();

// Raises torch's CUDA error if `status`, a cudaError_t, or the last launch failed.
void check_status(int status);
void check_launch();

// Waits for the current stream.
void copy_to_host(void* to, const void* from, int64_t bytes);

const Tuning& tuning();

}  // namespace bten::cuda
