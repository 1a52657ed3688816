#include "ops/indexing/index_planner.h"

#include "ops/common/loops.h"

namespace bten::ops {

void check_index_dtype(const OpContext& context, const Tensor& index, Raises error) {
  if (index.scalar_type() == at::kLong || index.scalar_type() == at::kInt) return;
  context.raise(error, c10::str("expected an int64 or int32 index, but got ", index.scalar_type()));
}

IndexPlanner::IndexPlanner(OpContext& context, const Tensor& table)
    : context_(context), table_(table) {
  plan_.table_bytes = span_bytes(table);
  plan_.table_is_dense = table.is_non_overlapping_and_dense();
  plan_.table_is_new = context.allocated(table);
  plan_.dtype = context.dtype(table);
}

Index& IndexPlanner::new_index() {
  indices_.resize_for_overwrite(indices_.size() + 1);
  return indices_.back();
}

void IndexPlanner::add_positions(const Loop<1>& positions) {
  if (positions.is_run(0, 0)) return;
  Index& index = new_index();
  index.width = sizeof(int64_t);
  index.target = positions;
  index.bound = positions.count();
  index.dimension = -1;
}

Index& IndexPlanner::add_index(const Tensor& values, int64_t dim, int64_t dims) {
  const ByteStrides strides(table_, table_.dim());
  Index& index = new_index();
  index.values.data = bytes_to_read(values);
  index.width = width_of(values);
  add_dimensions(index.target, table_.sizes(), dim, dim + dims, strides);
  index.bound = index.target.count();
  index.lowest = context_.refuses_negative_indices ? 0 : -index.bound;
  index.dimension = static_cast<int>(dim);
  for (int64_t d = dim; d < dim + dims; ++d) {
    indexed_stride_ = std::max(indexed_stride_, strides[d]);
  }
  return index;
}

void IndexPlanner::add_slice(int64_t size, const Loop<2>::Offsets& step) {
  const int64_t entry_stride = plan_.data.loop.stride[0][0];
  // A dimension of size 1, or an expanded one, has no place in memory, so there the data decides.
  const bool is_expanded = step[0] == 0 && !context_.output_overlaps_itself;
  const bool is_outer = indexed_stride_ == 0 ? entry_stride != 0 && step[1] >= entry_stride
                                             : (step[0] > indexed_stride_ || is_expanded) &&
                                                   (step[1] == 0 || step[1] >= entry_stride);
  // The CPU moves the slice of a lone entry as one strided copy.
  const bool is_lone =
      context_.backend().device == DeviceKind::Cpu && indices_.back().values.loop.rank == 0;
  (is_outer && !is_lone ? plan_.outer : plan_.inner).add_outer(size, step);
}

void IndexPlanner::gather(const Tensor& data) {
  plan_.table = bytes_to_read(table_);
  plan_.data.data = bytes_to_write(data);
  run(&Backend::gather);
}

void IndexPlanner::scatter(char* data, bool on_host, std::optional<Combine> combine) {
  plan_.table = bytes_to_write(table_);
  plan_.data.data = data;
  plan_.on_host = on_host;
  plan_.combine = combine.value_or(Combine::Sum);
  run(combine ? &Backend::scatter_reduce : &Backend::scatter);
}

void IndexPlanner::run(void (*Backend::*kernel)(const IndexPlan&, Context&)) {
  plan_.entries = indices_.back().values.loop.count();
  plan_.indices = {indices_.data(), indices_.size()};
  plan_.outer.order_by_stride();
  plan_.inner.order_by_stride();
  context_.run(kernel, plan_);
}

}  // namespace bten::ops
