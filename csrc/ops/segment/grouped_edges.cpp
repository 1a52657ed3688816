#include "ops/segment/grouped_edges.h"

#include <ATen/ops/arange.h>

#include "dispatch/declaration.h"
#include "ops/common/copies.h"
#include "ops/indexing/element_index.h"
#include "ops/indexing/slices.h"
#include "ops/pointwise/pointwise_op.h"
#include "ops/segment/known_indices.h"
#include "ops/segment/row_operands.h"

namespace bten::ops {

namespace {

Tensor checked(OpContext& context, const EdgeEnds& ends) {
  Tensor index = contiguous(context, ends.index);
  check_values(context, index, ends.name, {.bound = ends.rows});
  return index;
}

Grouping grouped(OpContext& context, const Tensor& index, const EdgeEnds& ends) {
  context.index_name = ends.name;
  return group_by_key(context, index, ends.rows);
}

Tensor in_order(OpContext& context, const Tensor& values, const Tensor& order) {
  Tensor moved = context.allocate(values.sym_sizes(), values.scalar_type());
  OpContext own(context.name(), context.device());
  ElementIndex(own, values, 0, order).gather(values, moved);
  return moved;
}

bool is_worth_remembering(const OpContext& context, const EdgeEnds& sources,
                          const EdgeEnds& targets) {
  // Few edges among very many rows are a mini-batch, whose offsets would outweigh it.
  constexpr int64_t kFewestEdges = 256, kMostRowsPerEdge = 8;
  const int64_t edges = targets.index.numel();
  // To compare on a GPU would be to wait for it.
  return context.backend().device == DeviceKind::Cpu && edges >= kFewestEdges &&
         targets.rows <= kMostRowsPerEdge * edges &&
         std::max({edges, sources.rows, targets.rows}) < std::numeric_limits<int32_t>::max();
}

GroupedEdges remembered(OpContext& context, const KnownIndex* source,
                        const std::shared_ptr<KnownIndex>& target, const EdgeEnds& targets) {
  const Grouping groups =
      target->grouping(targets.rows, [&] { return grouped(context, target->values, targets); });
  const auto sources_in_order = [&] { return in_order(context, source->values, groups.order); };
  return {groups.offsets, groups.order,
          source != nullptr ? target->partner(*source, sources_in_order) : groups.order, target};
}

Tensor group_sizes(const Tensor& index, SymInt size) {
  OpContext context("_group_sizes", index);
  check_index_vector(context, index, "index");
  Tensor sizes = context.allocate({size}, at::kLong);
  if (!context.must_fill(sizes)) return sizes;
  const int64_t count = size.expect_int();
  const Tensor offsets = group_edges(context, {}, {index, count, "index"}).offsets;
  const Tensor ends = offsets.narrow(0, 1, count), starts = offsets.narrow(0, 0, count);
  PointwiseOp{MapOp::Sub, offsets.scalar_type(), {ends, starts}}.run(context, sizes);
  return sizes;
}

}  // namespace

GroupedEdges group_edges(OpContext& context, const EdgeEnds& sources, const EdgeEnds& targets) {
  if (!targets.index.defined()) return {{}, {}, checked(context, sources)};
  if (is_worth_remembering(context, sources, targets)) {
    const auto source = sources.index.defined() ? know(context, sources) : nullptr;
    return remembered(context, source.get(), know(context, targets), targets);
  }
  const Tensor rows = sources.index.defined() ? checked(context, sources) : Tensor();
  const auto [order, offsets] = grouped(context, targets.index, targets);
  return {offsets, order, rows.defined() ? in_order(context, rows, order) : order};
}

std::optional<GroupedEdges> group_repeated_edges(OpContext& context, const EdgeEnds& sources,
                                                 const EdgeEnds& targets) {
  if (!is_worth_remembering(context, sources, targets)) return std::nullopt;
  const auto source = know(context, sources), target = know(context, targets);
  if (!target->is_repeated()) return std::nullopt;
  return remembered(context, source.get(), target, targets);
}

Tensor targets_in_order(OpContext& context, const GroupedEdges& groups) {
  KnownIndex& known = *groups.known;
  return known.partner(known, [&] { return in_order(context, known.values, groups.edges); });
}

void restore_edge_order(OpContext& context, const GroupedEdges& groups, const Tensor& rows,
                        const Tensor& out) {
  OpContext own(context.name(), context.device());
  const Tensor entries = groups.known->entries_of_edges([&] {
    const Tensor& order = groups.edges;
    Tensor inverse = context.allocate(order.sym_sizes(), order.scalar_type());
    ElementIndex(own, inverse, 0, order)
        .scatter(inverse, at::arange(order.numel(), order.options()), std::nullopt);
    return inverse;
  });
  ElementIndex(own, rows, 0, expanded_over_slices(entries, 0, rows.sym_sizes())).gather(rows, out);
}

Tensor weights_in_order(OpContext& context, const GroupedEdges& groups, const Tensor& weights) {
  if (!groups.known || !weights.defined() || weights.requires_grad() || !weights.is_contiguous() ||
      weights.numel() != weights.size(0)) {
    return {};
  }
  const Tensor line = weights.view(-1);
  return groups.known->ordered_weights(context, line,
                                       [&] { return in_order(context, line, groups.edges); });
}

SegmentPlan plan_over(const OpContext& context, const GroupedEdges& groups, const Tensor& out) {
  const int64_t columns = out.numel() / out.size(0);
  return {.dtype = context.dtype(out),
          .segments = out.size(0),
          .entries = groups.rows.defined() ? groups.rows.numel() : 0,
          .columns = columns,
          .span = columns,
          .offsets = index_array(groups.offsets),
          .edges = index_array(groups.edges),
          .rows = index_array(groups.rows),
          .out = result_rows(out)};
}

TORCH_LIBRARY_FRAGMENT(bten, library) {
  declare(library,
          {.form = kernel<group_sizes>("_group_sizes(Tensor index, SymInt size) -> Tensor"),
           .variants = kNoVariants,
           .autograd = kNotDifferentiable,
           .autocast = kNoAutocast,
           .batching = BatchingRule::loop("each example has groups of its own"),
           .overrides = AtenOverrides::none("only derivatives call it")});
  library.def("_known_indices() -> int", known_index_count);
}

}  // namespace bten::ops
