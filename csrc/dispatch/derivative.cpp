// What the formulas of several operators share.
#include "dispatch/derivative.h"

#include "ops/common/shapes.h"
#include "ops/pointwise/pointwise_op.h"

namespace bten::ops {

size_t AutogradContext::position_in(const c10::FunctionSchema& schema, std::string_view name) {
  if (const auto position = schema.argumentIndexWithName(name)) return *position;
  // A form that writes returns nothing, but has a result all the same.
  for (size_t i = 0; i < std::max<size_t>(schema.returns().size(), 1); ++i) {
    if (name == (i == 0 ? "result" : "result" + std::to_string(i))) {
      return schema.arguments().size() + i;
    }
  }
  TORCH_CHECK(false, "bten::", schema.name(), ": its derivative names `", name,
              "`, which is no argument and no result");
}

Tensor times(const Tensor& a, const c10::IValue& b) {
  if (b.isTensor()) return call("mul.Tensor", a, b);
  return is_one(b.toScalar()) ? a : call("mul.Scalar", a, b);
}

Tensor over(const c10::IValue& a, const c10::IValue& b) {
  return call(b.isTensor() ? "div.Tensor" : "div.Scalar", a, b);
}

Tensor times_mask(const Tensor& a, const Tensor& mask) {
  return times(a, at::isFloat8Type(a.scalar_type()) ? call("cast", mask, a.scalar_type()) : mask);
}

Tensor product_rule(const AutogradContext& saved, std::string_view name, std::string_view a,
                    std::string_view b) {
  const Tensor of_a = saved.tangent(a), of_b = saved.tangent(b);
  return sum_of(of_a.defined() ? call(name, of_a, saved[b]) : of_a,
                of_b.defined() ? call(name, saved[a], of_b) : of_b);
}

Tensor sum_of(const Tensor& a, const Tensor& b) {
  return !a.defined() ? b : !b.defined() ? a : call("add.Tensor", a, b);
}

Tensor in_compute_type(const Tensor& tensor) {
  if (!tensor.defined()) return tensor;
  return cast_to(tensor, compute_type(OpContext("backward", c10::kMeta), tensor.scalar_type()));
}

Tensor cast_to(const Tensor& tensor, ScalarType type) {
  return !tensor.defined() || tensor.scalar_type() == type ? tensor : call("cast", tensor, type);
}

Tensor sum_to_sizes(const Tensor& grad, SymIntArrayRef sizes) {
  if (surely_equal(grad.sym_sizes(), sizes)) return grad;
  const int64_t added = grad.dim() - static_cast<int64_t>(sizes.size());
  std::vector<int64_t> dims;
  for (int64_t d = 0; d < grad.dim(); ++d) {
    const bool stretched =
        d < added || (surely_equal(sizes[d - added], 1) && !surely_equal(grad.sym_size(d), 1));
    if (stretched) dims.push_back(d);
  }
  return (dims.empty() ? grad : call("sum.dim_IntList", grad, dims)).reshape_symint(sizes);
}

}  // namespace bten::ops
