// The drop-in's Tensor.coalesce, which adds up the entries of a sparse tensor that share an index.
#include <ATen/ops/_sparse_coo_tensor_unsafe.h>

#include "dispatch/declaration.h"
#include "ops/common/copies.h"
#include "ops/indexing/selection.h"
#include "ops/segment/grouped_edges.h"
#include "ops/segment/reduction.h"
#include "ops/segment/row_operands.h"
#include "ops/sort/distinct.h"
#include "ops/sort/grouping.h"

namespace bten::ops {

namespace {

bool has_entries_to_add(Arguments arguments) {
  const Tensor& self = arguments[0].toTensor();
  return self.is_sparse() && !self.is_coalesced() && self.sparse_dim() > 0 && self._nnz() > 1 &&
         self._values().numel() > 0;
}

// Adding to -0 changes nothing, not even a lone -0.
FillValue nothing_to_add(OpContext& context, ScalarType type) {
  return {context, at::isComplexType(type) ? at::Scalar(c10::complex<double>(-0.0, -0.0)) : -0.0,
          type};
}

// Row `g` of `sums` is the total of the rows in group `g`.
void add_groups_of_rows(OpContext& context, const Tensor& sums, const Tensor& values,
                        const Grouping& groups) {
  const ScalarType type = values.scalar_type();
  const GroupedEdges rows{.offsets = groups.offsets, .rows = groups.order};
  RowOperands operands(context, type);
  SegmentPlan plan = plan_over(context, rows, sums);
  Reduction{Combine::Sum}.apply_to(plan);
  plan.table = operands.rows(values);
  plan.table_rows = values.size(0);
  plan.start = plan.if_empty = operands.constant_rows(nothing_to_add(context, type), plan.columns);
  context.run(&Backend::reduce_segments, plan);
}

Tensor coalesce(const Tensor& self) {
  constexpr int64_t kManyEntries = 64;  // fewer would not repay a tile of columns
  OpContext context("coalesce", self.device());
  BTEN_CHECK_SUPPORTED(context, has_entries_to_add({{self}}),
                       "expected a sparse tensor that has entries to add up");
  const Tensor values = self._values();
  const ScalarType type = values.scalar_type();
  context.check_supported(values);
  const DistinctRows found = distinct_rows(context, self._indices().t(), {.with_inverse = true});
  const int64_t count = found.values.size(0);
  const Grouping groups = group_by_key(context, found.inverse, count);

  Sizes sizes(values.sym_sizes());
  sizes[0] = count;
  const Tensor sums = context.allocate(sizes, type);
  if (count == values.size(0)) {
    Selection::along(context, values, 0, groups.order).gather(context, values, sums);
  } else if (values.size(0) < kManyEntries) {
    fill(context, sums, nothing_to_add(context, type));
    Selection::along(context, sums, 0, found.inverse).scatter(context, sums, values, true);
  } else {
    add_groups_of_rows(context, sums, values, groups);
  }
  return at::_sparse_coo_tensor_unsafe(contiguous(context, found.values.t()), sums, self.sizes(),
                                       self.options(), true);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(bten, library) {
  declare(library, {.form = kernel<coalesce>("_coalesce(Tensor self) -> Tensor"),
                    .variants = kNoVariants,
                    .autograd = kNotDifferentiable,
                    .autocast = kNoAutocast,
                    .batching = BatchingRule::loop("only the drop-in calls it"),
                    .overrides = {"coalesce",
                                  {{.overloads = {"_coalesce"},
                                    .accepts = has_entries_to_add,
                                    .is_for_sparse_cpu = true}}}});
}

}  // namespace bten::ops
