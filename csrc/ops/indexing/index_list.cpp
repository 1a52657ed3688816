#include "ops/indexing/index_list.h"

#include <ATen/ops/zeros.h>

#include "ops/common/overlap.h"
#include "ops/common/shapes.h"
#include "ops/indexing/masking.h"

namespace bten::ops {

bool is_mask(const Tensor& index) {
  return index.scalar_type() == at::kBool || index.scalar_type() == at::kByte;
}

IndexList::IndexList(OpContext& context, const Tensor& table, const Indices& indices)
    : context_(context), table_(table) {
  int64_t dim = 0;
  for (const std::optional<Tensor> given : indices) {
    if (!given.has_value() || !given->defined()) {
      ++dim;
      continue;
    }
    const ScalarType type = given->scalar_type();
    BTEN_CHECK_INDEX(context, is_mask(*given) || type == at::kLong || type == at::kInt,
                     "tensors used as indices must be long, int, byte or bool tensors, but got ",
                     type);
    if (type == at::kByte) {
      TORCH_WARN(
          "indexing with dtype torch.uint8 is now deprecated, please use a dtype torch.bool "
          "instead.");
    }
    // torch's fallbacks for negative views and zero tensors do not look inside this kind of list.
    Tensor index = given->is_neg() ? given->resolve_neg() : *given;
    if (index._is_zerotensor()) index = at::zeros_symint(index.sym_sizes(), index.options());
    if (context.device().is_cuda() && index.is_cpu()) index = index.to(context.device());
    context.check_device(index, "an index");
    const int64_t dims = is_mask(index) ? index.dim() : 1;
    selectors_.push_back({std::move(index), dim, dims});
    dim += dims;
  }
  BTEN_CHECK_INDEX(context, dim <= table.dim(), "too many indices for tensor of dimension ",
                   table.dim(), " (got ", dim, ")");
  BTEN_CHECK_INDEX(context, !indices.empty(), "at least one index must be provided");
  BTEN_CHECK(context, !selectors_.empty(), "at least one index must be a tensor, but all are None");
  for (const auto& [index, first, dims] : selectors_) {
    BTEN_CHECK_INDEX(
        context,
        !is_mask(index) || expect_equal(index.sym_sizes(), table.sym_sizes().slice(first, dims)),
        "The shape of the mask ", index.sym_sizes(),
        " does not match the shape of the indexed tensor ", table.sym_sizes(), " at index ", first);
  }
}

bool IndexList::has_mask() const {
  return std::ranges::any_of(selectors_, [](const Selector& s) { return is_mask(s.values); });
}

void IndexList::move_apart_from(const Tensor& table) {
  for (Selector& selector : selectors_) {
    // aten turns one mask and one value into a masked_fill_, so `x[x] = False` has to work.
    const Overlap rule = is_mask(selector.values) ? Overlap::Copy : Overlap::Refuse;
    selector.values = apart_from(context_, table, selector.values, rule);
  }
}

Tensor IndexList::lone_mask() const {
  const auto& [mask, dim, dims] = selectors_.front();
  const int64_t after = table_.dim() - dim - dims;
  if (after == 0) return mask;
  Sizes sizes(mask.sym_sizes());
  sizes.append(after, 1);
  return mask.view_symint(sizes);
}

Sizes IndexList::lone_mask_sizes(int64_t elements) const {
  const auto& [mask, dim, dims] = selectors_.front();
  Sizes sizes(table_.sym_sizes());
  sizes.erase(sizes.begin() + dim, sizes.begin() + dim + dims);
  sizes.insert(sizes.begin() + dim, elements / (table_.numel() / mask.numel()));
  return sizes;
}

bool IndexList::is_packed(const Tensor& values) const {
  Sizes sizes = lone_mask_sizes(0);
  if (values.dim() != static_cast<int64_t>(sizes.size())) return false;
  const int64_t dim = selectors_.front().dim;
  sizes[dim] = values.size(dim);
  return values.is_contiguous() && values.size(dim) != 1 && surely_equal(sizes, values.sym_sizes());
}

template <class ListPositions>
Selection IndexList::select_with(const ListPositions& list_positions) const {
  c10::SmallVector<Selector, 2> selectors = selectors_;
  for (Selector& selector : selectors) {
    if (is_mask(selector.values)) selector.values = list_positions(selector.values);
  }
  return {context_, table_, std::move(selectors)};
}

Selection IndexList::select() const {
  return select_with([&](const Tensor& mask) { return nonzero_positions(context_, mask); });
}

Selection IndexList::select_counted(SymIntArrayRef mask_counts) const {
  size_t next = 0;
  return select_with(
      [&](const Tensor&) { return context_.allocate(mask_counts.at(next++), at::kLong); });
}

}  // namespace bten::ops
