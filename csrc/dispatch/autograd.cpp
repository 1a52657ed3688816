// One Autograd kernel for every operator, driven by its Derivative.
#include "dispatch/autograd.h"

#include <torch/csrc/autograd/VariableTypeUtils.h>
#include <torch/csrc/autograd/functions/utils.h>

#include "dispatch/arguments.h"
#include "dispatch/backward_node.h"
#include "dispatch/storage.h"

namespace bten::ops {

namespace {

namespace autograd = torch::autograd;
using at::Tensor;
using c10::IValue;

// torch owned nodes by shared_ptr before it moved to intrusive_ptr.
template <class Owner = decltype(autograd::Edge::function), class T = BackwardNode>
auto new_node() {
  if constexpr (std::is_same_v<Owner, std::shared_ptr<autograd::Node>>) {
    return std::shared_ptr<T>(new T, [](T* node) { deleteNode(node); });
  } else {
    return c10::make_intrusive<T>();
  }
}

bool has_tangent(const Tensor& tensor) {
  return tensor._fw_grad(0).defined();
}

Tensor result_tangent(const Formulas& formulas, std::span<const IValue> arguments,
                      std::span<const IValue> results) {
  const bool is_linear = formulas.tangent == nullptr;
  // A formula may save its operands for a backward pass, and the operator is about to change them.
  const auto kept = [&](const Tensor& argument, const Tensor& part) {
    const bool changes = formulas.in_place && argument.is_same(arguments[0].toTensor());
    return changes && !is_linear && at::GradMode::is_enabled() ? part.clone() : part;
  };
  const auto primal_of = [&](const Tensor& tensor) {
    return kept(tensor, has_tangent(tensor) ? tensor._fw_primal(0) : tensor);
  };
  const auto tangent_of = [&](const Tensor& tensor) {
    if (has_tangent(tensor)) return kept(tensor, tensor._fw_grad(0));
    return is_linear ? tensor.new_zeros_symint(tensor.sym_sizes()) : Tensor();
  };

  const Shapes shapes = shapes_of(arguments);
  AutogradContext recorded{&formulas.schema, &shapes, {}, {}};
  for (const IValue& value : arguments) recorded.values.push_back(map_tensors(value, primal_of));
  recorded.tangents = recorded.values;
  for (const Formulas::Input& input : formulas.inputs) {
    const IValue& value = arguments[input.position];
    recorded.tangents[input.position] =
        value.isScalar() ? IValue(0) : map_tensors(value, tangent_of);
  }
  if (is_linear) return call_with(formulas.functional, std::move(recorded.tangents))[0].toTensor();
  recorded.values.insert(recorded.values.end(), results.begin(), results.end());
  return formulas.tangent(recorded);
}

void attach_tangent(const Tensor& result, Tensor tangent, bool in_place) {
  if (tangent.scalar_type() != result.scalar_type()) {
    tangent = call("cast", tangent, result.scalar_type());
  }
  if (in_place && has_tangent(result)) {
    result._fw_grad(0).copy_(tangent);
  } else {
    result._set_fw_grad(tangent.expand_symint(result.sym_sizes()), 0, in_place);
  }
}

class AutogradKernel final : public c10::OperatorKernel {
 public:
  explicit AutogradKernel(Formulas formulas) : formulas_(std::move(formulas)) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                  torch::jit::Stack* stack) {
    const std::span<IValue> arguments = arguments_of(op, *stack);
    bool needs_grad = false, needs_tangent = false;
    const auto inspect = [&](const Tensor& tensor) {
      needs_grad |= tensor.requires_grad();
      needs_tangent |= has_tangent(tensor);
    };
    for (const auto& input : formulas_.inputs) for_each_tensor(arguments[input.position], inspect);
    for (const IValue& out : arguments.last(formulas_.outs)) inspect(out.toTensor());
    needs_grad = needs_grad && at::GradMode::is_enabled();

    const auto run = [&] {
      const at::AutoDispatchBelowAutograd guard;
      op.redispatchBoxed(keys & c10::after_autograd_keyset, stack);
    };
    if (!needs_grad && !needs_tangent) return run();
    check_storages(op.schema(), arguments);  // recording may copy them
    TORCH_CHECK(formulas_.outs == 0, "bten::", formulas_.functional,
                "(): functions with out=... arguments don't support automatic differentiation, but "
                "one of the arguments requires grad.");

    const bool in_place = formulas_.in_place;
    if (in_place) autograd::check_inplace(arguments[0].toTensor(), needs_grad);
    decltype(new_node()) node;
    if (needs_grad) {
      node = new_node();
      node->record(formulas_, arguments);
    }
    // The call consumes its arguments. One in place changes them too, so its tangent comes first.
    const torch::jit::Stack kept(arguments.begin(),
                                 needs_tangent ? arguments.end() : arguments.begin() + 1);
    Tensor tangent = needs_tangent && in_place ? result_tangent(formulas_, kept, {}) : Tensor();

    run();
    const std::span<const IValue> results =
        in_place ? std::span(kept).first(1)
                 : std::span<const IValue>(*stack).last(formulas_.results);
    for (const IValue& other : results.subspan(1)) {
      TORCH_INTERNAL_ASSERT(!autograd::isDifferentiableType(other.toTensor().scalar_type()),
                            "only the first result of an operator can have a derivative");
    }
    const Tensor& result = results[0].toTensor();
    if (!autograd::isDifferentiableType(result.scalar_type())) return;
    if (node && in_place) autograd::rebase_history(result, node);
    if (node && !in_place) autograd::set_history(result, node);
    if (needs_tangent && !in_place) tangent = result_tangent(formulas_, kept, results);
    if (needs_tangent) attach_tangent(result, tangent, in_place);
    if (node) node->record_results(results);
  }

 private:
  Formulas formulas_;
};

}  // namespace

torch::CppFunction autograd_kernel(const c10::FunctionSchema& schema, std::string functional,
                                   const Derivative& derivative) {
  Formulas formulas{schema,
                    std::move(functional),
                    {},
                    derivative.tangent.formula,
                    is_written(schema.arguments().front()),
                    out_count(schema),
                    std::max<size_t>(schema.returns().size(), 1)};
  for (const Gradient& gradient : derivative.gradients) {
    Formulas::Input input{AutogradContext::position_in(schema, gradient.of), &gradient, {}};
    for (const std::string_view name : gradient.reads) {
      input.reads.push_back(AutogradContext::position_in(schema, name));
    }
    for (const std::string_view name : gradient.also_reads.names) {
      input.also_reads.push_back(AutogradContext::position_in(schema, name));
    }
    formulas.inputs.push_back(std::move(input));
  }
  return torch::dispatch(
      c10::DispatchKey::Autograd,
      torch::CppFunction::makeFromBoxedFunctor(std::make_unique<AutogradKernel>(formulas)));
}

}  // namespace bten::ops
