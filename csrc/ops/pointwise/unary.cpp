// Elementwise functions of one tensor.
#include "core/functors.h"
#include "dispatch/registry.h"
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
  static void define_functional(torch::Library& library, Autocast on_cuda = Autocast::None) {
    define<functional>(library, schema("(Tensor self) -> Tensor"),
                       {.derivative = &derivative(), .cuda_autocast = on_cuda});
  }

  static void define_all_forms(torch::Library& library, Autocast on_cuda = Autocast::None) {
    define_functional(library, on_cuda);
    define<into>(library, schema(".out(Tensor self, *, Tensor(a!) out) -> Tensor(a!)"),
                 {&derivative()});
    define<in_place>(library, schema("_(Tensor(a!) self) -> Tensor(a!)"), {&derivative()});
  }

 private:
  static std::string schema(const char* rest) { return std::string(kName.text) + rest; }

  static PointwiseOp rule(const OpContext& context, const Tensor& self) {
    const ScalarType given = self.scalar_type();
    const ScalarType type = Functor::template kTakes<int64_t> ? given : inexact(given);
    const auto takes = []<class T>(T) { return Functor::template kTakes<T>; };
    BTEN_CHECK_SUPPORTED(context, with_type(context.dtype(type), takes), "not defined for ", type);
    return {Functor::kOp, type, self};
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
  constexpr Autocast kWiden = Autocast::Float32;
  Unary<Exp, "exp", exp_slope, Result>::define_all_forms(library, kWiden);
  Unary<Log, "log", log_slope, Self>::define_all_forms(library, kWiden);
  Unary<Log1p, "log1p", log1p_slope, Self>::define_all_forms(library, kWiden);
  Unary<Tan, "tan", tan_slope, Result>::define_all_forms(library, kWiden);
  Unary<FastExp, "fast_exp", exp_slope, Result>::define_functional(library, kWiden);
  Unary<FastLog, "fast_log", log_slope, Self>::define_functional(library, kWiden);
  Unary<FastLog1p, "fast_log1p", log1p_slope, Self>::define_functional(library, kWiden);
  Unary<FastTan, "fast_tan", tan_slope, Result>::define_functional(library, kWiden);
}

}  // namespace bten::ops
