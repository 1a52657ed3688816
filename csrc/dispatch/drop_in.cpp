// The drop-in: replaces aten's device kernels, below autograd, by way of dispatch/aten_overrides.h.
// Destroying the library that holds the replacements brings the originals back.
#include <c10/util/ScopeExit.h>
#include <torch/library.h>

#include <atomic>
#include <list>
#include <mutex>

#include "dispatch/arguments.h"
#include "dispatch/aten_overrides.h"
#include "dispatch/call.h"
#include "dispatch/out_argument.h"
#include "dispatch/storage.h"
#include "ops/common/op_context.h"

namespace bten::ops {

namespace {

using c10::DispatchKey;
using torch::jit::Stack;

// On standby the kernels are replaced, but only a thread that insists gets bten's. That is how the
// audit leaves a program's other threads alone.
std::atomic<bool> on_standby = false;
thread_local bool insists = false;
thread_local bool bypassed = false;
thread_local int64_t rerouted_calls = 0;

// Some of aten's kernels see conjugate, negative and zero views unresolved; bten's never do.
bool has_plain_tensors(std::span<const c10::IValue> arguments) {
  constexpr c10::DispatchKeySet kViews(
      {DispatchKey::Conjugate, DispatchKey::Negative, DispatchKey::ZeroTensor});
  bool plain = true;
  for (const c10::IValue& value : arguments) {
    for_each_tensor(value, [&](const auto& tensor) {
      plain &= !tensor.key_set().has_any(kViews);
      // Older versions of torch have named tensors.
      if constexpr (requires { tensor.has_names(); }) plain &= !tensor.has_names();
    });
  }
  return plain;
}

// The kernel of aten's that a route replaces. A thread may still be running the one before.
class Original {
 public:
  void set(c10::SafeKernelFunction kernel) {
    current_ = &kept_.emplace_back(std::move(kernel));
    if (running_ == 0) kept_.erase(kept_.begin(), std::prev(kept_.end()));
  }

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) const {
    ++running_;
    const auto done = c10::make_scope_exit([this] { --running_; });
    current_.load()->callBoxed(op, keys, stack);
  }

 private:
  std::list<c10::SafeKernelFunction> kept_;
  std::atomic<const c10::SafeKernelFunction*> current_ = nullptr;
  mutable std::atomic<int> running_ = 0;
};

// One route on one device.
class OverrideKernel {
 public:
  OverrideKernel(const Route& route, DispatchKey key)
      : route_(route),
        key_(key),
        aten_(find_operator("aten", route.aten)),
        bten_(find_operator("bten", route.bten)) {}

  // Call while aten's kernel is in place.
  void remember_original() { original_.set(aten_.getComputedKernelForDispatchKey(key_)); }

  void operator()(c10::DispatchKeySet keys, Stack* stack) const {
    const std::span<c10::IValue> arguments = arguments_of(aten_, *stack);
    std::optional<c10::IValue> result;
    const bool wanted = !bypassed && (insists || !on_standby.load(std::memory_order_relaxed));
    if (wanted && (route_.accepts == nullptr || route_.accepts(arguments))) {
      result = try_bten(arguments);
    }
    if (!result) return original_(aten_, keys, stack);
    ++rerouted_calls;
    torch::jit::drop(*stack, arguments.size());
    stack->push_back(*std::move(result));
  }

 private:
  std::optional<c10::IValue> try_bten(std::span<const c10::IValue> arguments) const {
    const bool has_out = aten_.schema().arguments().back().is_out();
    Stack stack(arguments.begin(), arguments.end());
    try {
      if (route_.rewrite != nullptr) route_.rewrite(stack);
      if (!has_plain_tensors(stack)) return std::nullopt;
      stack.resize(bten_.schema().arguments().size());
      const auto run = [&] { bten_.redispatchBoxed(c10::DispatchKeySet(key_), &stack); };
      if (has_out && !bten_.schema().is_mutable()) {
        const Tensor& out = arguments.back().toTensor();
        const OutOffer offer(out, stack);
        run();
        if (!deliver(route_.name.c_str(), std::move(stack.front()).toTensor(), out)) {
          return std::nullopt;
        }
      } else {
        run();
      }
    } catch (const c10::NotImplementedError&) {
      return std::nullopt;
    } catch (const c10::Error&) {
      // aten has the last word on an error, unless it could write something before raising, or
      // would read a freed storage.
      if (aten_.schema().is_mutable()) throw;
      check_storages(aten_.schema(), arguments);
      return std::nullopt;
    }
    if (has_out) return arguments.back();
    return stack.empty() ? arguments.front() : std::move(stack.front());
  }

  const Route& route_;
  DispatchKey key_;
  c10::OperatorHandle aten_, bten_;
  Original original_;
};

// The kernels hold no state of their own, so that one which another thread is still running
// outlives its removal.
constexpr size_t kMostRoutes = 128, kDevices = 2;
std::array<OverrideKernel*, kMostRoutes * kDevices> detours;

template <size_t Slot>
void take_detour(const c10::OperatorHandle&, c10::DispatchKeySet keys, Stack* stack) {
  (*detours[Slot])(keys, stack);
}

template <size_t... Slot>
torch::CppFunction kernel_for(size_t slot, std::index_sequence<Slot...>) {
  constexpr std::array kKernels{&torch::CppFunction::makeFromBoxedFunction<take_detour<Slot>>...};
  return kKernels.at(slot)();
}

// torch warns, once, that a kernel is being overridden.
class IgnoreWarnings final : public c10::WarningHandler {
 public:
  void process(const c10::Warning&) override {}
};

void reroute(const std::vector<std::string>& names, const std::vector<std::string>& devices,
             bool standby) {
  static std::mutex mutex;
  // Never destroyed at exit, when the dispatcher may already be gone.
  static auto& library = *new std::optional<torch::Library>;
  for (const std::string& device : devices) {
    TORCH_CHECK_VALUE(device == "cpu" || device == "cuda", "bten: cannot reroute on device ",
                      device);
    OpContext("enable", c10::Device(device));
  }
  const std::lock_guard lock(mutex);
  IgnoreWarnings handler;
  const c10::WarningUtils::WarningHandlerGuard quiet(&handler);
  library.reset();
  on_standby = standby;
  library.emplace(torch::Library::IMPL, "aten", std::nullopt, __FILE__, __LINE__);
  for (size_t slot = 0; slot < routes().size() * kDevices; ++slot) {
    const Route& route = routes()[slot / kDevices];
    const bool is_cpu = slot % kDevices == 0;
    if (std::ranges::count(names, route.name) == 0 ||
        std::ranges::count(devices, is_cpu ? "cpu" : "cuda") == 0)
      continue;
    const DispatchKey key = is_cpu ? DispatchKey::CPU : DispatchKey::CUDA;
    OverrideKernel*& detour = detours.at(slot);
    if (detour == nullptr) detour = new OverrideKernel(route, key);
    detour->remember_original();
    library->impl(
        route.aten.c_str(),
        torch::dispatch(key, kernel_for(slot, std::make_index_sequence<detours.size()>{})));
  }
}

c10::Dict<std::string, c10::List<std::string>> overloads_by_name() {
  c10::Dict<std::string, c10::List<std::string>> overloads;
  for (const Route& route : routes()) {
    overloads.insert(route.name, c10::List<std::string>()).first->value().push_back(route.aten);
  }
  return overloads;
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(bten, library) {
  library.def("_routes() -> Dict(str, str[])", overloads_by_name);
  library.def("_reroute(str[] names, str[] devices, bool standby=False) -> ()", reroute);
  library.def("_insist(bool on) -> bool", [](bool on) { return std::exchange(insists, on); });
  library.def("_bypass(bool on) -> bool", [](bool on) { return std::exchange(bypassed, on); });
  library.def("_rerouted_calls() -> int", [] { return rerouted_calls; });
}

}  // namespace bten::ops
