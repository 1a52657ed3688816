// gather_dot: a dot product for each edge, with neither side gathered first.
#include "dispatch/declaration.h"
#include "ops/common/shapes.h"
#include "ops/pointwise/pointwise_op.h"
#include "ops/segment/grouped_edges.h"
#include "ops/segment/row_operands.h"

namespace bten::ops {

namespace {

// `rows` with each row broadcast to `row`.
Tensor with_rows_of(const Tensor& rows, SymIntArrayRef row) {
  if (surely_equal(rows.sym_sizes().slice(1), row)) return rows;
  Sizes sizes{rows.sym_size(0)};
  sizes.append(row.begin(), row.end());
  return rows.expand_symint(sizes);
}

// In the order of their targets, edges fetch one row each and not two, but their results
// have to be put back in order.
bool gains_from_groups(const Tensor& b, int64_t edges) {
  constexpr int64_t kCachedBytes = 1 << 20, kFewestRowBytes = 128, kFewestEdgesPerRow = 4;
  const int64_t bytes = b.numel() * b.element_size();
  return bytes > kCachedBytes && bytes >= kFewestRowBytes * b.size(0) &&
         edges >= kFewestEdgesPerRow * b.size(0);
}

Tensor gather_dot(const Tensor& a, const Tensor& a_index, const Tensor& b, const Tensor& b_index) {
  OpContext context("gather_dot", a);
  context.check_supported(b);
  context.check_device(b, "b");
  BTEN_CHECK(context, a.dim() >= 2 && a.dim() == b.dim(),
             "a and b need the same number of dimensions, and at least two, but have shapes ",
             a.sym_sizes(), " and ", b.sym_sizes());
  check_index_vector(context, a_index, "a_index");
  check_index_vector(context, b_index, "b_index");
  BTEN_CHECK(context, expect_equal(a_index.sym_numel(), b_index.sym_numel()), "a_index has ",
             a_index.sym_numel(), " edges, but b_index has ", b_index.sym_numel());
  const Sizes row = broadcast(context, a.sym_sizes().slice(1), b.sym_sizes().slice(1));
  const ScalarType type = promoted(context, a, b);

  Sizes sizes{a_index.sym_numel()};
  sizes.append(row.begin(), row.end() - 1);
  Tensor out = context.allocate(sizes, at::isIntegralType(type, true) ? at::kLong : type);
  if (context.is_meta()) return out;
  RowOperands operands(context, type);
  PairDotPlan plan{.dtype = context.dtype(type),
                   .edges = out.size(0),
                   .heads = elements_from(sizes, 1).expect_int(),
                   .span = row.back().expect_int()};
  const auto groups = gains_from_groups(b, plan.edges)
                          ? group_repeated_edges(context, {a_index, a.size(0), "a_index"},
                                                 {b_index, b.size(0), "b_index"})
                          : std::nullopt;
  const Tensor targets = groups ? targets_in_order(context, *groups) : Tensor();
  plan.a_rows =
      groups ? index_array(groups->rows) : operands.checked_index(a_index, a.size(0), "a_index");
  plan.b_rows =
      groups ? index_array(targets) : operands.checked_index(b_index, b.size(0), "b_index");
  if (out.numel() == 0 || plan.span == 0) {
    fill_with(context, out, 0);
    return out;
  }
  plan.a = operands.rows(with_rows_of(a, row));
  plan.b = operands.rows(with_rows_of(b, row));
  // Threads that wrote straight to the edges' places would fight over every cache line.
  const Tensor dots = groups ? context.allocate(sizes, out.scalar_type()) : out;
  plan.out = bytes_to_write(dots);
  context.run(&Backend::pair_dot, plan);
  if (groups) restore_edge_order(context, *groups, dots, out);
  return out;
}

template <Name Own, Name OwnIndex, Name Other, Name OtherIndex>
Gradient side_gradient() {
  return {Own.text,
          {OwnIndex.text, Other.text, OtherIndex.text},
          [](const AutogradContext& saved, const Tensor& grad) -> c10::IValue {
            const SymIntArrayRef sizes = saved.sizes(Own.text);
            const Tensor other = cast_to(saved.tensor(Other.text).conj(), grad.scalar_type());
            const Sizes row = broadcast(OpContext("gather_dot backward", c10::kMeta),
                                        sizes.slice(1), other.sym_sizes().slice(1));
            return call("gather_reduce", with_rows_of(other, row), saved[OtherIndex.text],
                        saved[OwnIndex.text], sizes[0], grad);
          }};
}

Tensor tangent_of_dots(const AutogradContext& saved) {
  const auto dots = [&](const Tensor& a, const Tensor& b) {
    return a.defined() && b.defined() ? call("gather_dot", a, saved["a_index"], b, saved["b_index"])
                                      : Tensor();
  };
  return sum_of(dots(saved.tangent("a"), saved.tensor("b")),
                dots(saved.tensor("a"), saved.tangent("b")));
}

const Derivative kGatherDot{{side_gradient<"a", "a_index", "b", "b_index">(),
                             side_gradient<"b", "b_index", "a", "a_index">()},
                            tangent_of_dots};

}  // namespace

TORCH_LIBRARY_FRAGMENT(bten, library) {
  declare(library, {.form = kernel<gather_dot>(
                        "gather_dot(Tensor a, Tensor a_index, Tensor b, Tensor b_index) -> Tensor"),
                    .variants = kNoVariants,
                    .autograd = kGatherDot,
                    .autocast = on_cuda(Autocast::Float32),
                    .batching = "gather_dot",
                    .overrides = AtenOverrides::none("aten has no such operator")});
}

}  // namespace bten::ops
