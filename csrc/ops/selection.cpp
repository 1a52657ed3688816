#include "ops/selection.h"

#include <ATen/TensorUtils.h>

#include <sstream>

#include "ops/loops.h"
#include "ops/shapes.h"

namespace bten::ops {

namespace {

std::string shapes_of(c10::ArrayRef<Selector> selectors) {
  std::ostringstream text;
  for (const Selector& selector : selectors) {
    text << (&selector == selectors.begin() ? "" : ", ") << selector.values.sym_sizes();
  }
  return text.str();
}

}  // namespace

void check_index_dtype(const Launch& launch, const Tensor& index, OnWrongDtype error) {
  if (index.scalar_type() == at::kLong || index.scalar_type() == at::kInt) return;
  const auto message = c10::str("expected an int64 or int32 index, but got ", index.scalar_type());
  BTEN_CHECK_INDEX(launch, error != OnWrongDtype::IndexError, message);
  BTEN_CHECK(launch, false, message);
}

Selection::Selection(const Launch& launch, const Tensor& table,
                     c10::SmallVector<Selector, 2> selectors)
    : selectors_(std::move(selectors)), entry_dim_(selectors_.front().dim) {
  int64_t next = 0;
  for (const Selector& selector : selectors_) {
    launch.check_device(selector.values, "index");
    BTEN_CHECK_INDEX(
        launch, broadcast_into(entry_sizes_, selector.values.sym_sizes()),
        "shape mismatch: indexing tensors could not be broadcast together with shapes ",
        shapes_of(selectors_));
    if (&selector != selectors_.begin() && selector.dim != next) entry_dim_ = 0;
    for (; next < selector.dim; ++next) slice_dims_.push_back(next);
    next += selector.dims;
  }
  for (; next < table.dim(); ++next) slice_dims_.push_back(next);

  for (const int64_t d : slice_dims_) sizes_.push_back(table.sym_sizes()[d]);
  sizes_.insert(sizes_.begin() + entry_dim_, entry_sizes_.begin(), entry_sizes_.end());
}

Selection Selection::along(const Launch& launch, const Tensor& table, int64_t dim,
                           const Tensor& index) {
  Selection selection(launch, table, {{index, dim, std::min<int64_t>(table.dim(), 1)}});
  if (index.dim() == 0) {
    selection.entry_sizes_ = {1};
    selection.sizes_.insert(selection.sizes_.begin() + dim, 1);
  }
  return selection;
}

Selection Selection::flat(const Launch& launch, const Tensor& table, const Tensor& index) {
  Selection selection(launch, table, {{index, 0, table.dim()}});
  selection.is_flat_ = true;
  return selection;
}

Sizes Selection::result_strides(const Tensor& table) const {
  const auto is_contiguous = [](const Selector& s) { return s.values.is_contiguous_or_false(); };
  if (table.is_contiguous_or_false() && std::ranges::all_of(selectors_, is_contiguous)) {
    return contiguous_strides(sizes_);
  }
  // aten follows the table along the slices, and each index viewed in the result's rank.
  c10::SmallVector<Sizes, 3> operands{Sizes(sizes_.size(), 0)};
  Sizes viewed(sizes_);
  for (size_t i = 0; i < slice_dims_.size(); ++i) {
    const int64_t d = dim_of_slice(static_cast<int64_t>(i));
    operands[0][d] = table.sym_strides()[slice_dims_[i]];
    viewed[d] = 1;
  }
  for (const Selector& selector : selectors_) {
    Sizes expanded = broadcast_strides(selector.values, entry_sizes_);
    // aten widens an int32 index after broadcasting it, which makes it dense.
    if (selector.values.scalar_type() == at::kInt)
      expanded = strides_following(entry_sizes_, expanded);
    Sizes strides = at::detail::computeStride(entry_sizes_, expanded, viewed).value_or(operands[0]);
    for (size_t d = 0; d < sizes_.size(); ++d) {
      if (!surely_equal(viewed[d], sizes_[d])) strides[d] = 0;
    }
    operands.push_back(std::move(strides));
  }
  return strides_following(sizes_, operands);
}

// Raises if there are entries but nothing for them to select.
bool Selection::is_empty(const Launch& launch, const Tensor& table) const {
  if (launch.is_meta() || std::ranges::count(concrete(entry_sizes_), 0) != 0) return true;
  for (const Selector& selector : selectors_) {
    const at::IntArrayRef sizes = table.sizes().slice(selector.dim, selector.dims);
    BTEN_CHECK_INDEX(launch, std::ranges::count(sizes, 0) == 0,
                     "index is out of bounds for dimension ", selector.dim, " with size 0");
  }
  return table.numel() == 0;
}

void Selection::gather(Launch& launch, const Tensor& table, const Tensor& data) const {
  if (is_empty(launch, table)) return;
  IndexPlan plan{.table = bytes_to_read(table)};
  plan.data.data = bytes_to_write(data);
  run(launch, &Backend::gather, plan, table, data);
}

void Selection::scatter(Launch& launch, const Tensor& table, const Tensor& data,
                        bool accumulate) const {
  const bool on_host = launch.is_host_scalar(data, "the source");
  if (is_empty(launch, table)) return;
  IndexPlan plan{.table = bytes_to_write(table), .on_host = on_host};
  plan.data.data = bytes_to_read(data);
  run(launch, accumulate ? &Backend::scatter_add : &Backend::scatter, plan, table, data);
}

void Selection::fill(Launch& launch, const Tensor& table, const FillValue& value) const {
  if (is_empty(launch, table)) return;
  IndexPlan plan{.table = bytes_to_write(table), .on_host = value.on_host()};
  plan.data.data = value.data();
  run(launch, &Backend::scatter, plan, table, Tensor());
}

void Selection::run(Launch& launch, Kernel kernel, IndexPlan& plan, const Tensor& table,
                    const Tensor& data) const {
  const at::IntArrayRef sizes = concrete(sizes_), entry_sizes = concrete(entry_sizes_);
  const ByteStrides table_strides(table, table.dim());
  const ByteStrides data_strides(data, static_cast<int64_t>(sizes.size()));
  plan.table_bytes = span_bytes(table);
  plan.table_is_dense = table.is_non_overlapping_and_dense();
  plan.dtype = launch.dtype(table);
  plan.entries = c10::multiply_integers(entry_sizes);
  if (is_flat_) {
    add_elements(plan.data.loop, data.sizes(), data);
  } else {
    add_dimensions(plan.data.loop, sizes, entry_dim_, entry_dim_ + entry_rank(), data_strides);
  }

  c10::SmallVector<Index, 3> indices;
  indices.resize_for_overwrite(selectors_.size());
  int64_t selected_stride = 0;
  for (size_t k = 0; k < indices.size(); ++k) {
    const auto& [values, dim, dims] = selectors_[k];
    Index& index = indices[k];
    index.values.data = bytes_to_read(values);
    add_elements(index.values.loop, entry_sizes, values);
    add_dimensions(index.target, table.sizes(), dim, dim + dims, table_strides);
    index.width = width_of(values);
    index.bound = index.target.count();
    index.dimension = is_flat_ ? -1 : static_cast<int>(dim);
    for (int64_t d = dim; d < dim + dims; ++d)
      selected_stride = std::max(selected_stride, table_strides[d]);
  }
  plan.indices = {indices.data(), indices.size()};

  const int64_t entry_stride = plan.data.loop.stride[0][0];
  for (auto i = static_cast<int64_t>(slice_dims_.size()) - 1; i >= 0; --i) {
    const int64_t d = dim_of_slice(i);
    const Loop<2>::Offsets step{table_strides[slice_dims_[i]], data_strides[d]};
    const bool is_outer = step[0] > selected_stride && (step[1] == 0 || step[1] >= entry_stride);
    (is_outer ? plan.outer : plan.inner).add_outer(sizes[d], step);
  }
  plan.outer.order_by_stride();
  plan.inner.order_by_stride();
  launch.run(kernel, plan);
}

}  // namespace bten::ops
