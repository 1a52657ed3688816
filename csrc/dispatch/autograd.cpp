// One Autograd kernel and one graph node for every operator, driven by its Derivative.
//
// The node derives from Node, as aten's do, and not from torch::autograd::Function, which supports
// neither forward mode nor torch.func.
#include "dispatch/autograd.h"

#include <ATen/ops/real.h>
#include <torch/csrc/autograd/VariableTypeUtils.h>
#include <torch/csrc/autograd/functions/utils.h>
#include <torch/csrc/autograd/saved_variable.h>

#include "dispatch/arguments.h"
#include "dispatch/storage.h"
#include "ops/common/shapes.h"

namespace bten::ops {

namespace {

namespace autograd = torch::autograd;
using c10::IValue;
using Shapes = std::vector<std::vector<AutogradContext::Shape>>;

// A Derivative, fitted to one overload.
struct Formulas {
  struct Input {
    size_t position;
    const Gradient* gradient;
    std::vector<size_t> reads, also_reads;
  };

  c10::FunctionSchema schema;
  std::string functional;
  std::vector<Input> inputs;
  Tangent::Formula tangent;
  bool in_place;
  size_t outs, results;
};

bool is_column_major(const Tensor& tensor) {
  return tensor.dim() == 2 && tensor.layout() == c10::kStrided &&
         surely_equal(tensor.sym_stride(0), 1) &&
         surely_equal(tensor.sym_stride(1), tensor.sym_size(0));
}

Shapes shapes_of(std::span<const IValue> arguments) {
  Shapes shapes(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    for_each_tensor(arguments[i], [&](const Tensor& tensor) {
      shapes[i].push_back(
          {Sizes(tensor.sym_sizes()), tensor.scalar_type(), is_column_major(tensor)});
    });
  }
  return shapes;
}

Tensor fitted_to(Tensor grad, const AutogradContext::Shape& input) {
  if (grad.is_complex() && !at::isComplexType(input.dtype)) grad = at::real(grad);
  return cast_to(sum_to_sizes(grad, input.sizes), input.dtype);
}

class Backward final : public autograd::Node {
 public:
  // Keeps what the gradients that are needed will read, before the operator can overwrite it.
  void record(const Formulas& formulas, std::span<const IValue> arguments) {
    formulas_ = &formulas;
    shapes_ = shapes_of(arguments);
    is_read_.resize(arguments.size() + formulas.results);
    autograd::edge_list edges;
    for (const Formulas::Input& input : formulas.inputs) {
      for_each_tensor(arguments[input.position], [&](const Tensor& tensor) {
        edges.push_back(autograd::impl::gradient_edge(tensor));
        if (!tensor.requires_grad()) return;
        for (const size_t position : input.reads) is_read_[position] = true;
        if (input.also_reads.empty() || !input.gradient->also_reads.in_call(arguments)) return;
        for (const size_t position : input.also_reads) is_read_[position] = true;
      });
    }
    set_next_edges(std::move(edges));

    for (size_t i = 0; i < arguments.size(); ++i) {
      values_.push_back(map_tensors(arguments[i], [](const Tensor&) { return Tensor(); }));
      if (!is_read_[i]) continue;
      size_t item = 0;
      for (const IValue& held : items_of(arguments[i])) {
        if (held.isTensor()) {
          const Tensor& tensor = held.toTensor();
          const bool overwritten = formulas.in_place && tensor.is_same(arguments[0].toTensor());
          saved_.push_back({i, item, {overwritten ? tensor.clone() : tensor, false}});
        }
        ++item;
      }
    }
  }

  void record_results(std::span<const IValue> results) {
    for (const IValue& value : results) {
      const Tensor& result = value.toTensor();
      if (is_read_[values_.size()]) {
        saved_.push_back(
            {values_.size(), 0, {result, true, formulas_->in_place && result.is_view()}});
      }
      values_.emplace_back(Tensor());
    }
  }

  std::string name() const override { return "bten::" + formulas_->functional + " backward"; }

  void release_variables() override {
    const std::lock_guard lock(mutex_);
    for (Saved& saved : saved_) saved.variable.reset_data();
  }

 private:
  struct Saved {
    size_t argument, item;  // `item` is its place in a list
    autograd::SavedVariable variable;
  };

  AutogradContext unpack() {
    AutogradContext recorded{&formulas_->schema, &shapes_, {}, {}};
    for (const IValue& value : values_) {
      recorded.values.push_back(value.isList() ? IValue(value.toList().copy()) : value);
    }
    for (const auto& [argument, item, variable] : saved_) {
      IValue& value = recorded.values[argument];
      if (value.isList()) {
        value.toList().set(item, variable.unpack());
      } else {
        value = variable.unpack(getptr());
      }
    }
    return recorded;
  }

  autograd::variable_list apply(autograd::variable_list&& grads) override {
    const std::lock_guard lock(mutex_);
    autograd::variable_list results(num_outputs());
    if (!grads[0].defined()) return results;
    const AutogradContext recorded = unpack();
    size_t edge = 0;
    for (const auto& [position, gradient, reads, also_reads] : formulas_->inputs) {
      const std::vector<AutogradContext::Shape>& inputs = shapes_[position];
      if (task_should_compute_output({{edge, edge + inputs.size()}})) {
        size_t i = 0;
        for_each_tensor(gradient->formula(recorded, grads[0]), [&](const Tensor& grad) {
          if (task_should_compute_output(edge + i)) results[edge + i] = fitted_to(grad, inputs[i]);
          ++i;
        });
      }
      edge += inputs.size();
    }
    return results;
  }

  const Formulas* formulas_ = nullptr;
  Shapes shapes_;
  torch::jit::Stack values_;  // the arguments and results, with undefined tensors
  std::vector<bool> is_read_;
  std::vector<Saved> saved_;
};

// torch owned nodes by shared_ptr before it moved to intrusive_ptr.
template <class Owner = decltype(autograd::Edge::function), class T = Backward>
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
