// Gives a functional operator the `out=` form that aten has for it.
#pragma once

#include <ATen/core/ivalue.h>

#include <span>

#include "ops/common/op_context.h"

namespace bten::ops {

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

// If not, it is for aten to convert the result or to explain.
bool can_deliver(const Tensor& result, const Tensor& out);

// Makes `out` hold `result`, which is new or is `out`.
void deliver(const char* name, const Tensor& result, const Tensor& out);

// The shapes that `out` arguments had before a call, for when it raises after resizing them.
class SavedShapes {
 public:
  explicit SavedShapes(std::span<const c10::IValue> outs);
  void restore() const;

 private:
  struct Shape {
    Tensor out;
    at::DimVector sizes, strides;
  };
  c10::SmallVector<Shape, 2> shapes_;
};

}  // namespace bten::ops
