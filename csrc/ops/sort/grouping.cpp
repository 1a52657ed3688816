#include "ops/sort/grouping.h"

#include "dispatch/declaration.h"
#include "ops/common/copies.h"
#include "ops/common/fill_value.h"
#include "ops/common/shapes.h"
#include "ops/indexing/index_planner.h"

namespace bten::ops {

Grouping group_by_key(OpContext& context, const Tensor& keys, const SymInt& bound) {
  check_index_dtype(context, keys, Raises::RuntimeError);
  BTEN_CHECK(context, keys.dim() == 1, "expected a vector of indices, but got shape ",
             keys.sym_sizes());
  const SymInt count = keys.sym_numel();
  BTEN_CHECK(context, bound >= 0, "the size cannot be negative, but is ", bound);
  BTEN_CHECK_INDEX(context, bound > 0 || count == 0,
                   "index is out of bounds for dimension 0 with size 0");
  const ScalarType type =
      count.max(bound) < std::numeric_limits<int32_t>::max() ? at::kInt : at::kLong;
  Grouping groups{context.allocate({count}, type), context.allocate({checked_sum(bound, 1)}, type)};
  if (!context.must_fill(keys)) {
    fill_with(context, groups.offsets, 0);
    return groups;
  }
  const Tensor dense = contiguous(context, keys);
  context.run(&Backend::group_by_key, GroupPlan{.keys = bytes_to_read(dense),
                                                .key_width = width_of(dense),
                                                .count = dense.numel(),
                                                .bound = bound.expect_int(),
                                                .width = width_of(groups.order),
                                                .order = bytes_to_write(groups.order),
                                                .offsets = bytes_to_write(groups.offsets)});
  return groups;
}

namespace {

std::tuple<Tensor, Tensor> group_keys(const Tensor& keys, SymInt bound) {
  OpContext context("_group_by_key", keys);
  context.index_name = "keys";
  const auto [order, offsets] = group_by_key(context, keys, bound);
  return {order, offsets};
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(bten, library) {
  declare(library,
          {.form = kernel<group_keys>(
               "_group_by_key(Tensor keys, SymInt bound) -> (Tensor order, Tensor offsets)"),
           .variants = kNoVariants,
           .autograd = kNotDifferentiable,
           .autocast = kNoAutocast,
           .batching = BatchingRule::loop("each example has groups of its own"),
           .overrides = AtenOverrides::none("aten has no such operator")});
}

}  // namespace bten::ops
