// The calls of aten's indexing operators that the drop-in takes.
#pragma once

#include <ATen/core/Tensor.h>

#include "dispatch/aten_overrides.h"

namespace bten::ops {

// bten takes int32 here, but aten's refusal has to stay.
template <int Position>
bool has_int64_index(Arguments arguments) {
  return arguments[Position].toTensor().scalar_type() == at::kLong;
}

// aten lets some indices into an empty tensor pass.
inline bool has_elements(Arguments arguments) {
  return arguments[0].toTensor().numel() != 0;
}

// For operators whose CUDA kernels in aten add in float32 and repeatably, and should be no slower.
inline bool is_on_cpu(Arguments arguments) {
  return arguments[0].toTensor().is_cpu();
}

// Each of these is false where aten's atomics on a GPU should win.
bool is_worth_index_add(Arguments arguments);
bool is_worth_scatter_add(Arguments arguments);
bool is_worth_putting(Arguments arguments);

}  // namespace bten::ops
