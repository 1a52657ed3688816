// Calls a bten operator through the dispatcher, so that autograd and tracing see the call.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/stack.h>

#include <string_view>

namespace c10 {
class OperatorHandle;
}

namespace bten::ops {

// `name` is "operator" or "operator.overload".
c10::OperatorHandle find_operator(std::string_view space, std::string_view name);

// Missing trailing arguments take their defaults.
torch::jit::Stack call_with(std::string_view name, torch::jit::Stack arguments);

// For an optional argument: None if `tensor` is undefined.
inline c10::IValue or_none(const at::Tensor& tensor) {
  return tensor.defined() ? c10::IValue(tensor) : c10::IValue();
}

// The first result, if there is one.
template <class... Values>
at::Tensor call(std::string_view name, Values&&... arguments) {
  torch::jit::Stack stack;
  torch::jit::push(stack, std::forward<Values>(arguments)...);
  stack = call_with(name, std::move(stack));
  return stack.empty() ? at::Tensor() : std::move(stack.front()).toTensor();
}

}  // namespace bten::ops
