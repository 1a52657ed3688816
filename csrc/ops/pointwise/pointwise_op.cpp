#include "ops/pointwise/pointwise_op.h"

#include <ATen/native/Resize.h>
#include <ATen/native/TypeProperties.h>

#include "ops/common/copies.h"
#include "ops/common/fill_value.h"
#include "ops/common/loops.h"
#include "ops/common/overlap.h"
#include "ops/common/shapes.h"

namespace bten::ops {

namespace {

// torch's promotion errors do not say which operator met them.
template <class Promote>
ScalarType in_name_of(const OpContext& context, const Promote& promote) {
  try {
    return promote();
  } catch (const c10::Error& error) {
    BTEN_CHECK(context, false, error.msg());
  }
}

const Tensor& tensor_or_undefined(Operand operand) {
  static const Tensor undefined;
  return operand.tensor != nullptr ? *operand.tensor : undefined;
}

Sizes result_sizes(const OpContext& context, const Tensor& self, Operand other) {
  if (other.tensor == nullptr) return Sizes(self.sym_sizes());
  return broadcast(context, self.sym_sizes(), other.tensor->sym_sizes());
}

}  // namespace

ScalarType promoted(const OpContext& context, const Tensor& self, Operand other) {
  // Two wrapped Python floats are float64 tensors, but give the default dtype.
  if (other.tensor != nullptr && other.type() == self.scalar_type() &&
      !self.unsafeGetTensorImpl()->is_wrapped_number())
    return self.scalar_type();
  return in_name_of(context, [&] {
    const auto state = at::native::update_result_type_state(self, {});
    return at::native::result_type(
        other.tensor != nullptr ? at::native::update_result_type_state(*other.tensor, state)
                                : at::native::update_result_type_state(*other.number, state));
  });
}

ScalarType promoted(const OpContext& context, ScalarType a, ScalarType b) {
  return in_name_of(context, [=] { return c10::promoteTypes(a, b); });
}

bool is_one(const at::Scalar& number) {
  return !number.isSymbolic() && (number.isBoolean() ? number.toBool() : number.equal(1));
}

ScalarType inexact(ScalarType type) {
  return at::isIntegralType(type, true) ? c10::get_default_dtype_as_scalartype() : type;
}

ScalarType compute_type(const OpContext& context, ScalarType type) {
  return scalar_type_of(compute_dtype(context.dtype(type)));
}

c10::Device common_device(const Tensor& self, Operand other) {
  const bool goes_along = other.tensor != nullptr && self.dim() == 0 && self.is_cpu();
  return goes_along ? other.tensor->device() : self.device();
}

void cast_into(OpContext& context, const Tensor& to, const Tensor& from) {
  if (to.scalar_type() == from.scalar_type()) return copy_into(context, to, from);
  PointwiseOp{MapOp::Cast, from.scalar_type(), from}.run(context, to);
}

void resize_output(const Tensor& out, SymIntArrayRef sizes, SymIntArrayRef strides) {
  const Sizes old_sizes(out.sym_sizes()), old_strides(out.sym_strides());
  try {
    if (at::native::resize_output_symint(out, sizes)) out.as_strided__symint(sizes, strides);
  } catch (...) {
    // torch may change the sizes before it finds that the storage cannot grow.
    out.unsafeGetTensorImpl()->set_sizes_and_strides(old_sizes, old_strides);
    throw;
  }
}

Tensor PointwiseOp::into_new(OpContext& context) const {
  const Sizes sizes = result_sizes(context, self, other);
  Tensor out = context.allocate(
      sizes, elementwise_strides(sizes, dtype, self, tensor_or_undefined(other)), result);
  run(context, out);
  return out;
}

void PointwiseOp::into(OpContext& context, const Tensor& out) const {
  const Tensor& second = tensor_or_undefined(other);
  context.check_device(out, "the output");
  BTEN_CHECK(context, c10::canCast(result, out.scalar_type()), "result type ", result,
             " can't be cast to the desired output type ", out.scalar_type());
  const Sizes sizes = result_sizes(context, self, other);
  Overlap overlap = Overlap::RefusePartial;
  if (out.is_same(self) || out.is_same(second)) {
    BTEN_CHECK(context, expect_equal(out.sym_sizes(), sizes), "output with shape ", out.sym_sizes(),
               " doesn't match the broadcast shape ", SymIntArrayRef(sizes));
  } else if (!surely_equal(out.sym_sizes(), sizes)) {
    // Whatever can raise has to do so while `out` is still as it was. That includes an overlap that
    // aten would see, though not one that the resizing makes.
    context.check_supported(out);
    for (const Tensor* input : {&self, &second}) {
      if (!input->defined()) continue;
      context.check_supported(*input);
      context.is_host_scalar(*input, input == &self ? "self" : "other");
      apart_from(context, out, *input, overlap);
    }
    context.dtype(dtype);
    const bool may_divide_by_zero =
        (op == MapOp::DivTrunc || op == MapOp::DivFloor) && at::isIntegralType(dtype, true);
    const Tensor quotient = may_divide_by_zero ? into_new(context) : Tensor();
    resize_output(out, sizes, elementwise_strides(sizes, dtype, self, second));
    if (may_divide_by_zero) return cast_into(context, out, quotient);
    overlap = Overlap::Copy;
  }
  check_writable(context, out, IfExpanded::Refuse);
  const Tensor a = apart_from(context, out, self, overlap);
  const Tensor b = second.defined() ? apart_from(context, out, second, overlap) : second;
  PointwiseOp{op, dtype, a, b.defined() ? Operand(b) : other, {constants[0], constants[1]}, result}
      .run(context, out);
}

void PointwiseOp::run(OpContext& context, const Tensor& out) const {
  MapPlan plan{.op = op, .dtype = context.dtype(dtype), .out_dtype = context.dtype(out)};
  const bool is_narrow = op != MapOp::Cast && compute_dtype(plan.dtype) != plan.dtype;
  const auto describe = [&](const Tensor& tensor, const char* name) {
    MapPlan::Input input{nullptr, context.dtype(tensor), context.is_host_scalar(tensor, name)};
    input.is_scalar = is_narrow && tensor.dim() == 0 && input.dtype != plan.dtype;
    if (context.must_fill(out)) input.data = bytes_to_read(tensor);
    return input;
  };
  plan.in[0] = describe(self, "self");
  if (other.tensor != nullptr) plan.in[1] = describe(*other.tensor, "other");
  if (!context.must_fill(out)) return;

  Element number;
  if (other.number != nullptr) {
    number = to_element(context, *other.number, other.type());
    plan.in[1] = {number.bytes, context.dtype(other.type()), true, is_narrow};
  }
  plan.out = bytes_to_write(out);
  std::ranges::copy(constants, plan.constants);
  add_elementwise(plan.loop, out, self, tensor_or_undefined(other));
  context.run(&Backend::map, plan);
}

}  // namespace bten::ops
