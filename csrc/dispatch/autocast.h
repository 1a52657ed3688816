// Autocast kernels, with aten's policies.
#pragma once

#include <torch/library.h>

namespace bten::ops {

enum class Autocast {
  None,
  Lower,         // to the autocast dtype
  Widest,        // to the widest dtype among the arguments
  Float32,       // to float32
  Float32Result  // `dtype=float32`, unless the caller gave a dtype
};

torch::CppFunction autocast_kernel(c10::DeviceType device, Autocast policy);

}  // namespace bten::ops
