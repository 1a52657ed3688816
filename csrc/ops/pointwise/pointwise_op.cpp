#include "ops/pointwise/pointwise_op.h"

#include <ATen/native/Resize.h>
#include <ATen/native/TypeProperties.h>

#include "core/functors.h"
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

Dtype signed_integer_of_width(size_t bytes) {
  return bytes == 1   ? Dtype::Int8
         : bytes == 2 ? Dtype::Int16
         : bytes == 4 ? Dtype::Int32
                      : Dtype::Int64;
}

const Tensor& tensor_or_undefined(Operand operand) {
  static const Tensor undefined;
  return operand.tensor != nullptr ? *operand.tensor : undefined;
}

}  // namespace

ScalarType promoted(const OpContext& context, Operand a, Operand b) {
  // Two wrapped Python floats are float64 tensors, but give the default dtype.
  if (a.tensor != nullptr && b.tensor != nullptr && a.type() == b.type() &&
      !a.tensor->unsafeGetTensorImpl()->is_wrapped_number()) {
    return a.type();
  }
  return promoted(context, {a, b});
}

ScalarType promoted(const OpContext& context, std::initializer_list<Operand> operands) {
  return in_name_of(context, [&] {
    at::native::ResultTypeState state;
    for (const auto [tensor, number] : operands) {
      state = tensor != nullptr ? at::native::update_result_type_state(*tensor, state)
                                : at::native::update_result_type_state(*number, state);
    }
    return at::native::result_type(state);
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

c10::Device common_device(std::initializer_list<Operand> operands) {
  for (const Operand operand : operands) {
    const Tensor* tensor = operand.tensor;
    if (tensor != nullptr && !(tensor->is_cpu() && tensor->dim() == 0)) return tensor->device();
  }
  return c10::kCPU;
}

namespace {

// The real parts of doubles, without the low bits that could round up to a tie in float32.
Tensor cut_short(OpContext& context, const Tensor& doubles) {
  Tensor parts = cast_clone(context, doubles, at::kDouble);
  const int64_t kept = -(int64_t{1} << 40);
  Element mask{};
  std::memcpy(mask.bytes, &kept, sizeof(kept));
  PointwiseOp{.op = MapOp::MaskThenFlip,
              .dtype = at::kDouble,
              .inputs = {parts},
              .constants = {mask, Element{}},
              .on_bits = true}
      .run(context, parts);
  return parts;
}

}  // namespace

void cast_into(OpContext& context, const Tensor& to, const Tensor& from) {
  if (to.scalar_type() == from.scalar_type()) return copy_into(context, to, from);
  const bool from_scales = from.scalar_type() == at::kFloat8_e8m0fnu;
  if (!from_scales && to.scalar_type() != at::kFloat8_e8m0fnu) {
    return PointwiseOp{MapOp::Cast, from.scalar_type(), {from}}.run(context, to);
  }
  // As in torch, every cast of float8_e8m0fnu goes by way of float32.
  if (to.scalar_type() == at::kFloat || from.scalar_type() == at::kFloat) {
    const MapOp op = from_scales ? MapOp::FromE8M0 : MapOp::ToE8M0;
    return PointwiseOp{.op = op, .dtype = at::kFloat, .inputs = {from}, .on_bits = true}.run(
        context, to);
  }
  const bool cuts =
      BTEN_DOUBLES_ROUND_ONCE_TO_E8M0 && c10::toRealValueType(from.scalar_type()) == at::kDouble;
  cast_into(context, to, cast_clone(context, cuts ? cut_short(context, from) : from, at::kFloat));
}

Tensor cast_copy(OpContext& context, const Tensor& from, ScalarType type) {
  Tensor to = context.allocate(from.sym_sizes(), type);
  cast_into(context, to, from);
  return to;
}

Tensor cast_clone(OpContext& context, const Tensor& from, ScalarType type) {
  Tensor to = context.allocate(from.sym_sizes(), preserved_strides(from), type);
  cast_into(context, to, from);
  return to;
}

Tensor contiguous_as(OpContext& context, const Tensor& from, ScalarType type) {
  return from.scalar_type() == type ? contiguous(context, from) : cast_copy(context, from, type);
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

Sizes PointwiseOp::result_sizes(const OpContext& context) const {
  Sizes sizes(inputs[0].tensor->sym_sizes());
  for (const Operand input : std::span(inputs).subspan(1)) {
    if (input.tensor != nullptr) sizes = broadcast(context, sizes, input.tensor->sym_sizes());
  }
  return sizes;
}

Sizes PointwiseOp::result_strides(SymIntArrayRef sizes) const {
  c10::SmallVector<Converted, kMostInputs> operands;
  for (const Operand input : inputs) {
    if (input.tensor == nullptr) continue;
    const bool is_condition = operands.empty() && signature_of(op).first_is_bool;
    // aten converts operands first on the CPU, and on a GPU only those of a choice.
    const bool converts_first = !input.tensor->is_cuda() || signature_of(op).first_is_bool;
    operands.push_back(
        {input.tensor, converts_first && input.type() != (is_condition ? at::kBool : dtype)});
  }
  return elementwise_strides(sizes, operands);
}

Tensor PointwiseOp::into_new(OpContext& context) const {
  const Sizes sizes = result_sizes(context);
  Tensor out = context.allocate(sizes, result_strides(sizes), result_type());
  run(context, out);
  return out;
}

void PointwiseOp::check_is_result_type(const OpContext& context, const Tensor& out) const {
  BTEN_CHECK(context, out.scalar_type() == result_type(), "result type ", result_type(),
             " can't be cast to the desired output type ", out.scalar_type());
}

void PointwiseOp::check_before_resizing(OpContext& context, const Tensor& out) const {
  context.dtype(dtype);
  context.check_supported(out);
  for (const Operand input : inputs) {
    if (input.tensor == nullptr) continue;
    context.check_supported(*input.tensor);
    context.is_host_scalar(*input.tensor, "an input");
    apart_from(context, out, *input.tensor, Overlap::RefusePartial);
  }
}

void PointwiseOp::into(OpContext& context, const Tensor& out) const {
  context.check_device(out, "the output");
  BTEN_CHECK(context, c10::canCast(result_type(), out.scalar_type()), "result type ", result_type(),
             " can't be cast to the desired output type ", out.scalar_type());
  const Sizes sizes = result_sizes(context);
  const auto is_out = [&](Operand input) { return out.is_same(tensor_or_undefined(input)); };
  Overlap overlap = Overlap::RefusePartial;
  if (std::ranges::any_of(inputs, is_out)) {
    BTEN_CHECK(context, expect_equal(out.sym_sizes(), sizes), "output with shape ", out.sym_sizes(),
               " doesn't match the broadcast shape ", SymIntArrayRef(sizes));
  } else if (!surely_equal(out.sym_sizes(), sizes)) {
    // Whatever can raise has to do so while `out` is still as it was.
    check_before_resizing(context, out);
    const bool may_divide_by_zero =
        (op == MapOp::DivTrunc || op == MapOp::DivFloor) && at::isIntegralType(dtype, true);
    const Tensor quotient = may_divide_by_zero ? into_new(context) : Tensor();
    resize_output(out, sizes, result_strides(sizes));
    if (may_divide_by_zero) return cast_into(context, out, quotient);
    overlap = Overlap::Copy;  // aten does not see an overlap that the resizing makes
  }
  check_writable(context, out, IfExpanded::Refuse);
  PointwiseOp safe = *this;
  Tensor apart[kMostInputs];
  for (int k = 0; k < kMostInputs; ++k) {
    if (inputs[k].tensor == nullptr) continue;
    apart[k] = apart_from(context, out, *inputs[k].tensor, overlap);
    safe.inputs[k] = apart[k];
  }
  safe.run(context, out);
}

// These take a second operand of one element as a scalar, whatever its rank, as aten's do.
static bool is_real_scaling(MapOp op, ScalarType type) {
  return at::isFloatingType(type) &&
         (op == MapOp::Mul || op == MapOp::Div || op == MapOp::DivTrunc || op == MapOp::DivFloor);
}

void PointwiseOp::run(OpContext& context, const Tensor& out) const {
  MapPlan plan;
  plan.op = op;
  const auto seen_as = [&](ScalarType type) {
    return on_bits ? signed_integer_of_width(c10::elementSize(type)) : context.dtype(type);
  };
  plan.dtype = seen_as(dtype);
  plan.out_dtype = seen_as(out.scalar_type());
  // Arithmetic keeps a scalar's precision. A comparison or a bound, as aten's, rounds it like any
  // element, but for the order of float8, which aten lacks: there most numbers would overflow.
  const bool is_bound = op == MapOp::Maximum || op == MapOp::Minimum || op == MapOp::Clamp;
  const bool orders_float8 =
      at::isFloat8Type(dtype) && (op == MapOp::Less || op == MapOp::LessOrEqual);
  const bool keeps_scalars = working_dtype(op, plan.dtype) != plan.dtype &&
                             ((result_type() == dtype && !is_bound) || orders_float8);
  const std::array<Operand, kMostInputs> taken{inputs[swaps], inputs[!swaps], inputs[2]};
  const bool must_fill = context.must_fill(out);
  Element numbers[kMostInputs];
  for (int k = 0; k < signature_of(op).inputs; ++k) {
    const auto [tensor, number] = taken[k];
    MapPlan::Input& input = plan.in[k];
    input.dtype = seen_as(taken[k].type());
    input.on_host = tensor == nullptr || context.is_host_scalar(*tensor, "an input");
    if (!must_fill) continue;
    const bool is_scalar = tensor == nullptr || tensor->dim() == 0 ||
                           (k == 1 && is_real_scaling(op, dtype) && tensor->numel() == 1);
    input.is_scalar = keeps_scalars && is_scalar && input.dtype != plan.dtype;
    if (tensor == nullptr) numbers[k] = to_element(context, *number, number->type());
    input.data = tensor == nullptr ? numbers[k].bytes : bytes_to_read(*tensor);
  }
  if (!must_fill) return;

  plan.out = bytes_to_write(out);
  std::ranges::copy(constants, plan.constants);
  add_elementwise(plan.loop, out, tensor_or_undefined(taken[0]), tensor_or_undefined(taken[1]),
                  tensor_or_undefined(taken[2]));
  context.run(&Backend::map, plan);
}

}  // namespace bten::ops
