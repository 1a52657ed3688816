// maximum, minimum and the clamps.
#include <ATen/core/Formatting.h>

#include "dispatch/declaration.h"
#include "ops/common/fill_value.h"
#include "ops/pointwise/bound_derivatives.h"
#include "ops/pointwise/forms.h"

namespace bten::ops {

namespace {

using at::Scalar;

ScalarType ordered(const OpContext& context, ScalarType type) {
  context.check_has_order(type);
  return type;
}

template <Name kSpelling, MapOp Op>
struct Extreme {
  static constexpr const char* kName = kSpelling.text;

  static PointwiseOp rule(const OpContext& context, const Tensor& self, const Tensor& other) {
    const ScalarType type = promoted(context, self, other);
    context.check_can_be_ranked(type);
    return {Op, type, {self, other}};
  }
};

void check_has_bound(const OpContext& context, bool has_bound) {
  BTEN_CHECK(context, has_bound, "At least one of 'min' or 'max' must not be None");
}

PointwiseOp clamp_rule(const OpContext& context, const Tensor& self, const Tensor* min,
                       const Tensor* max) {
  check_has_bound(context, min != nullptr || max != nullptr);
  context.check_has_order(self.scalar_type());
  if (min == nullptr || max == nullptr) {
    const Tensor& bound = min != nullptr ? *min : *max;
    return {min != nullptr ? MapOp::Maximum : MapOp::Minimum,
            ordered(context, promoted(context, self, bound)),
            {self, bound}};
  }
  return {
      MapOp::Clamp, ordered(context, promoted(context, {self, *min, *max})), {self, *min, *max}};
}

// In the type that the kernel works in. No bound is as good as the furthest one.
Element bound_of(const OpContext& context, const Scalar* bound, int side, ScalarType type) {
  if (at::isIntegralType(type, true)) {
    const int beyond = bound != nullptr ? side_of_range(context, *bound, type) : side;
    return beyond != 0 ? end_of_range(context.dtype(type), beyond)
                       : to_element(context, *bound, type);
  }
  const ScalarType wide = compute_type(context, type);
  if (bound == nullptr)
    return to_element(context, side * std::numeric_limits<double>::infinity(), wide);
  // aten has no float8 kernel, which would refuse a bound past the largest value.
  if (at::isFloat8Type(type)) return to_element(context, *bound, wide);
  return widened(to_element(context, *bound, type), context.dtype(type));
}

PointwiseOp clamp_rule(const OpContext& context, const Tensor& self, const Scalar* min,
                       const Scalar* max) {
  check_has_bound(context, min != nullptr || max != nullptr);
  const Scalar &low = min != nullptr ? *min : *max, &high = max != nullptr ? *max : *min;
  context.check_has_order(low.isComplex() ? low.type() : high.type());
  const ScalarType type = ordered(
      context, promoted(context, promoted(context, self, low), promoted(context, self, high)));
  for (const Scalar* bound : {&low, &high}) {
    if (!bound->isSymbolic() && std::isnan(bound->toDouble())) {
      return {MapOp::Maximum, type, {self, *bound}};
    }
  }
  // A bound past an integer dtype's range may be harmless, but cannot be the result.
  const int low_side = min != nullptr ? side_of_range(context, *min, type) : -1;
  const int high_side = max != nullptr ? side_of_range(context, *max, type) : 1;
  BTEN_CHECK(context, high_side == 0 || (high_side > 0 && low_side <= 0),
             "value cannot be converted to type ", type,
             " without overflow: ", high_side < 0 ? high : low);
  return {MapOp::ClampTo,
          type,
          {self},
          {bound_of(context, min, -1, type), bound_of(context, max, 1, type)}};
}

template <class Bound>
const Bound* given(const std::optional<Bound>& bound) {
  if constexpr (std::is_same_v<Bound, Tensor>) {
    if (bound && !bound->defined()) return nullptr;
  }
  return bound ? &*bound : nullptr;
}

template <class Bound>
void clamp_into(const char* name, const Tensor& self, const Bound* min, const Bound* max,
                const Tensor& out) {
  OpContext context(name, out);
  const PointwiseOp op = clamp_rule(context, self, min, max);
  if (std::is_same_v<Bound, Scalar>) op.check_is_result_type(context, out);
  op.into(context, out);
}

template <class Bound>
Tensor clamp_new(const char* name, const Tensor& self, const Bound* min, const Bound* max) {
  const auto operand = [](const Bound* bound) { return bound != nullptr ? *bound : Operand(); };
  OpContext context(name, common_device({self, operand(min), operand(max)}));
  return clamp_rule(context, self, min, max).into_new(context);
}

template <class Bound>
struct Clamp {
  using Optional = const std::optional<Bound>&;

  static Tensor functional(const Tensor& self, Optional min, Optional max) {
    return clamp_new("clamp", self, given(min), given(max));
  }
  static void into(const Tensor& self, Optional min, Optional max, const Tensor& out) {
    clamp_into("clamp", self, given(min), given(max), out);
  }
  static void in_place(const Tensor& self, Optional min, Optional max) {
    into(self, min, max, self);
  }
};

template <class Bound, bool IsMin>
struct ClampOneSide {
  static constexpr const char* kName = IsMin ? "clamp_min" : "clamp_max";

  static Tensor functional(const Tensor& self, const Bound& bound) {
    return clamp_new(kName, self, IsMin ? &bound : nullptr, IsMin ? nullptr : &bound);
  }
  static void into(const Tensor& self, const Bound& bound, const Tensor& out) {
    clamp_into(kName, self, IsMin ? &bound : nullptr, IsMin ? nullptr : &bound, out);
  }
  static void in_place(const Tensor& self, const Bound& bound) { into(self, bound, self); }
};

// bten refuses a maximum that an unsigned dtype cannot hold, where aten has an answer of sorts.
template <size_t Position>
bool maximum_fits(Arguments arguments) {
  const c10::IValue& max = arguments[Position];
  return arguments[0].toTensor().scalar_type() != at::kByte || !max.isInt() || max.toInt() >= 0;
}

// `overload` is empty, or "Tensor".
template <class With>
Declaration clamp_named(const std::string& name, const std::string& overload,
                        const std::string& bounds, const Derivative& derivative,
                        AtenOverride::Accepts accepts = nullptr) {
  const std::string suffix = overload.empty() ? "" : "." + overload;
  const std::string out_overload = overload.empty() ? "out" : overload + "_out";
  return {
      .form = kernel<With::functional>(name + suffix + "(Tensor self, " + bounds + ") -> Tensor"),
      .variants = in_place<With::in_place>() | out<With::into>(out_overload),
      .autograd = derivative,
      .autocast = kNoAutocast,
      .batching = "all_promoting",
      .overrides = {name,
                    {{{name + suffix, name + "_" + suffix, name + "." + out_overload}, accepts}}}};
}

template <class Rule>
Declaration extreme(const Derivative& derivative) {
  using With = Forms<Rule, Tensor>;
  const std::string name = Rule::kName;
  return {.form = kernel<With::functional>(name + "(Tensor self, Tensor other) -> Tensor"),
          .variants = out<With::into>("out"),
          .autograd = derivative,
          .autocast = kNoAutocast,
          .batching = "promoting",
          .overrides = {name, {{{name, name + ".out"}}}}};
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(bten, library) {
  const BoundDerivatives& of = bound_derivatives();
  declare(library, extreme<Extreme<"maximum", MapOp::Maximum>>(of.maximum));
  declare(library, extreme<Extreme<"minimum", MapOp::Minimum>>(of.minimum));
  declare(library, {clamp_named<Clamp<Tensor>>("clamp", "Tensor",
                                               "Tensor? min=None, Tensor? max=None", of.clamp),
                    clamp_named<Clamp<Scalar>>("clamp", "", "Scalar? min=None, Scalar? max=None",
                                               of.by_numbers, maximum_fits<2>)});
  declare(
      library,
      {clamp_named<ClampOneSide<Tensor, true>>("clamp_min", "Tensor", "Tensor min", of.clamp_min),
       clamp_named<ClampOneSide<Scalar, true>>("clamp_min", "", "Scalar min", of.by_numbers)});
  declare(library, {clamp_named<ClampOneSide<Tensor, false>>("clamp_max", "Tensor", "Tensor max",
                                                             of.clamp_max),
                    clamp_named<ClampOneSide<Scalar, false>>("clamp_max", "", "Scalar max",
                                                             of.by_numbers, maximum_fits<1>)});
}

}  // namespace bten::ops
