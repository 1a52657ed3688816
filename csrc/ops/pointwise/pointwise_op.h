// The driver under every elementwise operator: promotion, broadcasting, and the three ways to
// deliver a result.
#pragma once

#include "ops/common/op_context.h"

namespace bten::ops {

// A tensor or a number, which must outlive it.
struct Operand {
  Operand() = default;
  Operand(const Tensor& value) : tensor(&value) {}      // NOLINT(google-explicit-constructor)
  Operand(const at::Scalar& value) : number(&value) {}  // NOLINT(google-explicit-constructor)

  ScalarType type() const { return tensor != nullptr ? tensor->scalar_type() : number->type(); }

  const Tensor* tensor = nullptr;
  const at::Scalar* number = nullptr;
};

// An elementwise operation whose arguments have been checked.
struct PointwiseOp {
  MapOp op;
  ScalarType dtype;  // the inputs are brought to it
  std::array<Operand, kMostInputs> inputs;
  Element constants[2] = {};
  bool swaps = false;    // the operation takes its two inputs the other way round
  bool on_bits = false;  // it sees every operand as the signed integer of its width

  Tensor into_new(OpContext& context) const;
  // `out` is an input, or else it is resized.
  void into(OpContext& context, const Tensor& out) const;
  // `out` has the right sizes and is apart from the inputs.
  void run(OpContext& context, const Tensor& out) const;

  ScalarType result_type() const {
    return signature_of(op).gives_bool ? at::kBool
           : op == MapOp::Abs          ? c10::toRealValueType(dtype)
                                       : dtype;
  }
  // For operators that do not convert their result.
  void check_is_result_type(const OpContext& context, const Tensor& out) const;
  Sizes result_sizes(const OpContext& context) const;
  Sizes result_strides(SymIntArrayRef sizes) const;
  // Raises whatever can be raised without reading an element.
  void check_before_resizing(OpContext& context, const Tensor& out) const;
};

ScalarType promoted(const OpContext& context, Operand a, Operand b);
ScalarType promoted(const OpContext& context, std::initializer_list<Operand> operands);
ScalarType promoted(const OpContext& context, ScalarType a, ScalarType b);
// False for a symbolic number.
bool is_one(const at::Scalar& number);
// Integers and bool become the default dtype.
ScalarType inexact(ScalarType type);
ScalarType compute_type(const OpContext& context, ScalarType type);

// CPU scalars go along with tensors on any device.
c10::Device common_device(std::initializer_list<Operand> operands);

// to = from, which broadcasts to it and may have another dtype.
void cast_into(OpContext& context, const Tensor& to, const Tensor& from);

// A new tensor of that dtype: contiguous, or with the strides of torch.preserve_format.
Tensor cast_copy(OpContext& context, const Tensor& from, ScalarType type);
Tensor cast_clone(OpContext& context, const Tensor& from, ScalarType type);

// `from` itself, if it is contiguous and of that dtype, or else a copy that is.
Tensor contiguous_as(OpContext& context, const Tensor& from, ScalarType type);

// Gives `out` these sizes, and if that changes it, these strides.
void resize_output(const Tensor& out, SymIntArrayRef sizes, SymIntArrayRef strides);

}  // namespace bten::ops
