#include "dispatch/autocast.h"

#include <ATen/autocast_mode.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include "dispatch/arguments.h"
#include "dispatch/storage.h"

namespace bten::ops {

namespace {

namespace autocast = at::autocast;

class AutocastKernel final : public c10::OperatorKernel {
 public:
  AutocastKernel(c10::DeviceType device, Autocast policy) : device_(device), policy_(policy) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet, torch::jit::Stack* stack) {
    const c10::impl::ExcludeDispatchKeyGuard once(
        autocast::get_autocast_dispatch_key_from_device_type(device_));
    const std::span<c10::IValue> arguments = arguments_of(op, *stack);
    if (policy_ == Autocast::Float32Result) {
      const bool eligible = autocast::is_eligible(arguments.front().toTensor(), device_);
      if (eligible && arguments.back().isNone()) arguments.back() = at::kFloat;
    } else {
      check_storages(op.schema(), arguments);
      const at::ScalarType type = target(arguments);
      for (c10::IValue& value : arguments) {
        value = map_tensors(value, [&](const at::Tensor& tensor) {
          return autocast::cached_cast(type, tensor, device_);
        });
      }
    }
    op.callBoxed(stack);
  }

 private:
  at::ScalarType target(std::span<const c10::IValue> arguments) const {
    if (policy_ == Autocast::Float32) return at::kFloat;
    at::ScalarType type = autocast::get_lower_precision_fp_from_device_type(device_);
    if (policy_ == Autocast::Lower) return type;
    for (const c10::IValue& value : arguments) {
      for_each_tensor(value, [&](const at::Tensor& tensor) {
        type = autocast::prioritize(type, tensor, device_);
      });
    }
    return type;
  }

  c10::DeviceType device_;
  Autocast policy_;
};

}  // namespace

torch::CppFunction autocast_kernel(c10::DeviceType device, Autocast policy) {
  return torch::dispatch(
      autocast::get_autocast_dispatch_key_from_device_type(device),
      torch::CppFunction::makeFromBoxedFunctor(std::make_unique<AutocastKernel>(device, policy)));
}

}  // namespace bten::ops
