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
at::Tensor call_with(std::string_view name, torch::jit::Stack arguments);

template <class... Arguments>
at::Tensor call(std::string_view name, Arguments&&... arguments) {
  torch::jit::Stack stack;
  torch::jit::push(stack, std::forward<Arguments>(arguments)...);
  return call_with(name, std::move(stack));
}

}  // namespace bten::ops
