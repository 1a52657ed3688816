#include "dispatch/backward_node.h"

#include <ATen/ops/real.h>
#include <torch/csrc/dynamo/compiled_autograd.h>

#include "dispatch/arguments.h"
#include "ops/common/shapes.h"

namespace bten::ops {

namespace {

namespace compiled = torch::dynamo::autograd;
using c10::IValue;

bool is_column_major(const Tensor& tensor) {
  return tensor.dim() == 2 && tensor.layout() == c10::kStrided &&
         surely_equal(tensor.sym_stride(0), 1) &&
         surely_equal(tensor.sym_stride(1), tensor.sym_size(0));
}

Tensor fitted_to(Tensor grad, const AutogradContext::Shape& input) {
  if (grad.is_complex() && !at::isComplexType(input.dtype)) grad = at::real(grad);
  return cast_to(sum_to_sizes(grad, input.sizes), input.dtype);
}

// Compiled autograd lets such an argument vary, as it does the sizes. It compiles for any other.
bool is_size_argument(const RecordedCall& call, size_t position) {
  const auto& arguments = call.formulas->schema.arguments();
  return position < arguments.size() && arguments[position].real_type() == c10::SymIntType::get();
}

// What compiled autograd runs. `packed` holds the saved tensors, the shapes' sizes, and then the
// arguments that are sizes.
std::vector<Tensor> gradients_from_packed(RecordedCall call, const std::vector<bool>& wanted,
                                          const Tensor& grad, const std::vector<IValue>& packed) {
  auto next = packed.begin();
  std::vector<Tensor> saved(call.places.size());
  for (Tensor& tensor : saved) tensor = next++->toOptional<Tensor>().value_or(Tensor());
  for (auto& argument : call.shapes) {
    for (AutogradContext::Shape& shape : argument) {
      for (SymInt& size : shape.sizes) size = next++->toSymInt();
    }
  }
  for (size_t i = 0; i < call.values.size(); ++i) {
    if (is_size_argument(call, i)) call.values[i] = *next++;
  }
  return call.gradients(grad, saved, wanted);
}

}  // namespace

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

std::vector<Tensor> RecordedCall::gradients(const Tensor& grad, std::span<const Tensor> saved,
                                            const std::vector<bool>& wanted) const {
  std::vector<Tensor> results(wanted.size());
  if (!grad.defined()) return results;
  AutogradContext recorded{&formulas->schema, &shapes, {}, {}};
  for (const IValue& value : values) {
    recorded.values.push_back(value.isList() ? IValue(value.toList().copy()) : value);
  }
  for (size_t i = 0; i < places.size(); ++i) {
    IValue& value = recorded.values[places[i].argument];
    if (value.isList()) {
      value.toList().set(places[i].item, saved[i]);
    } else {
      value = saved[i];
    }
  }
  int64_t edge = 0;
  for (const Formulas::Input& input : formulas->inputs) {
    const std::vector<AutogradContext::Shape>& inputs = shapes[input.position];
    if (std::count(wanted.begin() + edge, wanted.begin() + edge + std::ssize(inputs), true) > 0) {
      size_t i = 0;
      for_each_tensor(input.gradient->formula(recorded, grad), [&](const Tensor& part) {
        if (wanted[edge + i]) results[edge + i] = fitted_to(part, inputs[i]);
        ++i;
      });
    }
    edge += std::ssize(inputs);
  }
  return results;
}

void BackwardNode::record(const Formulas& formulas, std::span<const IValue> arguments) {
  call_.formulas = &formulas;
  call_.shapes = shapes_of(arguments);
  is_read_.resize(arguments.size() + formulas.results);
  torch::autograd::edge_list edges;
  for (const Formulas::Input& input : formulas.inputs) {
    for_each_tensor(arguments[input.position], [&](const Tensor& tensor) {
      edges.push_back(torch::autograd::impl::gradient_edge(tensor));
      if (!tensor.requires_grad()) return;
      for (const size_t position : input.reads) is_read_[position] = true;
      if (input.also_reads.empty() || !input.gradient->also_reads.in_call(arguments)) return;
      for (const size_t position : input.also_reads) is_read_[position] = true;
    });
  }
  set_next_edges(std::move(edges));

  for (size_t i = 0; i < arguments.size(); ++i) {
    call_.values.push_back(map_tensors(arguments[i], [](const Tensor&) { return Tensor(); }));
    if (!is_read_[i]) continue;
    size_t item = 0;
    for (const IValue& held : items_of(arguments[i])) {
      if (held.isTensor()) {
        const Tensor& tensor = held.toTensor();
        const bool overwritten = formulas.in_place && tensor.is_same(arguments[0].toTensor());
        call_.places.push_back({i, item});
        saved_.emplace_back(overwritten ? tensor.clone() : tensor, false);
      }
      ++item;
    }
  }
}

void BackwardNode::record_results(std::span<const IValue> results) {
  for (const IValue& value : results) {
    const Tensor& result = value.toTensor();
    if (is_read_[call_.values.size()]) {
      call_.places.push_back({call_.values.size(), 0});
      saved_.emplace_back(result, true, call_.formulas->in_place && result.is_view());
    }
    call_.values.emplace_back(Tensor());
  }
}

void BackwardNode::release_variables() {
  const std::lock_guard lock(mutex_);
  for (auto& variable : saved_) variable.reset_data();
}

BackwardNode::variable_list BackwardNode::unpack() {
  variable_list tensors;
  for (const auto& variable : saved_) tensors.push_back(variable.unpack(getptr()));
  return tensors;
}

std::vector<bool> BackwardNode::wanted_edges() const {
  std::vector<bool> wanted(num_outputs());
  for (size_t edge = 0; edge < wanted.size(); ++edge)
    wanted[edge] = task_should_compute_output(edge);
  return wanted;
}

BackwardNode::variable_list BackwardNode::apply(variable_list&& grads) {
  const std::lock_guard lock(mutex_);
  return call_.gradients(grads[0], grads[0].defined() ? unpack() : variable_list(), wanted_edges());
}

void BackwardNode::compiled_args(compiled::CompiledNodeArgs& args) const {
  args.collect(reinterpret_cast<uint64_t>(call_.formulas));
  for (size_t i = 0; i < saved_.size(); ++i) {
    args.collect(static_cast<uint64_t>(call_.places[i].argument));
    args.collect(saved_[i], call_.places[i].argument >= call_.shapes.size());
  }
  for (const auto& argument : call_.shapes) {
    args.collect_size(argument.size());
    for (const AutogradContext::Shape& shape : argument) {
      args.collect(SymIntArrayRef(shape.sizes));
      args.collect(shape.dtype);
      args.collect(shape.is_column_major);
    }
  }
  for (size_t i = 0; i < call_.values.size(); ++i) {
    const IValue& value = call_.values[i];
    args.collect(value.tagKind());
    if (is_size_argument(call_, i)) {
      args.collect(value);
    } else if (value.isScalar()) {
      args.collect(value.toScalar());
    } else {
      args.collect(value, true);
    }
  }
}

BackwardNode::variable_list BackwardNode::apply_with_saved(const variable_list& grads,
                                                           compiled::SwapSavedVariables& swap) {
  const RecordedCall concrete = call_;
  std::vector<IValue> packed;
  std::vector<at::TypePtr> types;
  swap.before(saved_);
  for (const Tensor& tensor : unpack()) {
    packed.push_back(or_none(tensor));
    types.emplace_back(c10::OptionalType::ofTensor());
  }
  swap.after(saved_);
  const auto pack_size = [&](auto& size) {
    swap.before(size);
    packed.emplace_back(size);
    types.emplace_back(c10::SymIntType::get());
    swap.after(size);
  };
  for (auto& argument : call_.shapes) {
    for (AutogradContext::Shape& shape : argument) std::ranges::for_each(shape.sizes, pack_size);
  }
  for (size_t i = 0; i < call_.values.size(); ++i) {
    if (is_size_argument(call_, i)) pack_size(call_.values[i]);
  }

  const auto& compiler = compiled::getPyCompilerInterface();
  const std::string function = compiler->bind_function(
      swap.get_py_compiler(), "BtenBackward",
      [concrete, wanted = wanted_edges()](const variable_list& given,
                                          const std::vector<IValue>& args) {
        return gradients_from_packed(concrete, wanted, given[0], args);
      },
      types, /*is_custom_function=*/true, /*is_traceable=*/true);
  using Metadata = std::vector<std::optional<torch::autograd::InputMetadata>>;
  return compiler->call_function(
      swap.get_py_compiler(), "apply_functional", function, grads, packed,
      compiled::IValuePacker<Metadata>::pack(compiled::get_input_metadata(next_edges())));
}

}  // namespace bten::ops
