#include "ops/reduce/reduced_dims.h"

#include "ops/common/loops.h"

namespace bten::ops {

namespace {

std::vector<int64_t> dims_of(const AutogradContext& saved) {
  if (!saved.has("dim") || saved["dim"].isNone()) return {};
  return saved["dim"].isInt() ? std::vector{saved["dim"].toInt()} : saved["dim"].toIntVector();
}

}  // namespace

ReducedDims::ReducedDims(const OpContext& context, SymIntArrayRef sizes,
                         at::OptionalIntArrayRef dims)
    : sizes_(sizes),
      is_reduced_(context.dim_set(dims.value_or(at::IntArrayRef()), std::ssize(sizes))) {
  if (is_reduced_.none()) is_reduced_.set();
}

ReducedDims::ReducedDims(const AutogradContext& saved)
    : ReducedDims(OpContext("backward", c10::kMeta), saved.sizes("self"), dims_of(saved)) {}

ReducedDims ReducedDims::none(const OpContext& context, SymIntArrayRef sizes) {
  ReducedDims dims(context, sizes, std::nullopt);
  dims.is_reduced_.reset();
  return dims;
}

Sizes ReducedDims::result_sizes(bool keepdim) const {
  Sizes sizes;
  for (size_t d = 0; d < sizes_.size(); ++d) {
    if (!is_reduced_[d] || keepdim) sizes.push_back(is_reduced_[d] ? 1 : sizes_[d]);
  }
  return sizes;
}

std::vector<int64_t> ReducedDims::list() const {
  std::vector<int64_t> dims;
  for (int64_t d = 0; d < std::ssize(sizes_); ++d) {
    if (is_reduced_[d]) dims.push_back(d);
  }
  return dims;
}

SymInt ReducedDims::terms() const {
  SymInt terms = 1;
  for (const int64_t d : list()) terms *= sizes_[d];
  return terms;
}

void ReducedDims::describe(ReducePlan& plan, const Tensor& self) const {
  const ByteStrides strides(self, self.dim());
  const int64_t position_width = plan.positions != nullptr ? sizeof(int64_t) : 0;
  int64_t outputs = 1;
  for (int64_t d = self.dim() - 1; d >= 0; --d) {
    const int64_t size = self.sizes()[d];
    if (is_reduced_[d]) {
      plan.reduced.add_outer(size, {strides[d], 0});
    } else {
      plan.kept.add_outer(
          size, {strides[d], outputs * position_width, outputs * bten::width_of(plan.out_dtype)});
      outputs *= size;
    }
  }
  plan.kept.order_by_stride();
  if (plan.positions == nullptr) plan.reduced.order_by_stride();
}

}  // namespace bten::ops
