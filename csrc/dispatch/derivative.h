// How an operator states its derivative. dispatch/autograd.cpp does the rest.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/function_schema.h>
#include <ATen/core/stack.h>

#include <span>
#include <string_view>
#include <vector>

#include "dispatch/call.h"

namespace bten::ops {

// What is left of an operator's call when a formula runs. Arguments go by their schema names.
class AutogradContext {
 public:
  struct Shape {
    c10::SymDimVector sizes;
    at::ScalarType dtype;
    bool is_column_major;
  };

  // Any argument but a tensor that the formula did not ask to read. The results are "result",
  // "result1" and so on.
  const c10::IValue& operator[](std::string_view name) const { return values[position(name)]; }
  const at::Tensor& tensor(std::string_view name) const { return (*this)[name].toTensor(); }
  // Undefined if the argument is None.
  at::Tensor optional(std::string_view name) const {
    return (*this)[name].isNone() ? at::Tensor() : tensor(name);
  }
  at::Scalar scalar(std::string_view name) const { return (*this)[name].toScalar(); }
  bool has(std::string_view name) const { return schema->argumentIndexWithName(name).has_value(); }

  // Of every tensor argument, read or not.
  const std::vector<Shape>& shapes_of(std::string_view name) const {
    return (*shapes)[position(name)];
  }
  c10::SymIntArrayRef sizes(std::string_view name) const { return shapes_of(name)[0].sizes; }

  // In forward mode. Undefined if the argument has none: zeros would turn an infinity into NaN.
  at::Tensor tangent(std::string_view name) const {
    const c10::IValue& value = tangents[position(name)];
    return value.isNone() ? at::Tensor() : value.toTensor();
  }

  size_t position(std::string_view name) const { return position_in(*schema, name); }
  // The results follow the arguments. Raises for a name that is neither.
  static size_t position_in(const c10::FunctionSchema& schema, std::string_view name);

  const c10::FunctionSchema* schema;
  const std::vector<std::vector<Shape>>* shapes;
  torch::jit::Stack values, tangents;
};

// Where an overload takes the argument as a Scalar, the formula is skipped.
struct Gradient {
  std::string_view of;
  std::vector<std::string_view> reads;  // the tensors to keep for it
  // A tensor, or a list of them for a list. It may still be broadcast, or of a promoted dtype.
  c10::IValue (*formula)(const AutogradContext& call, const at::Tensor& grad);
  // Tensors that it reads only in some calls. Keeping one forbids later writes to it.
  struct {
    bool (*in_call)(std::span<const c10::IValue> arguments) = nullptr;
    std::vector<std::string_view> names;
  } also_reads;
};

// The operator is linear in the arguments that have gradients, so it is applied to their tangents.
inline constexpr struct Linear {
} kLinear;

// NOLINTBEGIN(google-explicit-constructor)
struct Tangent {
  // It can read the results, unless the operator has an in-place form.
  using Formula = at::Tensor (*)(const AutogradContext& call);
  Tangent(Formula formula) : formula(formula) {}
  Tangent(Linear) {}

  Formula formula = nullptr;
};
// NOLINTEND(google-explicit-constructor)

// Of the first result. Any others, such as the positions beside maxima, have to be integers.
struct Derivative {
  std::vector<Gradient> gradients;
  Tangent tangent;
};

inline c10::IValue unchanged(const AutogradContext&, const at::Tensor& grad) {
  return grad;
}

// Zeros of any size that take no memory, as the `self` of a functional scatter.
inline at::Tensor zeros_to_scatter_into(const at::Tensor& grad, c10::SymIntArrayRef sizes) {
  return grad.new_zeros({}).expand_symint(sizes);
}

// a * b and a / b, where `b` is a tensor or a number.
at::Tensor times(const at::Tensor& a, const c10::IValue& b);
at::Tensor over(const c10::IValue& a, const c10::IValue& b);

// a * mask. torch promotes no float8 with a bool.
at::Tensor times_mask(const at::Tensor& a, const at::Tensor& mask);

// The tangent of operator `name`, which is linear in each of two arguments.
at::Tensor product_rule(const AutogradContext& saved, std::string_view name, std::string_view a,
                        std::string_view b);

// a + b, either of which may be undefined.
at::Tensor sum_of(const at::Tensor& a, const at::Tensor& b);

// Narrow floats in float32, where a formula should round only once. Undefined stays undefined.
at::Tensor in_compute_type(const at::Tensor& tensor);
at::Tensor cast_to(const at::Tensor& tensor, at::ScalarType type);

// Undoes a broadcast.
at::Tensor sum_to_sizes(const at::Tensor& grad, c10::SymIntArrayRef sizes);

}  // namespace bten::ops
