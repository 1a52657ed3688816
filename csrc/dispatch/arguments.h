// The arguments of a boxed call.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <span>

namespace bten::ops {

inline std::span<c10::IValue> arguments_of(const c10::OperatorHandle& op,
                                           torch::jit::Stack& stack) {
  return std::span(stack).last(op.schema().arguments().size());
}

inline bool is_written(const c10::Argument& argument) {
  return argument.alias_info() != nullptr && argument.alias_info()->isWrite();
}

// How many `out` arguments end the schema.
inline size_t out_count(const c10::FunctionSchema& schema) {
  return std::ranges::count_if(schema.arguments(), &c10::Argument::is_out);
}

// The arguments that an operator writes to and returns: its `out`s, or else its first.
template <class Value>
std::span<Value> written_results(const c10::FunctionSchema& schema, std::span<Value> arguments) {
  const size_t outs = out_count(schema);
  return outs != 0 ? arguments.last(outs) : arguments.first(1);
}

// The items of a list; any other value is its own one item.
inline c10::ArrayRef<c10::IValue> items_of(const c10::IValue& value) {
  return value.isList() ? value.toListRef() : c10::ArrayRef<c10::IValue>(&value, 1);
}

// Calls visit(tensor) for a tensor, or for each one in a list of tensors or optional tensors.
template <class Visit>
void for_each_tensor(const c10::IValue& value, const Visit& visit) {
  for (const c10::IValue& item : items_of(value)) {
    if (item.isTensor() && item.toTensor().defined()) visit(item.toTensor());
  }
}

// `value` with each of those tensors replaced. A list is copied, since the caller shares it.
template <class Replace>
c10::IValue map_tensors(const c10::IValue& value, const Replace& replace) {
  if (value.isTensor() && value.toTensor().defined()) return replace(value.toTensor());
  if (!value.isList()) return value;
  c10::impl::GenericList list(value.toList().elementType());
  for (const c10::IValue& item : value.toListRef()) list.push_back(map_tensors(item, replace));
  return list;
}

}  // namespace bten::ops
