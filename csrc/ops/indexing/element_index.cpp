#include "ops/indexing/element_index.h"

#include <ATen/ops/constant_pad_nd.h>

#include "dispatch/derivative.h"
#include "ops/common/loops.h"
#include "ops/common/shapes.h"
#include "ops/indexing/index_planner.h"

namespace bten::ops {

namespace {

constexpr int64_t kNoDimension = -1;

// A 0-d tensor counts as one of size [1].
SymIntArrayRef sizes_of(const Tensor& tensor) {
  static const SymInt one = 1;
  return tensor.dim() == 0 ? SymIntArrayRef(one) : tensor.sym_sizes();
}

void check_index_fits(const OpContext& context, const Tensor& index, const Tensor& tensor,
                      const char* name, int64_t except) {
  const SymIntArrayRef sizes = sizes_of(index), limits = sizes_of(tensor);
  BTEN_CHECK(context, sizes.size() == limits.size(),
             "Index tensor must have the same number of dimensions as ", name, ", but has ",
             index.dim(), " and not ", tensor.dim());
  for (int64_t d = 0; d < std::ssize(sizes); ++d) {
    BTEN_CHECK(context, d == except || sizes[d].sym_le(limits[d]).expect_true(__FILE__, __LINE__),
               "Size does not match at dimension ", d, ": expected index ", index.sym_sizes(),
               " to be no larger than ", name, " ", tensor.sym_sizes());
  }
}

// A dimension along which the index is expanded is a slice, so that such an index moves whole rows.
// `data` is undefined for a single value.
void describe(IndexPlanner& planner, const Tensor& table, int64_t dim, const Tensor& index,
              const Tensor& data) {
  const int64_t rank = index.dim();
  const ByteStrides in_table(table, rank), in_index(index, rank), in_data(data, rank);
  const auto is_slice = [&](int64_t d) { return d != dim && in_index[d] == 0; };
  Loop<1> positions, values;
  for (int64_t d = rank - 1; d >= 0; --d) {
    if (is_slice(d)) continue;
    planner.data_entries().add_outer(index.size(d), {in_data[d]});
    positions.add_outer(index.size(d), {d == dim ? 0 : in_table[d]});
    values.add_outer(index.size(d), {in_index[d]});
  }
  planner.add_positions(positions);
  planner.add_index(index, dim, std::min<int64_t>(table.dim(), 1)).values.loop = values;
  for (int64_t d = rank - 1; d >= 0; --d) {
    if (is_slice(d)) planner.add_slice(index.size(d), {in_table[d], in_data[d]});
  }
}

}  // namespace

ElementIndex::ElementIndex(OpContext& context, const Tensor& table, int64_t dim,
                           const Tensor& index)
    : context_(context),
      dim_(context.wrap_dim(dim, table.dim())),
      index_(index),
      is_empty_(surely_equal(index.sym_numel(), 0)) {
  context.on_bad_index = Raises::RuntimeError;
  context.refuses_negative_indices = true;
  context.check_device(index, "index");
  if (is_empty_) return;
  check_index_dtype(context, index, Raises::RuntimeError);
  check_index_fits(context, index, table, "self", dim_);
  BTEN_CHECK(context, !surely_equal(sizes_of(table)[dim_], 0),
             "index is out of bounds for dimension ", dim_, " with size 0");
}

void ElementIndex::check_source(const Tensor& table, const Tensor& src) const {
  context_.check_same_dtype(table, src, "src");
  context_.check_device(src, "src");
  if (!is_empty_) check_index_fits(context_, index_, src, "src", kNoDimension);
}

void ElementIndex::gather(const Tensor& table, const Tensor& data) const {
  if (is_empty_ || context_.is_meta()) return;
  IndexPlanner planner(context_, table);
  describe(planner, table, dim_, index_, data);
  planner.gather(data);
}

void ElementIndex::scatter(const Tensor& table, const Tensor& src,
                           std::optional<Combine> combine) const {
  if (is_empty_ || context_.is_meta()) return;
  IndexPlanner planner(context_, table);
  describe(planner, table, dim_, index_, src);
  planner.scatter(bytes_to_read(src), false, combine);
}

void ElementIndex::scatter(const Tensor& table, const FillValue& value,
                           std::optional<Combine> combine) const {
  if (is_empty_ || context_.is_meta()) return;
  IndexPlanner planner(context_, table);
  describe(planner, table, dim_, index_, Tensor());
  planner.scatter(value.data(), value.on_host(), combine);
}

std::pair<Sizes, Tensor> places_to_count(SymIntArrayRef table, int64_t dim, Tensor index) {
  Sizes sizes(table);
  for (int64_t d = 0; d < std::min<int64_t>(index.dim(), std::ssize(sizes)); ++d) {
    if (d == dim || !surely_equal(index.sym_stride(d), 0) ||
        !surely_equal(index.sym_size(d), sizes[d])) {
      continue;
    }
    sizes[d] = 1;
    index = index.narrow(d, 0, 1);
  }
  return {std::move(sizes), std::move(index)};
}

Tensor reached_part(const Tensor& src, const Tensor& index) {
  Tensor part = src.reshape_symint(sizes_of(src));
  for (int64_t d = 0; d < part.dim(); ++d) {
    const SymInt& size = sizes_of(index)[d];
    if (!surely_equal(part.sym_size(d), size)) part = part.narrow_symint(d, 0, size);
  }
  return part.reshape_symint(index.sym_sizes());
}

Tensor padded_to_source(const Tensor& grad, SymIntArrayRef sizes) {
  if (surely_equal(grad.sym_numel(), 0)) return zeros_to_scatter_into(grad, sizes);
  if (sizes.empty() || surely_equal(sizes_of(grad), sizes)) return grad.reshape_symint(sizes);
  Sizes padding;
  for (size_t d = sizes.size(); d-- > 0;) padding.append({0, sizes[d] - sizes_of(grad)[d]});
  return at::constant_pad_nd_symint(grad.reshape_symint(sizes_of(grad)), padding);
}

}  // namespace bten::ops
