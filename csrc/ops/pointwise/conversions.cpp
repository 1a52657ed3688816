// Predicates, casts and conj_physical.
#include "dispatch/registry.h"
#include "ops/common/fill_value.h"
#include "ops/common/shapes.h"
#include "ops/pointwise/pointwise_op.h"

namespace bten::ops {

namespace {

template <MapOp Op, Name kName>
Tensor predicate(const Tensor& self) {
  OpContext context(kName.text, self);
  if (!at::isIntegralType(self.scalar_type(), true)) {
    return PointwiseOp{.op = Op, .dtype = self.scalar_type(), .self = self, .result = at::kBool}
        .into_new(context);
  }
  Tensor out = context.allocate(self.sym_sizes(), preserved_strides(self), at::kBool);
  fill(context, out, FillValue(context, at::Scalar(Op == MapOp::IsFinite), at::kBool));
  return out;
}

Tensor cast(const Tensor& self, ScalarType dtype) {
  OpContext context("cast", self);
  context.dtype(dtype);
  if (self.is_complex() && !at::isComplexType(dtype) && dtype != at::kBool) {
    TORCH_WARN_ONCE("Casting complex values to real discards the imaginary part");
  }
  Tensor out = context.allocate(self.sym_sizes(), preserved_strides(self), dtype);
  cast_into(context, out, self);
  return out;
}

Tensor conjugate(const Tensor& self) {
  OpContext context("conj_physical", self);
  BTEN_CHECK(context, self.is_complex(), "expected a complex tensor, but got ", self.scalar_type());
  return PointwiseOp{MapOp::Conj, self.scalar_type(), self}.into_new(context);
}

// As in aten, a real tensor is its own conjugate, and not a copy.
Tensor conj_physical(const Tensor& self) {
  return self.is_complex() ? call("_conjugate", self) : self;
}

const Derivative kCast{{{"self", {}, unchanged}}};

c10::IValue conjugate_gradient(const AutogradContext&, const Tensor& grad) {
  return call("conj_physical", grad);
}

const Derivative kConjugate{{{"self", {}, conjugate_gradient}}};

template <MapOp Op, Name kName>
void define_predicate(torch::Library& library) {
  define<predicate<Op, kName>>(library, std::string(kName.text) + "(Tensor self) -> Tensor");
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(bten, library) {
  define_predicate<MapOp::IsNan, "isnan">(library);
  define_predicate<MapOp::IsInf, "isinf">(library);
  define_predicate<MapOp::IsFinite, "isfinite">(library);
  define<cast>(library, "cast(Tensor self, ScalarType dtype) -> Tensor", {&kCast});
  define<conjugate>(library, "_conjugate(Tensor self) -> Tensor", {&kConjugate});
  define_composite<conj_physical>(library, "conj_physical(Tensor self) -> Tensor");
}

}  // namespace bten::ops
