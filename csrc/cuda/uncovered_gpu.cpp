#include "cuda/uncovered_gpu.h"

#include <cuda_runtime_api.h>

#include <stdexcept>
#include <string>
#include <string_view>

// setup.py writes it, with kBlank wherever the GPU's compute capability belongs.
extern const char bten_uncovered_gpu[];

namespace bten::cuda {

namespace {

constexpr std::string_view kBlank = "{}";

std::string current_capability() {
  int device = 0, major = 0, minor = 0;
  cudaGetDevice(&device);
  cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device);
  cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device);
  return std::to_string(major) + "." + std::to_string(minor);
}

}  // namespace

void explain_uncovered_gpu(int status) {
  // The second is PTX that the driver is too old to compile.
  if (status != cudaErrorNoKernelImageForDevice && status != cudaErrorUnsupportedPtxVersion) return;
  cudaGetLastError();  // or torch would blame its own next launch
  const std::string capability = current_capability();
  std::string message = bten_uncovered_gpu;
  for (size_t at = 0; (at = message.find(kBlank, at)) != std::string::npos;) {
    message.replace(at, kBlank.size(), capability);
  }
  // The drop-in would answer a c10::Error by running aten, and nobody would read this.
  throw std::runtime_error(message);
}

}  // namespace bten::cuda
