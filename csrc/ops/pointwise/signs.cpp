// abs and neg.
#include <ATen/ops/real.h>

#include "core/ordering.h"
#include "dispatch/declaration.h"
#include "ops/common/fill_value.h"
#include "ops/common/shapes.h"
#include "ops/pointwise/pointwise_op.h"

namespace bten::ops {

namespace {

template <MapOp Op>
struct SignChange {
  static constexpr const char* kName = Op == MapOp::Abs ? "abs" : "neg";

  static PointwiseOp rule(const OpContext& context, const Tensor& self) {
    const ScalarType type = self.scalar_type();
    BTEN_CHECK_SUPPORTED(context, Op == MapOp::Abs || type != at::kBool,
                         "Negation, the `-` operator, on a bool tensor is not supported. To invert "
                         "a mask, use `~` or logical_not()");
    // A narrow float with a plain sign bit need not be widened for that to change.
    if (!at::isReducedFloatingType(type) ||
        ordering_of(context.dtype(type), false).coding != Coding::Float) {
      return {Op, type, {self}};
    }
    const Dtype bits = width_of(self) == 1 ? Dtype::Int8 : Dtype::Int16;
    const Element sign = end_of_range(bits, -1), size = end_of_range(bits, 1);
    const Element all = end_of_range(Dtype::UInt16, 1);
    return {.op = MapOp::MaskThenFlip,
            .dtype = type,
            .inputs = {self},
            .constants = {Op == MapOp::Abs ? size : all, Op == MapOp::Abs ? Element{} : sign},
            .on_bits = true};
  }

  static Tensor functional(const Tensor& self) {
    OpContext context(kName, self);
    return rule(context, self).into_new(context);
  }

  static void into(const Tensor& self, const Tensor& out) {
    OpContext context(kName, self);
    const PointwiseOp op = rule(context, self);
    const bool converts = Op == MapOp::Abs && self.is_complex() &&
                          (!out.is_complex() || out.scalar_type() == self.scalar_type());
    if (!converts) op.check_is_result_type(context, out);
    // aten copies a modulus into a real `out`, which keeps no order of the input's.
    if (converts && out.is_floating_point() && !surely_equal(out.sym_sizes(), self.sym_sizes())) {
      op.check_before_resizing(context, out);
      resize_output(out, self.sym_sizes(),
                    format_strides(context, self.sym_sizes(), c10::MemoryFormat::Contiguous));
    }
    op.into(context, out);
  }

  static void in_place(const Tensor& self) {
    BTEN_CHECK(OpContext(kName, self), Op != MapOp::Abs || !self.is_complex(),
               "In-place abs is not supported for complex tensors");
    into(self, self);
  }

  static Declaration declaration(const Derivative& derivative, AtenOverride::Accepts accepts) {
    const std::string name = kName;
    return {.form = kernel<functional>(name + "(Tensor self) -> Tensor"),
            .variants = ops::in_place<in_place>() | out<into>("out"),
            .autograd = derivative,
            .autocast = kNoAutocast,
            .batching = "broadcasting",
            .overrides = {name, {{{name, name + "_", name + ".out"}, accepts}}}};
  }
};

// The element of magnitude 1 in the direction of each, and 0 for a zero or a real NaN.
Tensor direction_of(const Tensor& self) {
  const ScalarType type = self.scalar_type();
  if (!self.is_complex()) {
    return call("sub.Tensor", cast_to(call("gt.Scalar", self, 0), type),
                cast_to(call("lt.Scalar", self, 0), type));
  }
  const Tensor size = call("abs", self), is_zero = call("eq.Scalar", size, 0);
  return call("where.ScalarSelf", is_zero, 0,
              over(self, call("where.ScalarSelf", is_zero, 1, size)));
}

c10::IValue abs_gradient(const AutogradContext& saved, const Tensor& grad) {
  return times(grad, direction_of(saved.tensor("self")));
}

Tensor abs_tangent(const AutogradContext& saved) {
  return at::real(times(saved.tangent("self").conj(), direction_of(saved.tensor("self"))));
}

const Derivative kAbs{{{"self", {"self"}, abs_gradient}}, abs_tangent};

c10::IValue neg_gradient(const AutogradContext&, const Tensor& grad) {
  return call("neg", grad);
}

const Derivative kNeg{{{"self", {}, neg_gradient}}, kLinear};

// aten's modulus is as fast, and its last bit may differ.
bool is_real(Arguments arguments) {
  return !arguments[0].toTensor().is_complex();
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(bten, library) {
  declare(library, SignChange<MapOp::Abs>::declaration(kAbs, is_real));
  declare(library, SignChange<MapOp::Neg>::declaration(kNeg, nullptr));
}

}  // namespace bten::ops
