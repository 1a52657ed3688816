// Each input has a share in the result: all, half where it ties, or none. What a clamp does at a
// bound depends on the release of torch.
#include "ops/pointwise/bound_derivatives.h"

#include "ops/common/op_context.h"

namespace bten::ops {

namespace {

struct Share {
  Tensor mask;
  bool is_where_masked;
  Tensor is_halved;  // optional

  Tensor of(const Tensor& change) const {
    if (!change.defined()) return change;
    const Tensor split =
        is_halved.defined() ? call("where.self", is_halved, over(change, 2), change) : change;
    return is_where_masked ? call("where.ScalarOther", mask, split, 0)
                           : call("where.ScalarSelf", mask, 0, split);
  }
};

Tensor compared(std::string_view name, const Tensor& a, const c10::IValue& b) {
  return call(std::string(name) + (b.isTensor() ? ".Tensor" : ".Scalar"), a, b);
}

// Either may be undefined.
Tensor both_hold(const Tensor& a, const Tensor& b) {
  return !a.defined() ? b : !b.defined() ? a : times(a, b);
}

c10::IValue bound(const AutogradContext& saved, std::string_view name) {
  return saved.has(name) ? saved[name] : c10::IValue();
}

Share share_within_numbers(const AutogradContext& saved) {
  const auto within = [&](std::string_view name, std::string_view strictly,
                          std::string_view or_at) {
    const c10::IValue limit = bound(saved, name);
    if (limit.isNone()) return Tensor();
    return compared(BTEN_CLAMP_STOPS_GRADIENT_AT_NUMBER ? strictly : or_at, saved.tensor("self"),
                    limit);
  };
  return {both_hold(within("min", "gt", "ge"), within("max", "lt", "le")), true};
}

// Of `own` in the larger of two tensors, or the smaller. Both get all if one is NaN.
Share share_in_extreme(const Tensor& own, const Tensor& other, bool is_maximum) {
  return {compared(is_maximum ? "lt" : "gt", own, other), false, compared("eq", own, other)};
}

template <bool IsMaximum, bool IsOfSelf>
c10::IValue extreme_gradient(const AutogradContext& saved, const Tensor& grad) {
  const Tensor &self = saved.tensor("self"), &other = saved.tensor("other");
  return share_in_extreme(IsOfSelf ? self : other, IsOfSelf ? other : self, IsMaximum).of(grad);
}

// Beside a NaN it is that of `other` alone, as in aten.
Tensor tangent_of_extreme(const AutogradContext& saved, std::string_view name, bool is_maximum) {
  const Tensor &self = saved.tensor("self"), &other = saved.tensor(name);
  const Tensor ties = compared("eq", self, other);
  return sum_of(
      Share{compared(is_maximum ? "ge" : "le", self, other), true, ties}.of(saved.tangent("self")),
      share_in_extreme(other, self, is_maximum).of(saved.tangent(name)));
}

template <bool IsMaximum>
Derivative derivative_of_extreme() {
  return {
      {{"self", {"self", "other"}, extreme_gradient<IsMaximum, true>},
       {"other", {"self", "other"}, extreme_gradient<IsMaximum, false>}},
      +[](const AutogradContext& saved) { return tangent_of_extreme(saved, "other", IsMaximum); }};
}

enum class Input { Self, Min, Max };

Share share_beside_one_bound(const Tensor& self, const Tensor& limit, bool is_min, Input input) {
  if (BTEN_CLAMP_SHARES_GRADIENT_WITH_TENSOR) {
    return input == Input::Self ? share_in_extreme(self, limit, is_min)
                                : share_in_extreme(limit, self, is_min);
  }
  return {
      compared(input == Input::Self ? (is_min ? "ge" : "le") : (is_min ? "lt" : "gt"), self, limit),
      true};
}

// Bounds that cross give `max`.
Share share_between_bounds(const Tensor& self, const Tensor& min, const Tensor& max, Input input) {
  const auto is = compared;
  if (!BTEN_CLAMP_SHARES_GRADIENT_WITH_TENSOR) {
    if (input == Input::Self) return {both_hold(is("ge", self, min), is("le", self, max)), true};
    if (input == Input::Min) return {both_hold(is("lt", self, min), is("lt", min, max)), true};
    return {sum_of(is("gt", self, max), is("lt", max, min)), true};
  }
  const Tensor has_room = is("lt", min, max);
  const auto ties_with = [&](const Tensor& limit) {
    return both_hold(is("eq", self, limit), has_room);
  };
  if (input == Input::Self) {
    return {sum_of(is("lt", self, min), is("gt", self, max)), false,
            sum_of(ties_with(min), ties_with(max))};
  }
  const Tensor ties = ties_with(input == Input::Min ? min : max);
  const Tensor passes = input == Input::Min ? is("lt", self, min) : is("gt", self, max);
  const Tensor wins = sum_of(both_hold(passes, is("le", min, max)), ties);
  return {input == Input::Min ? wins : sum_of(wins, is("lt", max, min)), true, ties};
}

Share share_in_clamp(const AutogradContext& saved, Input input) {
  const Tensor& self = saved.tensor("self");
  const c10::IValue min = bound(saved, "min"), max = bound(saved, "max");
  if (min.isNone()) return share_beside_one_bound(self, max.toTensor(), false, input);
  if (max.isNone()) return share_beside_one_bound(self, min.toTensor(), true, input);
  return share_between_bounds(self, min.toTensor(), max.toTensor(), input);
}

template <Input Of>
c10::IValue clamp_gradient(const AutogradContext& saved, const Tensor& grad) {
  return share_in_clamp(saved, Of).of(grad);
}

// In the releases that share nothing, aten's tangent of `clamp` breaks ties unlike its gradient.
Tensor unshared_clamp_tangent(const AutogradContext& saved, bool has_min, bool has_max) {
  const auto either = [](const Tensor& mask, const Tensor& yes, const Tensor& no) {
    return sum_of(Share{mask, true}.of(yes), Share{mask, false}.of(no));
  };
  const Tensor& self = saved.tensor("self");
  const Tensor own = saved.tangent("self");
  if (!has_max) return either(compared("gt", self, saved["min"]), own, saved.tangent("min"));
  if (!has_min) return either(compared("lt", self, saved["max"]), own, saved.tangent("max"));
  const Tensor capped = either(compared("gt", self, saved["max"]), saved.tangent("max"), own);
  return either(compared("gt", saved.tensor("min"), saved["max"]), saved.tangent("max"),
                either(compared("lt", self, saved["min"]), saved.tangent("min"), capped));
}

Tensor clamp_tangent(const AutogradContext& saved) {
  const bool has_min = !bound(saved, "min").isNone(), has_max = !bound(saved, "max").isNone();
  if (BTEN_CLAMP_SHARES_GRADIENT_WITH_TENSOR && has_min != has_max) {
    return tangent_of_extreme(saved, has_min ? "min" : "max", has_min);
  }
  if (!BTEN_CLAMP_SHARES_GRADIENT_WITH_TENSOR && saved.has("min") && saved.has("max")) {
    return unshared_clamp_tangent(saved, has_min, has_max);
  }
  const auto part = [&](bool is_given, std::string_view name, Input input) {
    const Tensor change = is_given ? saved.tangent(name) : Tensor();
    return change.defined() ? share_in_clamp(saved, input).of(change) : change;
  };
  return sum_of(sum_of(part(true, "self", Input::Self), part(has_min, "min", Input::Min)),
                part(has_max, "max", Input::Max));
}

Derivative derivative_of_clamp(const std::vector<std::string_view>& tensors) {
  Derivative derivative{{}, clamp_tangent};
  for (const std::string_view name : tensors) {
    derivative.gradients.push_back({name, tensors,
                                    name == "self"  ? clamp_gradient<Input::Self>
                                    : name == "min" ? clamp_gradient<Input::Min>
                                                    : clamp_gradient<Input::Max>});
  }
  return derivative;
}

c10::IValue gradient_within_numbers(const AutogradContext& saved, const Tensor& grad) {
  return share_within_numbers(saved).of(grad);
}

Tensor tangent_within_numbers(const AutogradContext& saved) {
  return share_within_numbers(saved).of(saved.tangent("self"));
}

}  // namespace

const BoundDerivatives& bound_derivatives() {
  static const BoundDerivatives kAll{
      .maximum = derivative_of_extreme<true>(),
      .minimum = derivative_of_extreme<false>(),
      .clamp = derivative_of_clamp({"self", "min", "max"}),
      .clamp_min = derivative_of_clamp({"self", "min"}),
      .clamp_max = derivative_of_clamp({"self", "max"}),
      .by_numbers = {{{"self", {"self"}, gradient_within_numbers}}, tangent_within_numbers}};
  return kAll;
}

}  // namespace bten::ops
