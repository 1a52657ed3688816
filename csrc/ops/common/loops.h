// Loops (core/loop.h) over real tensors.
#pragma once

#include "ops/common/op_context.h"

namespace bten::ops {

// The strides of a tensor, in bytes, as it broadcasts to a given rank.
class ByteStrides {
 public:
  // An undefined tensor has zero strides.
  ByteStrides(const Tensor& tensor, int64_t rank) : added_(rank) {
    if (!tensor.defined()) return;
    sizes_ = tensor.sizes().data();
    strides_ = tensor.strides().data();
    width_ = tensor.element_size();
    added_ -= tensor.dim();
  }

  int64_t operator[](int64_t d) const {
    return d < added_ || sizes_[d - added_] == 1 ? 0 : strides_[d - added_] * width_;
  }

 private:
  const int64_t *sizes_ = nullptr, *strides_ = nullptr;
  int64_t width_ = 0, added_;
};

// Wraps `loop` in dimensions [begin, end) of `sizes`, in row-major order.
template <int N, class... Strides>
void add_dimensions(Loop<N>& loop, at::IntArrayRef sizes, int64_t begin, int64_t end,
                    const Strides&... strides) {
  for (int64_t d = end - 1; d >= begin; --d) loop.add_outer(sizes[d], {strides[d]...});
}

// Every element of `sizes`, to which the tensors broadcast, in row-major order.
template <int N, class... Tensors>
void add_elements(Loop<N>& loop, at::IntArrayRef sizes, const Tensors&... tensors) {
  const auto rank = static_cast<int64_t>(sizes.size());
  add_dimensions(loop, sizes, 0, rank, ByteStrides(tensors, rank)...);
}

// Every element of `out`, in the order that suits memory.
template <int N, class... Tensors>
void add_elementwise(Loop<N>& loop, const Tensor& out, const Tensors&... inputs) {
  add_elements(loop, out.sizes(), out, inputs...);
  loop.order_by_stride();
}

// Outside Meta kernels no size is symbolic.
inline at::IntArrayRef concrete(SymIntArrayRef sizes) {
  return c10::asIntArrayRefUnchecked(sizes);
}

// Expanded operands can broadcast to more elements than a loop could count.
inline void check_countable(const OpContext& context, at::IntArrayRef sizes) {
  int64_t count = 1;
  for (const int64_t size : sizes) {
    BTEN_CHECK(context, !__builtin_mul_overflow(count, size, &count), "shape ", sizes,
               " has too many elements");
  }
}

// From the first element of a non-empty tensor to the end of its last.
inline int64_t span_bytes(const Tensor& tensor) {
  int64_t last = 0;
  for (int64_t d = 0; d < tensor.dim(); ++d) last += (tensor.sizes()[d] - 1) * tensor.strides()[d];
  return (last + 1) * tensor.element_size();
}

}  // namespace bten::ops
