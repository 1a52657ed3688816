// Predicates, casts, conj_physical, and exp, log, log1p and tan.
#include "ops/fill_value.h"
#include "ops/mapping.h"
#include "ops/registry.h"
#include "ops/shapes.h"

namespace bten::ops {

namespace {

constexpr const char* name_of(MapOp op) {
  switch (op) {
    case MapOp::IsNan: return "isnan";
    case MapOp::IsInf: return "isinf";
    case MapOp::IsFinite: return "isfinite";
    case MapOp::Exp: return "exp";
    case MapOp::Log: return "log";
    case MapOp::Log1p: return "log1p";
    case MapOp::Tan: return "tan";
    case MapOp::FastExp: return "fast_exp";
    case MapOp::FastLog: return "fast_log";
    case MapOp::FastLog1p: return "fast_log1p";
    case MapOp::FastTan: return "fast_tan";
    default: return nullptr;
  }
}

template <MapOp Op>
Tensor predicate(const Tensor& self) {
  Launch launch(name_of(Op), self);
  if (!at::isIntegralType(self.scalar_type(), true)) {
    return Mapping{.op = Op, .dtype = self.scalar_type(), .self = self, .result = at::kBool}
        .into_new(launch);
  }
  Tensor out = launch.allocate(self.sym_sizes(), preserved_strides(self), at::kBool);
  fill(launch, out, FillValue(launch, at::Scalar(Op == MapOp::IsFinite), at::kBool));
  return out;
}

template <MapOp Op>
Tensor math(const Tensor& self) {
  Launch launch(name_of(Op), self);
  return Mapping{Op, inexact(self.scalar_type()), self}.into_new(launch);
}

template <MapOp Op>
void math_out(const Tensor& self, const Tensor& out) {
  Launch launch(name_of(Op), self);
  Mapping{Op, inexact(self.scalar_type()), self}.into(launch, out);
}

template <MapOp Op>
void math_(const Tensor& self) {
  math_out<Op>(self, self);
}

Tensor cast(const Tensor& self, ScalarType dtype) {
  Launch launch("cast", self);
  launch.dtype(dtype);
  if (self.is_complex() && !at::isComplexType(dtype) && dtype != at::kBool) {
    TORCH_WARN_ONCE("Casting complex values to real discards the imaginary part");
  }
  Tensor out = launch.allocate(self.sym_sizes(), preserved_strides(self), dtype);
  cast_into(launch, out, self);
  return out;
}

Tensor conjugate(const Tensor& self) {
  Launch launch("conj_physical", self);
  BTEN_CHECK(launch, self.is_complex(), "expected a complex tensor, but got ", self.scalar_type());
  return Mapping{MapOp::Conj, self.scalar_type(), self}.into_new(launch);
}

// As in aten, a real tensor is its own conjugate, and not a copy.
Tensor conj_physical(const Tensor& self) {
  return self.is_complex() ? call("_conjugate", self) : self;
}

Tensor times(const Tensor& a, const Tensor& b) {
  return call("mul.Tensor", a, b);
}

Tensor over(const Tensor& a, const Tensor& b) {
  return call("div.Tensor", a, b);
}

Tensor one_plus(const Tensor& x) {
  return call("add.Scalar", x, 1);
}

Tensor secant_squared(const Tensor& tangent) {
  return one_plus(times(tangent, tangent));
}

c10::IValue exp_gradient(const Recorded& saved, const Tensor& grad) {
  return times(grad, saved.tensor("result").conj());
}

Tensor exp_tangent(const Recorded& saved) {
  return times(saved.tangent("self"), call("exp", saved["self"]));
}

const Derivative kExp{{{"self", {"result"}, exp_gradient}}, exp_tangent};

c10::IValue log_gradient(const Recorded& saved, const Tensor& grad) {
  return over(grad, saved.tensor("self").conj());
}

Tensor log_tangent(const Recorded& saved) {
  return over(saved.tangent("self"), saved.tensor("self"));
}

const Derivative kLog{{{"self", {"self"}, log_gradient}}, log_tangent};

c10::IValue log1p_gradient(const Recorded& saved, const Tensor& grad) {
  return over(grad, one_plus(saved.tensor("self")).conj());
}

Tensor log1p_tangent(const Recorded& saved) {
  return over(saved.tangent("self"), one_plus(saved.tensor("self")));
}

const Derivative kLog1p{{{"self", {"self"}, log1p_gradient}}, log1p_tangent};

c10::IValue tan_gradient(const Recorded& saved, const Tensor& grad) {
  return times(grad, secant_squared(saved.tensor("result")).conj());
}

Tensor tan_tangent(const Recorded& saved) {
  return times(saved.tangent("self"), secant_squared(call("tan", saved["self"])));
}

const Derivative kTan{{{"self", {"result"}, tan_gradient}}, tan_tangent};

const Derivative kCast{{{"self", {}, unchanged}}};

c10::IValue conjugate_gradient(const Recorded&, const Tensor& grad) {
  return call("conj_physical", grad);
}

const Derivative kConjugate{{{"self", {}, conjugate_gradient}}};

template <MapOp Op>
void define_predicate(torch::Library& library) {
  define<predicate<Op>>(library, std::string(name_of(Op)) + "(Tensor self) -> Tensor");
}

template <MapOp Op, MapOp Fast>
void define_math(torch::Library& library, const Derivative& derivative) {
  const std::string name = name_of(Op);
  const Traits functional{.derivative = &derivative, .cuda_autocast = Autocast::Float32};
  define<math<Op>>(library, name + "(Tensor self) -> Tensor", functional);
  define<math_out<Op>>(library, name + ".out(Tensor self, *, Tensor(a!) out) -> Tensor(a!)",
                       {&derivative});
  define<math_<Op>>(library, name + "_(Tensor(a!) self) -> Tensor(a!)", {&derivative});
  define<math<Fast>>(library, "fast_" + name + "(Tensor self) -> Tensor", functional);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(bten, library) {
  define_predicate<MapOp::IsNan>(library);
  define_predicate<MapOp::IsInf>(library);
  define_predicate<MapOp::IsFinite>(library);
  define_math<MapOp::Exp, MapOp::FastExp>(library, kExp);
  define_math<MapOp::Log, MapOp::FastLog>(library, kLog);
  define_math<MapOp::Log1p, MapOp::FastLog1p>(library, kLog1p);
  define_math<MapOp::Tan, MapOp::FastTan>(library, kTan);
  define<cast>(library, "cast(Tensor self, ScalarType dtype) -> Tensor", {&kCast});
  define<conjugate>(library, "_conjugate(Tensor self) -> Tensor", {&kConjugate});
  define_composite<conj_physical>(library, "conj_physical(Tensor self) -> Tensor");
}

}  // namespace bten::ops
