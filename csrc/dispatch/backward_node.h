// The one kind of node that bten's operators add to autograd's graph.
//
// It derives from Node, as aten's do, and not from torch::autograd::Function, which supports
// neither forward mode nor torch.func.
#pragma once

#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/saved_variable.h>

#include "dispatch/derivative.h"

namespace bten::ops {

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

using Shapes = std::vector<std::vector<AutogradContext::Shape>>;

Shapes shapes_of(std::span<const c10::IValue> arguments);

// A call without its tensors.
struct RecordedCall {
  struct Place {
    size_t argument, item;  // `item` is its place in a list
  };

  // `saved` go to `places`. There is a gradient for each edge, defined if it is `wanted`.
  std::vector<at::Tensor> gradients(const at::Tensor& grad, std::span<const at::Tensor> saved,
                                    const std::vector<bool>& wanted) const;

  const Formulas* formulas = nullptr;
  Shapes shapes;
  torch::jit::Stack values;  // the arguments and results, with undefined tensors
  std::vector<Place> places;
};

class BackwardNode final : public torch::autograd::Node {
 public:
  using variable_list = torch::autograd::variable_list;

  // Keeps what the gradients that are needed will read, before the operator can overwrite it.
  void record(const Formulas& formulas, std::span<const c10::IValue> arguments);
  void record_results(std::span<const c10::IValue> results);

  std::string name() const override { return "bten::" + call_.formulas->functional + " backward"; }
  void release_variables() override;

  // Compiled autograd calls the first to find its graph, and the second to trace a new one.
  void compiled_args(torch::dynamo::autograd::CompiledNodeArgs& args) const override;
  variable_list apply_with_saved(const variable_list& grads,
                                 torch::dynamo::autograd::SwapSavedVariables& swap) override;

 private:
  variable_list apply(variable_list&& grads) override;
  variable_list unpack();
  std::vector<bool> wanted_edges() const;

  RecordedCall call_;
  std::vector<bool> is_read_;
  std::vector<torch::autograd::SavedVariable> saved_;
};

}  // namespace bten::ops
