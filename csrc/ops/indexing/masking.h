// The mask primitives on tensors, shared by the mask operators and by boolean indices.
#pragma once

#include "ops/common/fill_value.h"

namespace bten::ops {

// A mask that has been counted against a tensor. Both broadcast to `sizes`, and must outlive it.
class ScannedMask {
 public:
  ScannedMask(OpContext& context, at::IntArrayRef sizes, const Tensor& dense, const Tensor& mask);

  // May wait for the device.
  int64_t selected_elements();

  // `packed` is contiguous, and holds at least the selected elements.
  void compact_into(const Tensor& packed);
  void expand_from(const Tensor& packed);

 private:
  void move(void (*Backend::*kernel)(const MaskPlan&, Context&), char* dense, char* packed,
            int64_t packed_elements);

  OpContext& context_;
  const Tensor& dense_;
  MaskPlan plan_;
};

// Whether the elements can serve as they are for a mask, whose bytes are zero or not.
inline bool has_flag_bytes(const Tensor& tensor) {
  return tensor.element_size() == 1 && !tensor.is_floating_point();
}

// The row-major positions at which `mask` is nonzero, as int64. Waits for the device.
Tensor nonzero_positions(OpContext& context, const Tensor& mask);

// The coordinates of those positions, one in each row, with aten's strides. Waits for the device.
Tensor nonzero_coordinates(OpContext& context, const Tensor& mask);
// An uninitialised result of that kind.
Tensor allocate_coordinates(const OpContext& context, const SymInt& count, int64_t rank);

// out = mask ? value : in, where `in` and `mask` broadcast to `out`.
void fill_masked(OpContext& context, const Tensor& out, const Tensor& in, const Tensor& mask,
                 const FillValue& value);

}  // namespace bten::ops
