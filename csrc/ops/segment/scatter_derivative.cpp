#include "ops/segment/scatter_derivative.h"

#include "ops/common/shapes.h"
#include "ops/indexing/element_index.h"
#include "ops/indexing/slices.h"
#include "ops/segment/row_operands.h"

namespace bten::ops {

namespace {

OpContext backward_context() {
  return {"scatter_reduce backward", c10::kMeta};
}

Tensor either(const Tensor& mask, const Tensor& yes, const c10::IValue& no) {
  return call(no.isTensor() ? "where.self" : "where.ScalarOther", mask, yes, no);
}

Tensor equals(const Tensor& tensor, int64_t number) {
  return call("eq.Tensor", tensor, tensor.new_full({}, number));
}

// As in Ties of core/segment_plans.h.
Tensor ties_with(const Tensor& candidates, const Tensor& extremes) {
  return call("add.Tensor", call("eq.Tensor", candidates, extremes), call("isnan", candidates));
}

// Counts are integers, which a narrow float could not hold.
Tensor divided_among(const Tensor& tensor, const Tensor& counts) {
  return cast_to(over(in_compute_type(tensor), counts), tensor.scalar_type());
}

Tensor times_factor(const Tensor& tensor, const Tensor& wide) {
  return cast_to(times(in_compute_type(tensor), wide), tensor.scalar_type());
}

Tensor as_tied_rows(const Tensor& tensor) {
  return by_head(in_compute_type(tensor));
}

}  // namespace

ScatterDerivative::ScatterDerivative(ScatterCall scatter)
    : scatter_(std::move(scatter)), how_(Reduction::named(backward_context(), scatter_.reduce)) {}

Tensor ScatterDerivative::self_gradient(const Tensor& grad) const {
  if (is_empty()) return grad;
  if (how_.combine == Combine::Sum) {
    const bool divides = how_.is_mean && scatter_.include_self;
    return only_counted(divides ? divided_among(grad, term_counts()) : grad, grad);
  }
  if (!scatter_.include_self) return only_counted(grad, grad);
  if (how_.combine == Combine::Product) {
    return only_counted(times_factor(grad, factors().own.conj()), grad);
  }
  if (const auto ties = tied_rows()) {
    const Tensor share = share_of_rows(*ties, grad).reshape_symint(scatter_.sizes);
    return either(ties_with(scatter_.self, result()), share, 0);
  }
  const Terms ties = this->ties();
  return either(ties.own, divided_among(grad, total(ties).clamp_min(1)), 0);
}

Tensor ScatterDerivative::source_gradient(const Tensor& grad) const {
  if (is_empty()) return zeros_to_scatter_into(grad, scatter_.source_sizes);
  return padded_to_source(entry_gradient(grad), scatter_.source_sizes);
}

Tensor ScatterDerivative::tangent(const Tensor& of_self, const Tensor& of_source) const {
  const Tensor own = of_self.defined() ? of_self : zeros_to_scatter_into(of_source, scatter_.sizes);
  if (is_empty()) return own.clone();
  const Tensor entries = of_source.defined()
                             ? reached_part(of_source, scatter_.index)
                             : zeros_to_scatter_into(own, scatter_.index.sym_sizes());
  if (how_.combine == Combine::Sum) return reduce({own, entries}, scatter_.reduce);
  if (how_.combine == Combine::Product) {
    const Terms factors = this->factors();
    const Tensor wide = in_compute_type(own);
    return reduce({only_counted(times(wide, factors.own), wide),
                   times(in_compute_type(entries), factors.entries)},
                  "sum");
  }
  const Terms ties = this->ties();
  const Terms kept{either(ties.own, own, 0), either(ties.entries, entries, 0)};
  return only_reached(divided_among(reduce(kept, "sum"), total(ties).clamp_min(1)), own);
}

bool ScatterDerivative::is_empty() const {
  return surely_equal(scatter_.index.sym_numel(), 0);
}

ScatterDerivative::Terms ScatterDerivative::values() const {
  return {scatter_.self, reached_part(scatter_.source, scatter_.index)};
}

Tensor ScatterDerivative::result() const {
  return scatter_.result.defined() ? scatter_.result : reduce(values(), scatter_.reduce);
}

Tensor ScatterDerivative::gather(const Tensor& table) const {
  return call("gather", table, scatter_.dim, scatter_.index);
}

Tensor ScatterDerivative::reduce(const Terms& terms, const std::string& name) const {
  return call("scatter_reduce.two", terms.own, scatter_.dim, scatter_.index, terms.entries, name,
              scatter_.include_self);
}

// How many of the terms that count are true, for each place.
Tensor ScatterDerivative::total(const Terms& masks) const {
  return reduce({cast_to(masks.own, at::kInt), cast_to(masks.entries, at::kInt)}, "sum");
}

// The number of terms, with size 1 where it is the same all along a dimension.
Tensor ScatterDerivative::term_counts(bool with_own) const {
  const auto [sizes, index] = places_to_count(scatter_.sizes, scatter_.dim, scatter_.index);
  const Tensor one = index.new_ones({}, at::kLong), ones = one.expand_symint(index.sym_sizes());
  if (!with_own) {
    return call("scatter_add", zeros_to_scatter_into(one, sizes), scatter_.dim, index, ones);
  }
  return call("scatter_reduce.two", one.expand_symint(sizes), scatter_.dim, index, ones, "sum",
              scatter_.include_self);
}

Tensor ScatterDerivative::only_reached(const Tensor& reached, const Tensor& otherwise) const {
  return either(equals(term_counts(false), 0), otherwise, reached);
}

// For `self`: `counted` where it is one term among others, `alone` where no entry comes, else 0.
Tensor ScatterDerivative::only_counted(const Tensor& counted, const Tensor& alone) const {
  if (scatter_.include_self && how_.combine == Combine::Sum) return counted;
  return only_reached(scatter_.include_self ? counted : counted.new_zeros({}), alone);
}

// For each term, the product of the others. Zeros are kept apart from the product that is divided,
// and a lone zero among the others stays a factor, so the second derivative is right as well.
ScatterDerivative::Terms ScatterDerivative::factors() const {
  const Terms given = values(), terms{in_compute_type(given.own), in_compute_type(given.entries)};
  const Terms is_zero{equals(terms.own, 0), equals(terms.entries, 0)};
  const auto replace_zeros = [](const Tensor& mask, const Tensor& x) {
    return call("where.ScalarSelf", mask, 1, x);
  };
  const Terms nonzero{replace_zeros(is_zero.own, terms.own),
                      replace_zeros(is_zero.entries, terms.entries)};
  const Terms zero{either(is_zero.own, terms.own, 0), either(is_zero.entries, terms.entries, 0)};
  const Tensor product = reduce(nonzero, "prod");
  const Tensor zeros = total(is_zero), zero_sum = reduce(zero, "sum");
  const auto others = [&](Tensor Terms::*part, const auto& at_term) {
    const Tensor other_zeros = call("sub.Tensor", at_term(zeros), cast_to(is_zero.*part, at::kInt));
    const Tensor quotient = over(at_term(product), nonzero.*part);
    const Tensor with_zero = times(quotient, call("sub.Tensor", at_term(zero_sum), zero.*part));
    return either(equals(other_zeros, 0), quotient, either(equals(other_zeros, 1), with_zero, 0));
  };
  return {others(&Terms::own, std::identity{}),
          others(&Terms::entries, [this](const Tensor& table) { return gather(table); })};
}

Tensor ScatterDerivative::entry_gradient(const Tensor& grad) const {
  if (how_.combine == Combine::Product) return times_factor(gather(grad), factors().entries.conj());
  if (!how_.is_extreme()) return gather(how_.is_mean ? divided_among(grad, term_counts()) : grad);
  if (const auto ties = tied_rows()) {
    const Tensor rows = ties->reversed().sum(share_of_rows(*ties, grad));
    return cast_to(rows, grad.scalar_type()).reshape_symint(scatter_.index.sym_sizes());
  }
  const Terms ties = this->ties();
  return either(ties.entries, gather(divided_among(grad, total(ties).clamp_min(1))), 0);
}

// Whole rows take two passes over the source: one to count the ties, and one to write to them.
std::optional<TiedEdges> ScatterDerivative::tied_rows() const {
  const Tensor rows = index_of_rows(scatter_.sizes, scatter_.dim, scatter_.index, sizeof(float));
  if (!rows.defined()) return std::nullopt;
  return TiedEdges{{}, rows, as_tied_rows(values().entries), as_tied_rows(result())};
}

Tensor ScatterDerivative::share_of_rows(const TiedEdges& ties, const Tensor& grad) const {
  const Tensor own = scatter_.include_self ? by_head(ties_with(scatter_.self, result())) : Tensor();
  return ties.share(as_tied_rows(grad), cast_to(own, ties.at_dst.scalar_type()));
}

ScatterDerivative::Terms ScatterDerivative::ties() const {
  const Terms terms = values();
  const Tensor extremes = result();
  return {ties_with(terms.own, extremes), ties_with(terms.entries, gather(extremes))};
}

namespace {

const char* source_name(const AutogradContext& saved) {
  return saved.has("src") ? "src" : "source";
}

ScatterDerivative derivative_of(const AutogradContext& saved, const Tensor& result) {
  const SymIntArrayRef sizes = saved.sizes("self"), source = saved.sizes(source_name(saved));
  const int64_t dim = backward_context().wrap_dim(saved["dim"].toInt(), std::ssize(sizes));
  const Tensor& index = saved.tensor("index");
  return ScatterDerivative({Sizes(sizes), Sizes(source), dim,
                            saved.has("src") ? index : expanded_over_slices(index, dim, source),
                            saved.tensor("self"), saved.tensor(source_name(saved)), result,
                            saved["reduce"].toStringRef(), saved["include_self"].toBool()});
}

c10::IValue gradient_of_self(const AutogradContext& saved, const Tensor& grad) {
  return derivative_of(saved, saved.tensor("result")).self_gradient(grad);
}

c10::IValue gradient_of_source(const AutogradContext& saved, const Tensor& grad) {
  return derivative_of(saved, saved.tensor("result")).source_gradient(grad);
}

Tensor tangent_of_scatter(const AutogradContext& saved) {
  return derivative_of(saved, {}).tangent(saved.tangent("self"), saved.tangent(source_name(saved)));
}

bool is_not_linear(std::span<const c10::IValue> arguments) {
  return Reduction::named(backward_context(), arguments[4].toStringView()).combine != Combine::Sum;
}

Derivative derivative_with(const char* source) {
  const std::vector<std::string_view> values{"self", source, "result"};
  return {{{"self", {"index"}, gradient_of_self, {is_not_linear, values}},
           {source, {"index"}, gradient_of_source, {is_not_linear, values}}},
          tangent_of_scatter};
}

}  // namespace

const Derivative& scatter_reduce_derivative() {
  static const Derivative derivative = derivative_with("src");
  return derivative;
}

const Derivative& index_reduce_derivative() {
  static const Derivative derivative = derivative_with("source");
  return derivative;
}

}  // namespace bten::ops
