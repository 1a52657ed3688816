#include "dispatch/storage.h"

#include "dispatch/arguments.h"
#include "ops/common/loops.h"

namespace bten::ops {

namespace {

// Wrappers and fake tensors have sizes, but no memory of their own.
bool has_real_memory(const Tensor& tensor) {
  using enum c10::DispatchKey;
  constexpr c10::DispatchKeySet kWrappers(
      {Functionalize, FuncTorchBatched, Batched, FuncTorchGradWrapper, ZeroTensor});
  const c10::DispatchKeySet keys = tensor.key_set();
  if (keys.has(Python) && !c10::impl::tls_is_dispatch_key_excluded(Python)) return false;
  return keys.has(Dense) && !keys.has_any(kWrappers) && tensor.has_storage() &&
         tensor.storage().device_type() != c10::kMeta;
}

// What the user called: an operator that writes runs as its private twin.
std::string_view public_name(std::string_view name) {
  for (const std::string_view prefix : {"aten::", "bten::", "_write_"}) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  return name;
}

}  // namespace

void check_storage(std::string_view op, std::string_view argument, const Tensor& tensor) {
  if (!has_real_memory(tensor) || tensor.numel() == 0) return;
  const auto held = static_cast<int64_t>(tensor.storage().nbytes());
  const int64_t needed = tensor.storage_offset() * tensor.element_size() + span_bytes(tensor);
  TORCH_CHECK(needed <= held, "bten::", public_name(op), ": ", argument, " needs a storage of ",
              needed, " bytes, but its storage has ", held, ". It has been freed or resized.");
}

void check_storages(const c10::FunctionSchema& schema, std::span<const c10::IValue> arguments) {
  const c10::Argument* argument = schema.arguments().data();
  for (const c10::IValue& value : arguments) {
    for_each_tensor(value, [&](const Tensor& tensor) {
      if (!argument->is_out()) check_storage(schema.name(), argument->name(), tensor);
    });
    ++argument;
  }
}

}  // namespace bten::ops
