#include "ops/indexing/slices.h"

#include "ops/common/shapes.h"
#include "ops/indexing/index_planner.h"

namespace bten::ops {

Sizes without(SymIntArrayRef sizes, int64_t dim) {
  Sizes rest(sizes);
  if (dim < static_cast<int64_t>(rest.size())) rest.erase(rest.begin() + dim);
  return rest;
}

void check_vector_index(const OpContext& context, const Tensor& index) {
  BTEN_CHECK_INDEX(context, index.dim() <= 1, "Index is supposed to be a vector, but has shape ",
                   index.sym_sizes());
  check_index_dtype(context, index, Raises::RuntimeError);
}

void check_slices(const OpContext& context, const Tensor& out, int64_t dim, const Tensor& index,
                  const Tensor& source) {
  check_vector_index(context, index);
  context.check_same_dtype(out, source, "source");
  context.check_device(source, "source");
  BTEN_CHECK(context,
             source.dim() == out.dim() &&
                 expect_equal(without(out.sym_sizes(), dim), without(source.sym_sizes(), dim)),
             "source tensor shape must match self tensor shape, excluding dimension ", dim,
             ". Got self.shape = ", out.sym_sizes(), " source.shape = ", source.sym_sizes());
  const SymInt slices = source.dim() == 0 ? 1 : source.sym_size(dim);
  BTEN_CHECK(context, expect_equal(index.sym_numel(), slices), "Number of indices (",
             index.sym_numel(), ") should be equal to source.size(dim): (", slices,
             "), for dim: ", dim);
}

Tensor expanded_over_slices(const Tensor& index, int64_t dim, SymIntArrayRef sizes) {
  Sizes along(sizes.size(), 1);
  if (!sizes.empty()) along[dim] = sizes[dim];
  return index.reshape_symint(along).expand_symint(sizes);
}

}  // namespace bten::ops
