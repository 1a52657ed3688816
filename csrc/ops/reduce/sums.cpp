// sum, mean and dot.
#include "dispatch/registry.h"
#include "ops/common/fill_value.h"
#include "ops/common/loops.h"
#include "ops/common/shapes.h"
#include "ops/pointwise/pointwise_op.h"

namespace bten::ops {

namespace {

using DimSet = std::bitset<kMaxRank>;
enum class Kind { Sum, Mean };

// No dimensions, or an empty list of them, means all.
DimSet reduced_dims(const OpContext& context, int64_t rank, at::OptionalIntArrayRef dims) {
  const DimSet given = context.dim_set(dims.value_or(at::IntArrayRef()), rank);
  return given.none() ? ~given : given;
}

ScalarType result_type(const OpContext& context, Kind kind, const Tensor& self,
                       std::optional<ScalarType> dtype) {
  const ScalarType type = dtype.value_or(self.scalar_type());
  if (!at::isIntegralType(type, true)) return type;
  if (kind == Kind::Sum) return dtype.value_or(at::kLong);
  const std::string why =
      c10::str("could not infer output dtype. ", dtype ? "Optional" : "Input",
               " dtype must be either a floating point or complex dtype. Got: ", type);
  BTEN_CHECK_SUPPORTED(context, !BTEN_INTEGER_MEAN_IS_UNIMPLEMENTED, why);
  BTEN_CHECK(context, false, why);
}

// The dtype that each term is cast to. A sum rounds its terms to the result's, as aten's does, and
// a mean rounds only its result.
ScalarType term_type(const OpContext& context, Kind kind, ScalarType input, ScalarType result) {
  if (kind == Kind::Sum) {
    // Integers widen to int64 in the accumulator anyway, so that cast needs no pass of its own.
    return result == at::kLong && at::isIntegralType(input, true) ? input : result;
  }
  return input == result ? result : compute_type(context, result);
}

template <Kind Which>
Tensor reduce_dims(const Tensor& self, at::OptionalIntArrayRef dims, bool keepdim,
                   std::optional<ScalarType> dtype) {
  OpContext context(Which == Kind::Sum ? "sum" : "mean", self);
  const ScalarType type = result_type(context, Which, self, dtype);
  const Dtype out_dtype = context.dtype(type);
  const DimSet is_reduced = reduced_dims(context, self.dim(), dims);
  Sizes sizes;
  for (int64_t d = 0; d < self.dim(); ++d) {
    if (!is_reduced[d] || keepdim) sizes.push_back(is_reduced[d] ? 1 : self.sym_sizes()[d]);
  }
  Tensor out = context.allocate(sizes, type);
  if (!context.must_fill(out)) return out;
  if (self.numel() == 0) {
    const double empty = Which == Kind::Sum ? 0 : std::numeric_limits<double>::quiet_NaN();
    const at::Scalar value =
        out.is_complex() ? at::Scalar(c10::complex<double>(empty, empty)) : empty;
    fill(context, out, FillValue(context, value, type));
    return out;
  }

  ReducePlan plan{.out = bytes_to_write(out),
                  .a = bytes_to_read(self),
                  .in_dtype = context.dtype(self),
                  .dtype = context.dtype(term_type(context, Which, self.scalar_type(), type)),
                  .out_dtype = out_dtype,
                  .mean = Which == Kind::Mean};
  const ByteStrides strides(self, self.dim());
  int64_t out_stride = width_of(out);
  for (int64_t d = self.dim() - 1; d >= 0; --d) {
    const int64_t size = self.sizes()[d];
    if (is_reduced[d]) {
      plan.reduced.add_outer(size, {strides[d], 0});
    } else {
      plan.kept.add_outer(size, {strides[d], 0, out_stride});
      out_stride *= size;
    }
  }
  plan.kept.order_by_stride();
  plan.reduced.order_by_stride();
  context.run(&Backend::reduce, plan);
  return out;
}

template <Kind Which>
Tensor reduce_all(const Tensor& self, std::optional<ScalarType> dtype) {
  return reduce_dims<Which>(self, std::nullopt, false, dtype);
}

Tensor dot(const Tensor& self, const Tensor& other) {
  OpContext context("dot", self);
  BTEN_CHECK(context, self.dim() == 1 && other.dim() == 1, "1D tensors expected, but got ",
             self.dim(), "D and ", other.dim(), "D tensors");
  context.check_same_dtype(self, other, "both vectors");
  context.check_device(other, "tensor");
  BTEN_CHECK(context, expect_equal(self.sym_size(0), other.sym_size(0)),
             "inconsistent tensor size: the vectors have ", self.sym_size(0), " and ",
             other.sym_size(0), " elements");
  Tensor out = context.allocate({}, self.scalar_type());
  if (context.must_fill(self)) {
    const Dtype dtype = context.dtype(self);
    ReducePlan plan{
        bytes_to_write(out), bytes_to_read(self), bytes_to_read(other), dtype, dtype, dtype};
    add_elements(plan.reduced, self.sizes(), self, other);
    context.run(&Backend::reduce, plan);
  } else {
    fill(context, out, FillValue(context, at::Scalar(0), self.scalar_type()));
  }
  return out;
}

template <Kind Which>
c10::IValue spread_over_terms(const AutogradContext& saved, const Tensor& grad) {
  const SymIntArrayRef sizes = saved.sizes("self");
  const auto rank = static_cast<int64_t>(sizes.size());
  const auto dims =
      saved.has("dim") ? saved["dim"].toOptional<std::vector<int64_t>>() : std::nullopt;
  const DimSet is_reduced =
      reduced_dims(OpContext("sum", c10::kMeta), rank, dims.value_or(std::vector<int64_t>()));
  Sizes kept(sizes);
  SymInt terms = 1;
  for (int64_t d = 0; d < rank; ++d) {
    if (is_reduced[d]) terms *= std::exchange(kept[d], 1).max(1);
  }
  const Tensor each = Which == Kind::Sum ? grad : call("div.Scalar", grad, terms);
  const Tensor spread = each.reshape_symint(kept).expand_symint(sizes);
  // Where aten's gradient of a mean is dense, a hook or a caller may write to it.
  if (Which == Kind::Sum || !BTEN_MEAN_GRADIENT_IS_DENSE) return spread;
  return call("_contiguous_copy", spread);
}

const Derivative kSum{{{"self", {}, spread_over_terms<Kind::Sum>}}};
const Derivative kMean{{{"self", {}, spread_over_terms<Kind::Mean>}}};

c10::IValue dot_self_gradient(const AutogradContext& saved, const Tensor& grad) {
  return call("mul.Tensor", grad, saved.tensor("tensor").conj());
}

c10::IValue dot_tensor_gradient(const AutogradContext& saved, const Tensor& grad) {
  return call("mul.Tensor", grad, saved.tensor("self").conj());
}

Tensor dot_tangent(const AutogradContext& saved) {
  return product_rule(saved, "dot", "self", "tensor");
}

const Derivative kDot{
    {{"self", {"tensor"}, dot_self_gradient}, {"tensor", {"self"}, dot_tensor_gradient}},
    dot_tangent};

}  // namespace

TORCH_LIBRARY_FRAGMENT(bten, library) {
  const std::string all = "(Tensor self, *, ScalarType? dtype=None) -> Tensor";
  const std::string some =
      "(Tensor self, int[1]? dim, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor";
  const Traits sum{.derivative = &kSum, .cuda_autocast = Autocast::Float32Result};
  // A call by name tries the overloads in this order, which is aten's, and each miss is slow.
  define<reduce_dims<Kind::Sum>>(library, "sum.dim_IntList" + some, sum);
  define<reduce_all<Kind::Sum>>(library, "sum" + all, sum);
  define<reduce_all<Kind::Mean>>(library, "mean" + all, {&kMean});
  define<reduce_dims<Kind::Mean>>(library, "mean.dim" + some, {&kMean});
  define<dot>(library, "dot(Tensor self, Tensor tensor) -> Tensor",
              {.derivative = &kDot, .cuda_autocast = Autocast::Widest});
}

}  // namespace bten::ops
