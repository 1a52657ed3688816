// A Scalar or a one-element tensor, as one element of a given dtype.
#pragma once

#include "ops/common/op_context.h"

namespace bten::ops {

// Refuses a value that the dtype cannot hold, as aten does.
Element to_element(const OpContext& context, const at::Scalar& value, ScalarType type);

// Converts any value as a cast would: it wraps, truncates or overflows.
Element cast_to_element(const OpContext& context, const at::Scalar& value, ScalarType type);
// An element of `dtype`, in compute_dtype(dtype).
Element widened(const Element& element, Dtype dtype);

// 1 if `type` is an integer dtype and `number` is above its range, -1 if below, and otherwise 0.
int side_of_range(const OpContext& context, const at::Scalar& number, ScalarType type);
// The highest integer or bool of `dtype` if `side` is positive, or else the lowest.
Element end_of_range(Dtype dtype, int side);

class FillValue {
 public:
  explicit FillValue(const Element& element) : on_host_(element) {}
  FillValue(const OpContext& context, const at::Scalar& value, ScalarType type);
  // A value on a GPU stays there, so its range is not checked.
  FillValue(OpContext& context, const Tensor& value, ScalarType type);

  bool on_host() const { return !on_device_.defined(); }
  char* data() const {
    return on_host() ? const_cast<char*>(on_host_.bytes) : bytes_to_read(on_device_);
  }

 private:
  Element on_host_{};
  Tensor on_device_;
};

// The `value` argument of a fill, which as a tensor must be 0-d.
FillValue scalar_fill(OpContext& context, const at::Scalar& value, ScalarType type);
FillValue scalar_fill(OpContext& context, const Tensor& value, ScalarType type);

// Sets every element of `out`.
void fill(OpContext& context, const Tensor& out, const FillValue& value);
void fill_with(OpContext& context, const Tensor& out, const at::Scalar& number);

}  // namespace bten::ops
