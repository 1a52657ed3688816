// torch.compile cannot trace a custom kernel that returns the tensor it wrote to. So an operator
// that writes is a composite over a private twin, `_write_<name>`, that returns nothing and
// has the kernels.
#include "dispatch/registry.h"

#include <ATen/core/LegacyTypeDispatch.h>

#include "dispatch/arguments.h"
#include "dispatch/autograd.h"
#include "dispatch/storage.h"

namespace bten::ops {

namespace {

using c10::DispatchKey;
using torch::CppFunction;
using torch::jit::Stack;

std::string with_overload(const std::string& name, const c10::FunctionSchema& schema) {
  return schema.overload_name().empty() ? name : name + "." + schema.overload_name();
}

// The argument that an operator writes to and returns.
size_t result_position(const c10::FunctionSchema& schema) {
  return schema.arguments().back().is_out() ? schema.arguments().size() - 1 : 0;
}

// torch.compile warns of a writing operator that has an argument named `self`.
c10::FunctionSchema without_self(const c10::FunctionSchema& schema) {
  std::vector<c10::Argument> arguments = schema.arguments();
  c10::Argument& self = arguments.front();
  const c10::AliasInfo* alias = self.alias_info();
  self = c10::Argument("input", self.type(), std::nullopt, std::nullopt, false,
                       alias != nullptr ? std::optional(*alias) : std::nullopt);
  return schema.cloneWithArguments(std::move(arguments));
}

class CallTwin final : public c10::OperatorKernel {
 public:
  explicit CallTwin(const c10::OperatorHandle& twin) : twin_(twin) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet, Stack* stack) {
    c10::IValue result = arguments_of(op, *stack)[result_position(op.schema())];
    twin_.callBoxed(stack);
    if (!op.schema().returns().empty()) stack->push_back(std::move(result));
  }

 private:
  c10::OperatorHandle twin_;
};

class DeviceKernel final : public c10::OperatorKernel {
 public:
  explicit DeviceKernel(c10::KernelFunction driver) : driver_(std::move(driver)) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
    check_storages(op.schema(), arguments_of(op, *stack));
    driver_.callBoxed(op, keys, stack);
  }

 private:
  c10::KernelFunction driver_;
};

// Like aten, this counts the main output alone as modified.
void bump_version(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
  const c10::IValue written = arguments_of(op, *stack)[result_position(op.schema())];
  for_each_tensor(written, [](const at::Tensor& tensor) {
    // This throws for an inference tensor outside inference mode, and should before the write.
    if (tensor.is_inference()) tensor.unsafeGetTensorImpl()->bump_version();
  });
  {
    const at::AutoDispatchBelowADInplaceOrView guard;
    op.redispatchBoxed(keys & c10::after_ADInplaceOrView_keyset, stack);
  }
  for_each_tensor(written,
                  [](const at::Tensor& tensor) { tensor.unsafeGetTensorImpl()->bump_version(); });
}

// torch's own fallback for conjugate and negative views needs a returned tensor to copy back, and
// reads a freed storage.
void resolve_views(const c10::OperatorHandle& op, c10::DispatchKeySet, Stack* stack) {
  std::vector<std::pair<at::Tensor, at::Tensor>> written;
  const c10::Argument* argument = op.schema().arguments().data();
  for (c10::IValue& value : arguments_of(op, *stack)) {
    value = map_tensors(value, [&](const at::Tensor& view) {
      if (!view.is_conj() && !view.is_neg()) return view;
      check_storage(op.schema().name(), argument->name(), view);
      at::Tensor resolved = view.clone();
      if (is_written(*argument)) written.emplace_back(view, resolved);
      return resolved;
    });
    ++argument;
  }
  op.callBoxed(stack);
  for (const auto& [view, resolved] : written) {
    if (view.sym_sizes() != resolved.sym_sizes()) view.resize__symint(resolved.sym_sizes());
    view.copy_(resolved);
  }
}

void register_kernels(torch::Library& library, const c10::FunctionSchema& schema,
                      const std::string& functional, const Driver& driver, const Traits& traits) {
  const std::string name = with_overload(schema.name(), schema);
  const auto add = [&](DispatchKey key, CppFunction kernel) {
    library.impl(name.c_str(), torch::dispatch(key, std::move(kernel)));
  };
  const auto difference =
      c10::findSchemaDifferences(schema.cloneWithRealTypes(driver.kernel.isValidSymUnboxed()),
                                 driver.signature.cloneWithRealTypes());
  TORCH_CHECK(!difference, "bten::", name, ": the driver does not fit the schema: ", *difference);
  for (const DispatchKey key : {DispatchKey::CPU, DispatchKey::CUDA, DispatchKey::Meta}) {
    if (key == DispatchKey::Meta && traits.size_depends_on_data) continue;
    add(key, CppFunction::makeFromBoxedFunctor(std::make_unique<DeviceKernel>(driver.kernel)));
  }
  add(DispatchKey::Conjugate, CppFunction::makeFromBoxedFunction<resolve_views>());
  add(DispatchKey::Negative, CppFunction::makeFromBoxedFunction<resolve_views>());
  add(DispatchKey::Autograd, traits.derivative != nullptr
                                 ? autograd_kernel(schema, functional, *traits.derivative)
                                 : CppFunction::makeFallthrough());
  if (schema.is_mutable()) {
    add(DispatchKey::ADInplaceOrView, CppFunction::makeFromBoxedFunction<bump_version>());
  }
  for (const auto& [device, policy] :
       {std::pair{c10::kCPU, traits.cpu_autocast}, std::pair{c10::kCUDA, traits.cuda_autocast}}) {
    if (policy != Autocast::None) library.impl(name.c_str(), autocast_kernel(device, policy));
  }
}

}  // namespace

c10::OperatorHandle find_operator(std::string_view space, std::string_view name) {
  const size_t dot = std::min(name.find('.'), name.size());
  const std::string base = std::string(space).append("::").append(name.substr(0, dot));
  const std::string overload(name.substr(std::min(dot + 1, name.size())));
  return c10::Dispatcher::singleton().findSchemaOrThrow(base.c_str(), overload.c_str());
}

at::Tensor call_with(std::string_view name, Stack arguments) {
  const c10::OperatorHandle op = find_operator("bten", name);
  for (const c10::Argument& missing :
       c10::ArrayRef(op.schema().arguments()).slice(arguments.size())) {
    arguments.push_back(missing.default_value().value_or(c10::IValue()));
  }
  op.callBoxed(arguments);
  return arguments.empty() ? at::Tensor() : std::move(arguments.front()).toTensor();
}

void define_with(torch::Library& library, const std::string& text, const Driver& driver,
                 const Traits& traits) {
  const c10::FunctionSchema schema = torch::schema(text.c_str());
  std::vector<at::Tag> tags{at::Tag::pt2_compliant_tag};
  if (traits.size_depends_on_data) tags.push_back(at::Tag::dynamic_output_shape);
  library.def(c10::FunctionSchema(schema), std::as_const(tags));

  const std::string& name = schema.name();
  const std::string functional =
      with_overload(name.substr(0, name.find_last_not_of('_') + 1), schema);
  if (!schema.is_mutable()) {
    return register_kernels(library, schema, functional, driver, traits);
  }
  const std::string twin_name = "_write_" + name.substr(name.find_first_not_of('_'));
  const c10::FunctionSchema twin =
      schema.cloneWithName(twin_name, schema.overload_name()).cloneWithReturns({});
  library.def(without_self(twin), std::as_const(tags));
  register_kernels(library, twin, functional, driver, traits);
  for (const DispatchKey key :
       {DispatchKey::CompositeImplicitAutograd, DispatchKey::FuncTorchBatchedDecomposition}) {
    auto forward =
        std::make_unique<CallTwin>(find_operator("bten", with_overload(twin_name, twin)));
    library.impl(with_overload(name, schema).c_str(),
                 torch::dispatch(key, CppFunction::makeFromBoxedFunctor(std::move(forward))));
  }
}

}  // namespace bten::ops
