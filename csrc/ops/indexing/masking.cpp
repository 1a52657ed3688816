#include "ops/indexing/masking.h"

#include "ops/common/loops.h"

namespace bten::ops {

namespace {

// Scans `mask` into `plan`, ready for listing, and returns how many positions it selects.
int64_t count_positions(OpContext& context, const Tensor& mask, MaskPlan& plan) {
  if (mask.numel() == 0) return 0;
  plan.mask.data = bytes_to_read(mask);
  plan.width = sizeof(int64_t);
  add_elements(plan.mask.loop, mask.sizes(), mask);
  context.backend().scan_mask(plan, context);
  return plan.packed_elements = context.backend().selected_rows(plan, context);
}

}  // namespace

ScannedMask::ScannedMask(OpContext& context, at::IntArrayRef sizes, const Tensor& dense,
                         const Tensor& mask)
    : context_(context), dense_(dense) {
  if (std::ranges::count(sizes, 0) != 0) return;
  check_countable(context, sizes);
  const auto rank = static_cast<int64_t>(sizes.size());
  const ByteStrides dense_strides(dense, rank), mask_strides(mask, rank);
  int64_t row_start = rank;
  while (row_start > 0 && mask_strides[row_start - 1] == 0) --row_start;
  add_dimensions(plan_.row, sizes, row_start, rank, dense_strides);
  add_dimensions(plan_.dense.loop, sizes, 0, row_start, dense_strides);
  add_dimensions(plan_.mask.loop, sizes, 0, row_start, mask_strides);
  plan_.mask.data = bytes_to_read(mask);
  plan_.width = width_of(dense);
  context.backend().scan_mask(plan_, context);
}

int64_t ScannedMask::selected_elements() {
  if (plan_.scan == nullptr) return 0;
  return context_.backend().selected_rows(plan_, context_) * plan_.row.count();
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
  context_.run(kernel, plan_);
}

Tensor nonzero_positions(OpContext& context, const Tensor& mask) {
  MaskPlan plan;
  Tensor positions = context.allocate({count_positions(context, mask, plan)}, at::kLong);
  if (!context.must_fill(positions)) return positions;
  plan.dense.loop.add_outer(mask.numel(), {1});
  plan.packed = bytes_to_write(positions);
  context.run(&Backend::list_positions, plan);
  return positions;
}

Tensor allocate_coordinates(const OpContext& context, const SymInt& count, int64_t rank) {
  return context.allocate({count, rank}, {1, count}, at::kLong);
}

Tensor nonzero_coordinates(OpContext& context, const Tensor& mask) {
  MaskPlan plan;
  Tensor out = allocate_coordinates(context, count_positions(context, mask, plan), mask.dim());
  for (int64_t column = 0; context.must_fill(out) && column < mask.dim(); ++column) {
    // A coordinate is the offset in a loop that steps by one along that dimension alone.
    plan.dense.loop.clear();
    for (int64_t d = mask.dim() - 1; d >= 0; --d) {
      plan.dense.loop.add_outer(mask.size(d), {d == column});
    }
    plan.packed = bytes_to_write(out) + column * plan.packed_elements * plan.width;
    context.run(&Backend::list_positions, plan);
  }
  return out;
}

void fill_masked(OpContext& context, const Tensor& out, const Tensor& in, const Tensor& mask,
                 const FillValue& value) {
  if (!context.must_fill(out)) return;
  MaskedFillPlan plan{.out = bytes_to_write(out),
                      .in = bytes_to_read(in),
                      .mask = bytes_to_read(mask),
                      .value = value.data(),
                      .on_host = value.on_host(),
                      .width = width_of(out)};
  add_elementwise(plan.loop, out, in, mask);
  context.run(&Backend::masked_fill, plan);
}

}  // namespace bten::ops
