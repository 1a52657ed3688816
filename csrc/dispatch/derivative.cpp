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
  const auto by_a = [&] { return call(name, saved.tangent(a), saved[b]); };
  const auto by_b = [&] { return call(name, saved[a], saved.tangent(b)); };
  if (!saved.tangent(a).defined()) return by_b();
  return saved.tangent(b).defined() ? call("add.Tensor", by_a(), by_b()) : by_a();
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
