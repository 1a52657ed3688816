// A view can outlive its memory: sharding and offloading free a tensor's storage with resize_(0).
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/function_schema.h>

#include <span>

namespace bten::ops {

// Raises if `tensor` has real memory that is too small for its view.
void check_storage(std::string_view op, std::string_view argument, const at::Tensor& tensor);

// The same for every argument but an `out`, which may yet be resized.
void check_storages(const c10::FunctionSchema& schema, std::span<const c10::IValue> arguments);

}  // namespace bten::ops
