// Elementwise functions of one tensor.
#include "core/functors.h"
#include "dispatch/declaration.h"
#include "ops/pointwise/pointwise_op.h"

namespace bten::ops {

namespace {

// A slope gives `change` times a function's derivative, from the function's argument or result.
using Slope = Tensor (*)(const Tensor& change, const Tensor& at);
enum class At { Self, Result };

Tensor exp_slope(const Tensor& change, const Tensor& result) {
  return times(change, result);
}

Tensor log_slope(const Tensor& change, const Tensor& self) {
  return over(change, self);
}

Tensor log1p_slope(const Tensor& change, const Tensor& self) {
  return over(change, call("add.Scalar", self, 1));
}

Tensor tan_slope(const Tensor& change, const Tensor& result) {
  return times(change, call("add.Scalar", times(result, result), 1));
}

template <class Functor, Name kName, Slope kSlope, At kAt>
class Unary {
 public:
  // With aten's three forms, which it overrides.
  static Declaration like_aten(AutocastRule autocast) {
    const std::string name = kName.text;
    return declaration(ops::in_place<in_place>() | out<into>("out"), autocast,
                       {name, {{{name, name + "_", name + ".out"}}}});
  }

  static Declaration functional_only(AutocastRule autocast) {
    return declaration(kNoVariants, autocast, AtenOverrides::none("aten has no such operator"));
  }

 private:
  static Declaration declaration(const Variants& variants, AutocastRule autocast,
                                 const AtenOverrides& overrides) {
    return {.form = kernel<functional>(std::string(kName.text) + "(Tensor self) -> Tensor"),
            .variants = variants,
            .autograd = derivative(),
            .autocast = autocast,
            .batching = "broadcasting",
            .overrides = overrides};
  }

  static PointwiseOp rule(const OpContext& context, const Tensor& self) {
    const ScalarType given = self.scalar_type();
    const ScalarType type = Functor::template kTakes<int64_t> ? given : inexact(given);
    const auto takes = []<class T>(T) { return Functor::template kTakes<T>; };
    BTEN_CHECK_SUPPORTED(context, with_type(context.dtype(type), takes), "not defined for ", type);
    return {Functor::kOp, type, {self}};
  }

  static Tensor functional(const Tensor& self) {
    OpContext context(kName.text, self);
    return rule(context, self).into_new(context);
  }

  static void into(const Tensor& self, const Tensor& out) {
    OpContext context(kName.text, self);
    rule(context, self).into(context, out);
  }

  static void in_place(const Tensor& self) { into(self, self); }

  static constexpr const char* kReads = kAt == At::Self ? "self" : "result";

  static c10::IValue gradient(const AutogradContext& saved, const Tensor& grad) {
    return kSlope(grad, saved.tensor(kReads).conj());
  }

  static Tensor tangent(const AutogradContext& saved) {
    const Tensor& self = saved.tensor("self");
    return kSlope(saved.tangent("self"), kAt == At::Self ? self : call(kName.text, self));
  }

  static const Derivative& derivative() {
    static const Derivative kDerivative{{{"self", {kReads}, gradient}}, tangent};
    return kDerivative;
  }
};

}  // namespace

TORCH_LIBRARY_FRAGMENT(bten, library) {
  using namespace functor;
  using enum At;
  constexpr AutocastRule kWiden = on_cuda(Autocast::Float32);
  declare(library, Unary<Exp, "exp", exp_slope, Result>::like_aten(kWiden));
  declare(library, Unary<Log, "log", log_slope, Self>::like_aten(kWiden));
  declare(library, Unary<Log1p, "log1p", log1p_slope, Self>::like_aten(kWiden));
  declare(library, Unary<Tan, "tan", tan_slope, Result>::like_aten(kWiden));
  declare(library, Unary<FastExp, "fast_exp", exp_slope, Result>::functional_only(kWiden));
  declare(library, Unary<FastLog, "fast_log", log_slope, Self>::functional_only(kWiden));
  declare(library, Unary<FastLog1p, "fast_log1p", log1p_slope, Self>::functional_only(kWiden));
  declare(library, Unary<FastTan, "fast_tan", tan_slope, Result>::functional_only(kWiden));
}

}  // namespace bten::ops
