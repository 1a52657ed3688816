#include "ops/common/copies.h"

#include "ops/common/loops.h"
#include "ops/common/shapes.h"

namespace bten::ops {

void copy_into(Launch& launch, const Tensor& to, const Tensor& from) {
  if (!launch.must_fill(to)) return;
  CopyPlan plan{.to = bytes_to_write(to), .from = bytes_to_read(from), .width = width_of(to)};
  add_elementwise(plan.loop, to, from);
  launch.run(&Backend::copy, plan);
}

Tensor copy_as(Launch& launch, const Tensor& from, SymIntArrayRef sizes, SymIntArrayRef strides) {
  Tensor to = launch.allocate(sizes, strides, from.scalar_type());
  copy_into(launch, to, from);
  return to;
}

Tensor clone(Launch& launch, const Tensor& from) {
  return copy_as(launch, from, from.sym_sizes(), preserved_strides(from));
}

Tensor contiguous_copy(Launch& launch, const Tensor& from, SymIntArrayRef sizes) {
  return copy_as(launch, from, sizes, contiguous_strides(sizes));
}

}  // namespace bten::ops
