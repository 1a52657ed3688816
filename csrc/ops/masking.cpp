#include "ops/masking.h"

#include "ops/loops.h"

namespace bten::ops {

ScannedMask::ScannedMask(Launch& launch, at::IntArrayRef sizes, const Tensor& dense,
                         const Tensor& mask)
    : launch_(launch), dense_(dense) {
  if (std::ranges::count(sizes, 0) != 0) return;
  const auto rank = static_cast<int64_t>(sizes.size());
  const ByteStrides dense_strides(dense, rank), mask_strides(mask, rank);
  int64_t row_start = rank;
  while (row_start > 0 && mask_strides[row_start - 1] == 0) --row_start;
  add_dimensions(plan_.row, sizes, row_start, rank, dense_strides);
  add_dimensions(plan_.dense.loop, sizes, 0, row_start, dense_strides);
  add_dimensions(plan_.mask.loop, sizes, 0, row_start, mask_strides);
  plan_.mask.data = bytes_to_read(mask);
  plan_.width = width_of(dense);
  launch.backend().scan_mask(plan_, launch);
}

int64_t ScannedMask::selected_elements() {
  if (plan_.scan == nullptr) return 0;
  return launch_.backend().selected_rows(plan_, launch_) * plan_.row.count();
}

void ScannedMask::compact_into(const Tensor& packed) {
  move(&Backend::compact, bytes_to_read(dense_), bytes_to_write(packed), packed.numel());
}

void ScannedMask::expand_from(const Tensor& packed) {
  move(&Backend::expand, bytes_to_write(dense_), bytes_to_read(packed), packed.numel());
}

void ScannedMask::move(void (*Backend::*kernel)(const MaskPlan&, Context&), char* dense,
                       char* packed, int64_t packed_elements) {
  if (plan_.scan == nullptr) return;
  plan_.dense.data = dense;
  plan_.packed = packed;
  plan_.packed_elements = packed_elements;
  launch_.run(kernel, plan_);
}

Tensor nonzero_positions(Launch& launch, const Tensor& mask) {
  if (mask.numel() == 0) return launch.allocate({0}, at::kLong);
  MaskPlan plan;
  plan.mask.data = bytes_to_read(mask);
  plan.width = sizeof(int64_t);
  add_elements(plan.mask.loop, mask.sizes(), mask);
  launch.backend().scan_mask(plan, launch);
  plan.packed_elements = launch.backend().selected_rows(plan, launch);
  Tensor positions = launch.allocate({plan.packed_elements}, at::kLong);
  plan.packed = bytes_to_write(positions);
  if (launch.must_fill(positions)) launch.run(&Backend::list_positions, plan);
  return positions;
}

void fill_masked(Launch& launch, const Tensor& out, const Tensor& in, const Tensor& mask,
                 const FillValue& value) {
  if (!launch.must_fill(out)) return;
  MaskedFillPlan plan{.out = bytes_to_write(out),
                      .in = bytes_to_read(in),
                      .mask = bytes_to_read(mask),
                      .value = value.data(),
                      .on_host = value.on_host(),
                      .width = width_of(out)};
  add_elementwise(plan.loop, out, in, mask);
  launch.run(&Backend::masked_fill, plan);
}

}  // namespace bten::ops
