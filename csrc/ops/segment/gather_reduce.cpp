// gather_reduce: a gather, a weight and a scatter in one pass.
#include "dispatch/declaration.h"
#include "ops/common/shapes.h"
#include "ops/pointwise/pointwise_op.h"
#include "ops/segment/grouped_edges.h"
#include "ops/segment/reduction.h"
#include "ops/segment/row_operands.h"
#include "ops/segment/ties.h"

namespace bten::ops {

namespace {

// Those of `weight`, without the last ones of size 1, over which it would broadcast anyway.
int64_t weighted_dims(SymIntArrayRef weight) {
  int64_t dims = std::ssize(weight);
  while (dims > 1 && surely_equal(weight[dims - 1], 1)) --dims;
  return dims;
}

void check_weight(const OpContext& context, const Tensor& weight, const Tensor& x,
                  const SymInt& edges) {
  context.check_supported(weight);
  context.check_device(weight, "weight");
  Sizes messages(x.sym_sizes());
  messages[0] = edges;
  const int64_t dims = weighted_dims(weight.sym_sizes());
  BTEN_CHECK(
      context,
      dims >= 1 && weight.dim() <= x.dim() &&
          expect_equal(weight.sym_sizes().slice(0, dims), SymIntArrayRef(messages).slice(0, dims)),
      "the shape of weight has to be a start of ", SymIntArrayRef(messages),
      ", that of x[src], but is ", weight.sym_sizes());
}

Tensor gather_reduce(const Tensor& x, const Tensor& src, const Tensor& dst, SymInt size,
                     const std::optional<Tensor>& given_weight, std::string_view reduce) {
  OpContext context("gather_reduce", x);
  const Tensor weight = given_weight.value_or(Tensor());
  BTEN_CHECK(context, reduce == "sum" || reduce == "mean" || reduce == "amax" || reduce == "amin",
             "reduce has to be sum, mean, amax or amin, but is ", reduce);
  BTEN_CHECK(context, x.dim() > 0, "x needs a dimension of rows");
  BTEN_CHECK(context, size.sym_ge(0).expect_true(__FILE__, __LINE__),
             "size cannot be negative, but is ", size);
  check_index_vector(context, src, "src");
  check_index_vector(context, dst, "dst");
  BTEN_CHECK(context, expect_equal(src.sym_numel(), dst.sym_numel()), "src has ", src.sym_numel(),
             " edges, but dst has ", dst.sym_numel());
  if (weight.defined()) check_weight(context, weight, x, src.sym_numel());
  const ScalarType type = weight.defined() ? promoted(context, weight, x) : x.scalar_type();
  const Reduction how = Reduction::named(context, reduce);
  how.check_takes(context, type);

  Sizes sizes(x.sym_sizes());
  sizes[0] = size;
  Tensor out = context.allocate(sizes, type);
  if (context.is_meta()) return out;
  const GroupedEdges groups =
      group_edges(context, {src, x.size(0), "src"}, {dst, out.size(0), "dst"});
  if (out.numel() == 0) return out;

  RowOperands operands(context, type);
  SegmentPlan plan = plan_over(context, groups, out);
  how.apply_to(plan);
  plan.table = operands.rows(x);
  plan.table_rows = x.size(0);
  const Tensor ordered = weights_in_order(context, groups, weight);
  if (ordered.defined()) plan.edges = {};
  plan.weights = operands.rows(ordered.defined() ? ordered : weight);
  if (weight.defined())
    plan.span = elements_from(sizes, weighted_dims(weight.sym_sizes())).expect_int();
  plan.if_empty = operands.constant_rows({context, at::Scalar(0), type}, plan.columns);
  context.run(&Backend::reduce_segments, plan);
  return out;
}

bool names_extreme(const c10::IValue& reduce) {
  return reduce.toStringView() == "amax" || reduce.toStringView() == "amin";
}

// The derivatives of one call. For a sum or a mean they are a gather_reduce along the reversed
// edges and a gather_dot.
class Messages {
 public:
  explicit Messages(const AutogradContext& saved)
      : saved_(saved),
        is_extreme_(names_extreme(saved["reduce"])),
        dims_(saved["weight"].isNone() ? 1 : weighted_dims(saved.sizes("weight"))) {}

  Tensor x_gradient(const Tensor& grad) const {
    const SymIntArrayRef sizes = saved_.sizes("x");
    if (is_extreme_) {
      const TiedEdges ties = this->ties(grad);
      return ties.reversed()
          .sum(ties.share(wide_rows(grad, grad)), ties.scale)
          .reshape_symint(sizes);
    }
    const Tensor each = per_edge(grad), weight = saved_.optional("weight");
    return call("gather_reduce", each, saved_["dst"], saved_["src"], sizes[0],
                or_none(weight.defined() ? cast_to(weight.conj(), each.scalar_type()) : weight));
  }

  Tensor weight_gradient(const Tensor& grad) const {
    const SymIntArrayRef sizes = saved_.sizes("weight");
    if (is_extreme_) {
      const TiedEdges ties = this->ties(grad);
      return ties.dot(ties.at_src, ties.share(wide_rows(grad, grad))).reshape_symint(sizes);
    }
    const Tensor each = per_edge(grad), x = cast_to(saved_.tensor("x").conj(), each.scalar_type());
    return call("gather_dot", by_head(x, dims_), saved_["src"], by_head(each, dims_), saved_["dst"])
        .reshape_symint(sizes);
  }

  Tensor tangent() const {
    const Tensor of_x = saved_.tangent("x"), of_weight = saved_.tangent("weight");
    const Tensor& result = saved_.tensor("result");
    if (!is_extreme_) {
      return sum_of(of_x.defined() ? forward(of_x, saved_.optional("weight")) : of_x,
                    of_weight.defined() ? forward(saved_.tensor("x"), of_weight) : of_weight);
    }
    const TiedEdges ties = this->ties(result);
    const Tensor total = sum_of(
        of_x.defined() ? ties.sum(wide_rows(of_x, result), ties.scale) : of_x,
        of_weight.defined() ? ties.sum(ties.at_src, wide_weight(of_weight, result)) : of_weight);
    return ties.share(total).reshape_symint(result.sym_sizes());
  }

 private:
  Tensor forward(const Tensor& x, const Tensor& weight) const {
    return call("gather_reduce", x, saved_["src"], saved_["dst"], saved_["size"], or_none(weight),
                saved_["reduce"]);
  }

  Tensor per_edge(const Tensor& grad) const {
    if (saved_["reduce"].toStringView() == "sum") return grad;
    Sizes column(grad.dim(), 1);
    column[0] = grad.sym_size(0);
    const Tensor counts = call("_group_sizes", saved_["dst"], column[0]).clamp_min(1);
    return over(in_compute_type(grad), counts.reshape_symint(column));
  }

  // In the type that `result` was computed in.
  Tensor wide_rows(const Tensor& rows, const Tensor& result) const {
    return by_head(in_compute_type(cast_to(rows, result.scalar_type())), dims_);
  }
  Tensor wide_weight(const Tensor& weight, const Tensor& result) const {
    return weight.defined() ? wide_rows(weight, result).squeeze(2) : weight;
  }

  TiedEdges ties(const Tensor& like_result) const {
    const Tensor x = wide_rows(saved_.tensor("x"), like_result);
    const Tensor weight = wide_weight(saved_.optional("weight"), like_result);
    // A narrow result has lost bits of the product that won.
    const bool is_rounded = weight.defined() && x.scalar_type() != like_result.scalar_type();
    return {saved_.tensor("src"), saved_.tensor("dst"), x,
            is_rounded ? forward(x.detach(), weight.detach())
                       : wide_rows(saved_.tensor("result"), like_result),
            weight};
  }

  const AutogradContext& saved_;
  bool is_extreme_;
  int64_t dims_;
};

c10::IValue gradient_of_x(const AutogradContext& saved, const Tensor& grad) {
  return Messages(saved).x_gradient(grad);
}

c10::IValue gradient_of_weight(const AutogradContext& saved, const Tensor& grad) {
  return Messages(saved).weight_gradient(grad);
}

Tensor tangent_of_messages(const AutogradContext& saved) {
  return Messages(saved).tangent();
}

bool takes_extreme(Arguments arguments) {
  return names_extreme(arguments.back());
}

const Derivative kGatherReduce{
    {{"x", {"src", "dst", "weight"}, gradient_of_x, {takes_extreme, {"x", "result"}}},
     {"weight", {"src", "dst", "x"}, gradient_of_weight, {takes_extreme, {"weight", "result"}}}},
    tangent_of_messages};

}  // namespace

TORCH_LIBRARY_FRAGMENT(bten, library) {
  declare(library, {.form = kernel<gather_reduce>(
                        "gather_reduce(Tensor x, Tensor src, Tensor dst, SymInt size, Tensor? "
                        "weight=None, str reduce=\"sum\") -> Tensor"),
                    .variants = kNoVariants,
                    .autograd = kGatherReduce,
                    .autocast = kNoAutocast,
                    .batching = "gather_reduce",
                    .overrides = AtenOverrides::none("aten has no such operator")});
}

}  // namespace bten::ops
