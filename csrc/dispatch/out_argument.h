// Gives a functional operator the `out=` form that aten has for it.
#pragma once

#include <ATen/core/ivalue.h>

#include <span>

#include "ops/common/op_context.h"

namespace bten::ops {

// Whether writing to `out` could change a tensor among `inputs`.
bool meets_any(const Tensor& out, std::span<const c10::IValue> inputs);

// While it lives, the operator that this thread runs next may put its result straight into `out`,
// if that has the right layout and no input lies in it.
class OutOffer {
 public:
  OutOffer(const Tensor& out, std::span<const c10::IValue> inputs);
  ~OutOffer();
  OutOffer(const OutOffer&) = delete;
  OutOffer& operator=(const OutOffer&) = delete;
};

// The `out` on offer, or else new memory. After this call an operator may raise only for a bad
// index.
Tensor allocate_result(OpContext& context, SymIntArrayRef sizes, SymIntArrayRef strides,
                       ScalarType type);
Tensor allocate_result(OpContext& context, SymIntArrayRef sizes, ScalarType type);

// Makes `out` hold `result`, which is new or is `out`. False if it cannot, which aten then
// explains.
bool deliver(const char* name, const Tensor& result, const Tensor& out);

}  // namespace bten::ops
