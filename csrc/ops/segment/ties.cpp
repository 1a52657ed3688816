#include "ops/segment/ties.h"

#include "dispatch/declaration.h"
#include "ops/common/shapes.h"
#include "ops/segment/grouped_edges.h"
#include "ops/segment/row_operands.h"

namespace bten::ops {

namespace {

using Optional = std::optional<Tensor>;

// The checked arguments of one of the three operators.
class TiedCall {
 public:
  TiedCall(const char* name, const TiedEdges& edges)
      : edges_(edges),
        context_(name, edges.at_src),
        operands_(context_, edges.at_src.scalar_type()) {
    const ScalarType type = edges.at_src.scalar_type();
    BTEN_CHECK(context_, type == at::kFloat || type == at::kDouble, "takes float32 or float64");
    BTEN_CHECK(context_, edges.at_src.dim() == 3 && edges.at_dst.dim() == 3, "takes rows of heads");
    BTEN_CHECK(context_, edges.src.defined() || edges.dst.defined(), "needs an index");
    count_ = (edges.src.defined() ? edges.src : edges.dst).sym_numel();
    for (const auto& [index, rows] :
         {std::pair{edges.src, edges.at_src}, {edges.dst, edges.at_dst}}) {
      if (index.defined()) check_index_vector(context_, index, "index");
      check_sizes(index, {count_});
      check_sizes(rows, {index.defined() ? rows.sym_size(0) : count_, heads(), span()});
    }
    check_sizes(edges.scale, {count_, heads()});
  }

  Tensor sum(const Tensor& x, const Tensor& weight) {
    check_sizes(x, edges_.at_src.sym_sizes());
    check_sizes(weight, {count_, heads()});
    return reduce([&](SegmentPlan& plan) {
      plan.table = operands_.rows(x);
      plan.weights = operands_.rows(weight);
    });
  }

  Tensor share(const Tensor& x, const Tensor& others) {
    check_sizes(x, edges_.at_dst.sym_sizes());
    check_sizes(others, edges_.at_dst.sym_sizes());
    return reduce([&](SegmentPlan& plan) {
      plan.shared = operands_.rows(x);
      plan.start = operands_.rows(others);
    });
  }

  Tensor dot(const Tensor& a, const Tensor& b) {
    check_sizes(a, edges_.at_src.sym_sizes());
    check_sizes(b, edges_.at_dst.sym_sizes());
    Tensor out = context_.allocate({count_, heads()}, edges_.at_src.scalar_type());
    if (!context_.must_fill(out) || fills_with_zeros(out, span() == 0)) return out;
    context_.run(&Backend::pair_dot,
                 PairDotPlan{.dtype = context_.dtype(out),
                             .edges = out.size(0),
                             .heads = out.size(1),
                             .span = a.size(2),
                             .a = operands_.rows(a),
                             .b = operands_.rows(b),
                             .a_rows = operands_.checked_index(edges_.src, a.size(0), "src"),
                             .b_rows = operands_.checked_index(edges_.dst, b.size(0), "dst"),
                             .out = bytes_to_write(out),
                             .ties = ties()});
    return out;
  }

 private:
  SymInt heads() const { return edges_.at_src.sym_size(1); }
  SymInt span() const { return edges_.at_src.sym_size(2); }
  FillValue zero() const { return {context_, at::Scalar(0), edges_.at_src.scalar_type()}; }

  void check_sizes(const Tensor& tensor, SymIntArrayRef sizes) const {
    if (!tensor.defined()) return;
    context_.check_device(tensor, "an argument");
    BTEN_CHECK(context_, expect_equal(tensor.sym_sizes(), sizes), "expected shape ", sizes,
               ", but got ", tensor.sym_sizes());
  }

  bool fills_with_zeros(const Tensor& out, bool has_no_terms) {
    if (has_no_terms) fill(context_, out, zero());
    return has_no_terms;
  }

  Ties ties() {
    return {operands_.rows(edges_.at_src), operands_.rows(edges_.at_dst),
            operands_.rows(edges_.scale), edges_.scales_src};
  }

  template <class Complete>
  Tensor reduce(const Complete& complete) {
    Tensor out = context_.allocate(edges_.at_dst.sym_sizes(), edges_.at_src.scalar_type());
    if (!context_.must_fill(out)) return out;
    const GroupedEdges groups = group_edges(context_, {edges_.src, edges_.at_src.size(0), "src"},
                                            {edges_.dst, out.size(0), "dst"});
    SegmentPlan plan = plan_over(context_, groups, out);
    plan.span = out.size(2);
    plan.table_rows = edges_.at_src.size(0);
    plan.if_empty = operands_.constant_rows(zero(), plan.columns);
    plan.ties = ties();
    // With no source row there is no edge either, but the plan still has to say that it has ties.
    if (plan.table_rows == 0) plan.ties.at_source = plan.if_empty;
    complete(plan);
    context_.run(&Backend::reduce_segments, plan);
    return out;
  }

  TiedEdges edges_;
  OpContext context_;
  RowOperands operands_;
  SymInt count_;
};

Tensor given(const Optional& tensor) {
  return tensor.value_or(Tensor());
}

template <auto Method, Name OpName>
Tensor tied(const Tensor& first, const Optional& second, const Optional& src, const Optional& dst,
            const Tensor& at_src, const Tensor& at_dst, const Optional& scale, bool scales_src) {
  TiedCall call(OpName.text, {given(src), given(dst), at_src, at_dst, given(scale), scales_src});
  TORCH_CHECK(Method != &TiedCall::dot || given(second).defined(),
              "bten::_tied_dot: needs two tensors");
  return (call.*Method)(first, given(second));
}

Tensor call_tied(const char* name, const TiedEdges& edges, const Tensor& first,
                 const Tensor& second) {
  return call(name, first, or_none(second), or_none(edges.src), or_none(edges.dst), edges.at_src,
              edges.at_dst, or_none(edges.scale), edges.scales_src);
}

TiedEdges edges_of(const AutogradContext& saved) {
  return {saved.optional("src"),  saved.optional("dst"),   saved.tensor("at_src"),
          saved.tensor("at_dst"), saved.optional("scale"), saved["scales_src"].toBool()};
}

std::vector<std::string_view> edges_and(std::string_view other) {
  return {"src", "dst", "at_src", "at_dst", "scale", other};
}

c10::IValue sum_first_gradient(const AutogradContext& saved, const Tensor& grad) {
  return edges_of(saved).reversed().sum(grad, saved.optional("second"));
}

c10::IValue sum_second_gradient(const AutogradContext& saved, const Tensor& grad) {
  return edges_of(saved).dot(saved.tensor("first"), grad);
}

c10::IValue dot_first_gradient(const AutogradContext& saved, const Tensor& grad) {
  return edges_of(saved).reversed().sum(saved.tensor("second"), grad);
}

c10::IValue dot_second_gradient(const AutogradContext& saved, const Tensor& grad) {
  return edges_of(saved).sum(saved.tensor("first"), grad);
}

c10::IValue share_gradient(const AutogradContext& saved, const Tensor& grad) {
  return edges_of(saved).share(grad, saved.optional("second"));
}

template <auto Method>
Tensor tied_tangent(const AutogradContext& saved) {
  const TiedEdges edges = edges_of(saved);
  const Tensor first = saved.tangent("first");
  const Tensor second = Method == &TiedEdges::share ? Tensor() : saved.tangent("second");
  return sum_of(first.defined() ? (edges.*Method)(first, saved.optional("second")) : first,
                second.defined() ? (edges.*Method)(saved.tensor("first"), second) : second);
}

const Derivative kTiedSum{{{"first", edges_and("second"), sum_first_gradient},
                           {"second", edges_and("first"), sum_second_gradient}},
                          tied_tangent<&TiedEdges::sum>};
const Derivative kTiedDot{{{"first", edges_and("second"), dot_first_gradient},
                           {"second", edges_and("first"), dot_second_gradient}},
                          tied_tangent<&TiedEdges::dot>};
const Derivative kTiedShare{{{"first", edges_and("second"), share_gradient}},
                            tied_tangent<&TiedEdges::share>};

template <auto Method, Name OpName>
Declaration tied_operator(const Derivative& derivative) {
  return {.form = kernel<tied<Method, OpName>>(
              OpName.text + std::string("(Tensor first, Tensor? second, Tensor? src, Tensor? dst, "
                                        "Tensor at_src, Tensor at_dst, Tensor? scale, bool "
                                        "scales_src) -> Tensor")),
          .variants = kNoVariants,
          .autograd = derivative,
          .autocast = kNoAutocast,
          .batching = BatchingRule::loop("the ties would have to be copied for each example"),
          .overrides = AtenOverrides::none("only derivatives call it")};
}

}  // namespace

Tensor TiedEdges::sum(const Tensor& x, const Tensor& weight) const {
  return call_tied("_tied_sum", *this, x, weight);
}

Tensor TiedEdges::dot(const Tensor& a, const Tensor& b) const {
  return call_tied("_tied_dot", *this, a, b);
}

Tensor TiedEdges::share(const Tensor& x, const Tensor& others) const {
  return call_tied("_tied_share", *this, x, others);
}

Tensor by_head(const Tensor& rows, int64_t weight_dims) {
  const SymIntArrayRef sizes = rows.sym_sizes();
  return rows.reshape_symint(
      {sizes[0], elements_from(sizes.slice(0, weight_dims), 1), elements_from(sizes, weight_dims)});
}

TORCH_LIBRARY_FRAGMENT(bten, library) {
  declare(library, tied_operator<&TiedCall::sum, "_tied_sum">(kTiedSum));
  declare(library, tied_operator<&TiedCall::dot, "_tied_dot">(kTiedDot));
  declare(library, tied_operator<&TiedCall::share, "_tied_share">(kTiedShare));
}

}  // namespace bten::ops
