#include "ops/common/copies.h"

#include "ops/common/loops.h"
#include "ops/common/shapes.h"

namespace bten::ops {
namespace {

Tensor copy_as(OpContext& context, const Tensor& from, SymIntArrayRef sizes,
               SymIntArrayRef strides) {
  Tensor to = context.allocate(sizes, strides, from.scalar_type());
  copy_into(context, to, from);
  return to;
}

}  // namespace

void copy_into(OpContext& context, const Tensor& to, const Tensor& from) {
  if (!context.must_fill(to)) return;
  CopyPlan plan{.to = bytes_to_write(to), .from = bytes_to_read(from), .width = width_of(to)};
  add_elementwise(plan.loop, to, from);
  context.run(&Backend::copy, plan);
}

Tensor clone(OpContext& context, const Tensor& from) {
  return copy_as(context, from, from.sym_sizes(), preserved_strides(from));
}

Tensor contiguous_copy(OpContext& context, const Tensor& from, SymIntArrayRef sizes) {
  return copy_as(context, from, sizes, contiguous_strides(sizes));
}

Tensor contiguous(OpContext& context, const Tensor& tensor) {
  return tensor.is_contiguous() ? tensor : contiguous_copy(context, tensor, tensor.sym_sizes());
}

}  // namespace bten::ops
