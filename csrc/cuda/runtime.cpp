#include "cuda/runtime.h"

#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAStream.h>

#include "cuda/uncovered_gpu.h"

namespace bten::cuda {

CUstream_st* current_stream() {
  return c10::cuda::getCurrentCUDAStream().stream();
}

void check_status(int status) {
  explain_uncovered_gpu(status);
  C10_CUDA_CHECK(static_cast<cudaError_t>(status));
}

void check_launch() {
  check_status(cudaGetLastError());
}

void copy_to_host(void* to, const void* from, int64_t bytes) {
  // torch's wrapper also honours torch.cuda.set_sync_debug_mode.
  c10::cuda::memcpy_and_sync(to, from, bytes, cudaMemcpyDeviceToHost, current_stream());
}

const Tuning& tuning() {
  static constexpr Tuning kDefaults;
  return kDefaults;
}

}  // namespace bten::cuda
