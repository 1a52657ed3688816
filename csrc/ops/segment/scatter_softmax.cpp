// scatter_softmax and its gradient. Each works inside its result, unless that is a narrow float.
#include "dispatch/declaration.h"
#include "ops/common/copies.h"
#include "ops/common/shapes.h"
#include "ops/pointwise/pointwise_op.h"
#include "ops/segment/grouped_edges.h"
#include "ops/segment/row_operands.h"

namespace bten::ops {

namespace {

// The rows of `src` that share an index, and a result of its shape to work in.
class SoftmaxGroups {
 public:
  SoftmaxGroups(OpContext& context, const Tensor& src, const Tensor& index, const SymInt& size)
      : context_(context),
        type_(compute_type(context, src.scalar_type())),
        operands_(context, type_) {
    BTEN_CHECK_SUPPORTED(context, src.is_floating_point(), "src has to be a real float, but is ",
                         src.scalar_type());
    check_index_vector(context, index, "index");
    BTEN_CHECK(context, src.dim() > 0 && expect_equal(src.sym_size(0), index.sym_numel()),
               "index has ", index.sym_numel(),
               " values, one for each row of src, but src has shape ", src.sym_sizes());
    BTEN_CHECK(context, size.sym_ge(0).expect_true(__FILE__, __LINE__),
               "size cannot be negative, but is ", size);
    out_ = context.allocate(src.sym_sizes(), src.scalar_type());
    if (context.is_meta()) return;
    groups_ = group_edges(context, {}, {index, size.expect_int(), "index"});
    if (is_done()) return;
    index_ = contiguous(context, index);
    work_ = type_ == out_.scalar_type() ? out_ : context.allocate(src.sym_sizes(), type_);
    totals_ = context.allocate({size, elements_from(src.sym_sizes(), 1)}, type_);
  }

  bool is_done() const { return !context_.must_fill(out_); }

  void softmax(const Tensor& src) {
    const RowArray rows = operands_.rows(src);
    reduce(Combine::Max, rows, {});
    subtract_totals_from(rows);
    PointwiseOp{MapOp::Exp, type_, {work_}}.run(context_, work_);
    reduce(Combine::Sum, result_rows(work_), {});
    const at::Scalar one(1);
    PointwiseOp{MapOp::Div, type_, {one, totals_}}.run(context_, totals_);
    spread({}, result_rows(work_));
    if (!work_.is_same(out_)) cast_into(context_, out_, work_);
  }

  // result * (grad - the group's sum of result * grad)
  void gradient(const Tensor& grad, const Tensor& result) {
    const RowArray rows = operands_.rows(grad);
    reduce(Combine::Sum, rows, operands_.rows(result));
    subtract_totals_from(rows);
    PointwiseOp{MapOp::Mul, type_, {work_, result}}.run(context_, out_);
  }

  const Tensor& out() const { return out_; }

 private:
  void run(SegmentPlan plan, RowArray table, int64_t table_rows, RowArray weights) {
    plan.table = table;
    plan.table_rows = table_rows;
    plan.weights = weights;
    plan.span = 1;
    plan.if_empty = operands_.constant_rows({context_, at::Scalar(0), type_}, plan.columns);
    context_.run(&Backend::reduce_segments, plan);
  }

  void reduce(Combine combine, RowArray rows, RowArray weights) {
    SegmentPlan plan = plan_over(context_, groups_, totals_);
    plan.combine = combine;
    run(plan, rows, out_.size(0), weights);
  }

  // work = start + weights * totals[index]
  void spread(RowArray start, RowArray weights) {
    SegmentPlan plan = plan_over(context_, {.rows = index_}, work_);
    plan.start = start;
    run(plan, result_rows(totals_), totals_.size(0), weights);
  }

  void subtract_totals_from(RowArray rows) {
    const at::Scalar minus_one(-1);
    PointwiseOp{MapOp::Mul, type_, {totals_, minus_one}}.run(context_, totals_);
    spread(rows, {});
  }

  OpContext& context_;
  ScalarType type_;
  RowOperands operands_;
  GroupedEdges groups_;
  Tensor index_, out_, work_, totals_;
};

Tensor scatter_softmax(const Tensor& src, const Tensor& index, SymInt size) {
  OpContext context("scatter_softmax", src);
  SoftmaxGroups groups(context, src, index, size);
  if (!groups.is_done()) groups.softmax(src);
  return groups.out();
}

Tensor softmax_gradient(const Tensor& grad, const Tensor& softmax, const Tensor& index,
                        SymInt size) {
  OpContext context("scatter_softmax backward", softmax);
  context.check_device(grad, "grad");
  BTEN_CHECK(context, expect_equal(grad.sym_sizes(), softmax.sym_sizes()), "the shapes differ");
  SoftmaxGroups groups(context, softmax, index, size);
  if (!groups.is_done()) groups.gradient(grad, softmax);
  return groups.out();
}

// The Jacobian is symmetric, so this serves both modes.
template <Name Softmax>
Tensor times_jacobian(const AutogradContext& saved, const Tensor& vector) {
  return call("_scatter_softmax_gradient", vector, saved[Softmax.text], saved["index"],
              saved["size"]);
}

template <Name Softmax>
Gradient through_jacobian(const char* of) {
  return {of, {Softmax.text, "index"}, [](const AutogradContext& saved, const Tensor& grad) {
            return c10::IValue(times_jacobian<Softmax>(saved, grad));
          }};
}

Tensor tangent_of_softmax(const AutogradContext& saved) {
  return times_jacobian<"result">(saved, saved.tangent("src"));
}

// For each row, the sum of a * b over its group.
Tensor group_dots(const AutogradContext& saved, const Tensor& a, const Tensor& b) {
  Sizes sizes(a.sym_sizes());
  sizes[0] = saved["size"].toSymInt();
  const Tensor sums =
      call("index_add", zeros_to_scatter_into(a, sizes), 0, saved["index"], times(a, b));
  return call("index_select", sums, 0, saved["index"]);
}

// by * (grad - dots(softmax, grad)) - outer * dots(inner, by)
Tensor through_softmax(const AutogradContext& saved, const Tensor& by, const char* outer,
                       const char* inner) {
  const Tensor& grad = saved.tensor("grad");
  const Tensor centred = call("sub.Tensor", grad, group_dots(saved, saved.tensor("softmax"), grad));
  return call("sub.Tensor", times(by, centred),
              times(saved.tensor(outer), group_dots(saved, saved.tensor(inner), by)));
}

c10::IValue second_gradient_of_softmax(const AutogradContext& saved, const Tensor& grad) {
  return through_softmax(saved, grad, "grad", "softmax");
}

Tensor tangent_of_softmax_gradient(const AutogradContext& saved) {
  const Tensor of_grad = saved.tangent("grad"), of_softmax = saved.tangent("softmax");
  return sum_of(
      of_grad.defined() ? times_jacobian<"softmax">(saved, of_grad) : of_grad,
      of_softmax.defined() ? through_softmax(saved, of_softmax, "softmax", "grad") : of_softmax);
}

const Derivative kScatterSoftmax{{through_jacobian<"result">("src")}, tangent_of_softmax};
const Derivative kSoftmaxGradient{
    {through_jacobian<"softmax">("grad"),
     {"softmax", {"grad", "softmax", "index"}, second_gradient_of_softmax}},
    tangent_of_softmax_gradient};

}  // namespace

TORCH_LIBRARY_FRAGMENT(bten, library) {
  declare(library, {.form = kernel<scatter_softmax>(
                        "scatter_softmax(Tensor src, Tensor index, SymInt size) -> Tensor"),
                    .variants = kNoVariants,
                    .autograd = kScatterSoftmax,
                    .autocast = on_cuda(Autocast::Float32),
                    .batching = "by_rows",
                    .overrides = AtenOverrides::none("aten has no such operator")});
  declare(library,
          {.form = kernel<softmax_gradient>("_scatter_softmax_gradient(Tensor grad, Tensor "
                                            "softmax, Tensor index, SymInt size) -> Tensor"),
           .variants = kNoVariants,
           .autograd = kSoftmaxGradient,
           .autocast = kNoAutocast,
           .batching = "by_rows",
           .overrides = AtenOverrides::none("only derivatives call it")});
}

}  // namespace bten::ops
