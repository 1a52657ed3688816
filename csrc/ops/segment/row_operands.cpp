#include "ops/segment/row_operands.h"

#include "ops/common/copies.h"
#include "ops/common/shapes.h"
#include "ops/pointwise/pointwise_op.h"

namespace bten::ops {

SymInt elements_from(SymIntArrayRef sizes, int64_t first) {
  SymInt count = 1;
  for (const SymInt& size : sizes.slice(first)) count = checked_product(count, size);
  return count;
}

bool has_contiguous_rows(const Tensor& tensor) {
  int64_t expected = 1;
  for (int64_t d = tensor.dim() - 1; d > 0; expected *= tensor.size(d--)) {
    if (tensor.size(d) != 1 && tensor.stride(d) != expected) return false;
  }
  return true;
}

Tensor index_of_rows(SymIntArrayRef table, int64_t dim, const Tensor& index, int64_t width) {
  constexpr int64_t kFewestRowBytes = 32;
  if (dim != 0 || index.dim() < 2 || !surely_equal(index.sym_sizes().slice(1), table.slice(1)) ||
      TORCH_STATICALLY_KNOWN_TRUE((elements_from(table, 1) * width).sym_lt(kFewestRowBytes))) {
    return {};
  }
  Tensor line = index;
  for (int64_t d = index.dim() - 1; d > 0; --d) {
    if (!surely_equal(index.sym_stride(d), 0) && !surely_equal(table[d], 1)) return {};
    line = line.select(d, 0);
  }
  return line;
}

IndexArray index_array(const Tensor& index) {
  return index.defined() ? IndexArray{bytes_to_read(index), width_of(index)} : IndexArray{};
}

Tensor as_index(OpContext& context, const Tensor& integers) {
  const bool fits = integers.element_size() < 4 || integers.scalar_type() == at::kInt;
  return contiguous_as(context, integers, fits ? at::kInt : at::kLong);
}

void check_index_vector(const OpContext& context, const Tensor& index, const char* name) {
  context.check_supported(index);
  context.check_device(index, name);
  const ScalarType type = index.scalar_type();
  BTEN_CHECK(context, type == at::kLong || type == at::kInt, "expected ", name,
             " to be int32 or int64, but got ", type);
  BTEN_CHECK(context, index.dim() == 1, "expected ", name, " to be a vector, but it has shape ",
             index.sym_sizes());
}

RowArray RowOperands::rows(const Tensor& tensor) {
  if (!tensor.defined() || tensor.numel() == 0) return {};
  if (tensor.scalar_type() == type_ && has_contiguous_rows(tensor)) {
    return {bytes_to_read(kept_.emplace_back(tensor)), tensor.stride(0) * width_of(tensor)};
  }
  const bool repeats = tensor.stride(0) == 0;
  const Tensor distinct = repeats ? tensor.narrow(0, 0, 1) : tensor;
  const Tensor& copy = kept_.emplace_back(cast_copy(context_, distinct, type_));
  return {bytes_to_read(copy), repeats ? 0 : copy.stride(0) * width_of(copy)};
}

RowArray RowOperands::constant_rows(const FillValue& value, int64_t columns) {
  const Tensor& row = kept_.emplace_back(context_.allocate({columns}, type_));
  fill(context_, row, value);
  return {bytes_to_read(row), 0};
}

IndexArray RowOperands::checked_index(const Tensor& index, int64_t bound, const char* name) {
  if (!index.defined()) return {};
  const Tensor& dense = kept_.emplace_back(contiguous(context_, index));
  check_values(context_, dense, name, {.bound = bound});
  return index_array(dense);
}

RowArray result_rows(const Tensor& out) {
  return {bytes_to_write(out), out.stride(0) * width_of(out)};
}

void check_values(OpContext& context, const Tensor& index, const char* name, IndexCheckPlan plan) {
  if (index.numel() == 0) return;
  plan.values = index_array(index);
  plan.count = index.numel();
  context.index_name = name;
  context.run(&Backend::check_indices, plan);
}

}  // namespace bten::ops
