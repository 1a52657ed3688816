// Sizes and strides of results, as aten gives them. All of it works on symbolic sizes.
#pragma once

#include "ops/common/op_context.h"

namespace bten::ops {

// For a size that depends on data, and so has no value while tracing: false.
inline bool surely_equal(const SymInt& a, const SymInt& b) {
  if (!a.is_heap_allocated() && !b.is_heap_allocated()) {
    return a.as_int_unchecked() == b.as_int_unchecked();
  }
  return TORCH_GUARD_OR_FALSE(a.sym_eq(b));
}

// For such a size: true, with a check when the graph runs.
inline bool expect_equal(const SymInt& a, const SymInt& b) {
  return surely_equal(a, b) || a.sym_eq(b).expect_true(__FILE__, __LINE__);
}

bool surely_equal(SymIntArrayRef a, SymIntArrayRef b);
bool expect_equal(SymIntArrayRef a, SymIntArrayRef b);

// Both raise where int64 would wrap, as it can for a requested shape or an expanded tensor.
SymInt checked_sum(const SymInt& a, const SymInt& b);
SymInt checked_product(const SymInt& a, const SymInt& b);

// Widens `sizes` to its broadcast with `other`; false if there is none.
bool broadcast_into(Sizes& sizes, SymIntArrayRef other);
Sizes broadcast(const OpContext& context, SymIntArrayRef a, SymIntArrayRef b);
bool broadcasts_to(SymIntArrayRef sizes, SymIntArrayRef target);

Sizes contiguous_strides(SymIntArrayRef sizes);
Sizes format_strides(const OpContext& context, SymIntArrayRef sizes, c10::MemoryFormat format);

// Contiguous even in the strides of its dimensions of size 1, which can sway aten's choice of
// order.
bool has_contiguous_strides(const Tensor& tensor);

// The strides of `tensor` when it is broadcast to `sizes`. One that aten would first convert to
// another dtype is dense by then.
Sizes broadcast_strides(const Tensor& tensor, SymIntArrayRef sizes, bool converted = false);

// Dense strides whose order follows the operands', earlier ones first. Zero strides have no say.
Sizes strides_following(SymIntArrayRef sizes, c10::ArrayRef<Sizes> operands);

// An operand of an elementwise operation, and whether aten would first convert its dtype.
struct Converted {
  const Tensor* tensor;
  bool is_converted;
};
Sizes elementwise_strides(SymIntArrayRef sizes, c10::ArrayRef<Converted> operands);

// What torch.preserve_format gives.
Sizes preserved_strides(const Tensor& tensor);

}  // namespace bten::ops
