#include "dispatch/call.h"

#include <ATen/core/dispatch/Dispatcher.h>

namespace bten::ops {

c10::OperatorHandle find_operator(std::string_view space, std::string_view name) {
  const size_t dot = std::min(name.find('.'), name.size());
  const std::string base = std::string(space).append("::").append(name.substr(0, dot));
  const std::string overload(name.substr(std::min(dot + 1, name.size())));
  return c10::Dispatcher::singleton().findSchemaOrThrow(base.c_str(), overload.c_str());
}

torch::jit::Stack call_with(std::string_view name, torch::jit::Stack arguments) {
  const c10::OperatorHandle op = find_operator("bten", name);
  for (const c10::Argument& missing :
       c10::ArrayRef(op.schema().arguments()).slice(arguments.size())) {
    arguments.push_back(missing.default_value().value_or(c10::IValue()));
  }
  op.callBoxed(arguments);
  return arguments;
}

}  // namespace bten::ops
