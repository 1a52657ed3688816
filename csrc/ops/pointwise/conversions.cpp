// Predicates, casts and conj_physical.
#include "dispatch/declaration.h"
#include "ops/common/fill_value.h"
#include "ops/common/shapes.h"
#include "ops/pointwise/pointwise_op.h"

namespace bten::ops {

namespace {

template <MapOp Op, Name kName>
Tensor predicate(const Tensor& self) {
  OpContext context(kName.text, self);
  if (!at::isIntegralType(self.scalar_type(), true)) {
    return PointwiseOp{Op, self.scalar_type(), {self}}.into_new(context);
  }
  Tensor out = context.allocate(self.sym_sizes(), preserved_strides(self), at::kBool);
  fill_with(context, out, Op == MapOp::IsFinite);
  return out;
}

Tensor cast(const Tensor& self, ScalarType dtype) {
  OpContext context("cast", self, Takes::ScalesToo);
  context.dtype(dtype);
  if (self.is_complex() && !at::isComplexType(dtype) && dtype != at::kBool) {
    TORCH_WARN_ONCE("Casting complex values to real discards the imaginary part");
  }
  return cast_clone(context, self, dtype);
}

Tensor conjugate(const Tensor& self) {
  OpContext context("conj_physical", self);
  BTEN_CHECK(context, self.is_complex(), "expected a complex tensor, but got ", self.scalar_type());
  return PointwiseOp{MapOp::Conj, self.scalar_type(), {self}}.into_new(context);
}

// As in aten, a real tensor is its own conjugate, and not a copy.
Tensor conj_physical(const Tensor& self) {
  return self.is_complex() ? call("_conjugate", self) : self;
}

const Derivative kCast{{{"self", {}, unchanged}}, kLinear};

c10::IValue conjugate_gradient(const AutogradContext&, const Tensor& grad) {
  return call("conj_physical", grad);
}

const Derivative kConjugate{{{"self", {}, conjugate_gradient}}, kLinear};

// _to_copy(self, dtype, layout, device, pin_memory, non_blocking, memory_format)
bool only_changes_dtype(Arguments arguments) {
  const Tensor& self = arguments[0].toTensor();
  const auto format = arguments[6].toOptional<c10::MemoryFormat>();
  return !arguments[1].isNone() &&
         arguments[2].toOptional<c10::Layout>().value_or(c10::kStrided) == c10::kStrided &&
         arguments[3].toOptional<c10::Device>().value_or(self.device()) == self.device() &&
         !arguments[4].toOptional<bool>().value_or(false) &&
         format.value_or(c10::MemoryFormat::Preserve) == c10::MemoryFormat::Preserve;
}

template <MapOp Op, Name kName>
Declaration predicate_named(const AtenOverrides& overrides) {
  return {.form = kernel<predicate<Op, kName>>(std::string(kName.text) + "(Tensor self) -> Tensor"),
          .variants = kNoVariants,
          .autograd = kNotDifferentiable,
          .autocast = kNoAutocast,
          .batching = "broadcasting",
          .overrides = overrides};
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(bten, library) {
  declare(library, predicate_named<MapOp::IsNan, "isnan">({"isnan", {{{"isnan"}}}}));
  declare(library, predicate_named<MapOp::IsInf, "isinf">({"isinf", {{{"isinf"}}}}));
  declare(library, predicate_named<MapOp::IsFinite, "isfinite">(
                       AtenOverrides::none("aten's is a composite")));
  declare(library, {.form = kernel<cast>("cast(Tensor self, ScalarType dtype) -> Tensor"),
                    .variants = kNoVariants,
                    .autograd = kCast,
                    .autocast = kNoAutocast,
                    .batching = "broadcasting",
                    .overrides = {"cast", {{{"_to_copy"}, only_changes_dtype}}}});

  declare(library, {.form = kernel<conjugate>("_conjugate(Tensor self) -> Tensor"),
                    .variants = kNoVariants,
                    .autograd = kConjugate,
                    .autocast = kNoAutocast,
                    .batching = "broadcasting",
                    .overrides = AtenOverrides::none("aten's is exact and as fast")});
  declare(library,
          only_calls_others(composite<conj_physical>("conj_physical(Tensor self) -> Tensor")));
}

}  // namespace bten::ops
