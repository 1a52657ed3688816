// eq, ne, lt, le, gt and ge.
#include "dispatch/declaration.h"
#include "ops/common/fill_value.h"
#include "ops/pointwise/forms.h"

namespace bten::ops {

namespace {

// `Swaps` turns "less" into "greater".
template <Name kSpelling, MapOp Op, bool Swaps = false>
struct Comparison {
  static constexpr const char* kName = kSpelling.text;

  static PointwiseOp rule(const OpContext& context, const Tensor& self, Operand other) {
    const ScalarType type = promoted(context, self, other);
    const bool orders = Op == MapOp::Less || Op == MapOp::LessOrEqual;
    if (orders) context.check_has_order(type);
    const int beyond = other.number != nullptr ? side_of_range(context, *other.number, type) : 0;
    if (beyond == 0) return {.op = Op, .dtype = type, .inputs = {self, other}, .swaps = Swaps};
    // The answer is the same for every element, as is that of comparing an integer with itself.
    const bool holds = orders ? (beyond > 0) != Swaps : Op == MapOp::Unequal;
    return {holds ? MapOp::Equal : MapOp::Unequal, type, {self, self}};
  }
};

c10::IValue no_gradient(const AutogradContext&, const Tensor& grad) {
  return grad.new_zeros_symint(grad.sym_sizes());
}

Tensor no_tangent(const AutogradContext& saved) {
  return saved.tensor("self").new_zeros_symint(saved.sizes("self"));
}

const Derivative kOverwritten{{{"self", {}, no_gradient}, {"other", {}, no_gradient}}, no_tangent};

template <class Rule, class Other>
Declaration comparison_with(const std::string& other) {
  using With = Forms<Rule, Other>;
  const std::string name = Rule::kName, overload = name + "." + other;
  return {
      .form = kernel<With::functional>(overload + "(Tensor self, " + other + " other) -> Tensor"),
      .variants = in_place<With::in_place>() | out<With::into>(other + "_out"),
      .autograd = OnlyInPlace{kOverwritten},
      .autocast = kNoAutocast,
      .batching = "promoting",
      .overrides = {name, {{{overload, name + "_." + other, overload + "_out"}}}}};
}

template <class Rule>
void declare_comparison(torch::Library& library) {
  declare(library,
          {comparison_with<Rule, Tensor>("Tensor"), comparison_with<Rule, at::Scalar>("Scalar")});
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(bten, library) {
  using Equal = Comparison<"eq", MapOp::Equal>;
  declare_comparison<Equal>(library);
  declare_comparison<Comparison<"ne", MapOp::Unequal>>(library);
  declare_comparison<Comparison<"lt", MapOp::Less>>(library);
  declare_comparison<Comparison<"le", MapOp::LessOrEqual>>(library);
  declare_comparison<Comparison<"gt", MapOp::Less, true>>(library);
  declare_comparison<Comparison<"ge", MapOp::LessOrEqual, true>>(library);

  declare(library,
          {.form = kernel<Forms<Equal, Tensor>::functional>(
               "_equal(Tensor self, Tensor other) -> Tensor"),
           .variants = kNoVariants,
           .autograd = kNotDifferentiable,
           .autocast = kNoAutocast,
           .batching = "promoting",
           .overrides = AtenOverrides::none("it is eq, as exported programs may hold it")});
}

}  // namespace bten::ops
