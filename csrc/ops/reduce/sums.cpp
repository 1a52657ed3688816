// sum, mean and dot.
#include "dispatch/declaration.h"
#include "ops/common/fill_value.h"
#include "ops/common/loops.h"
#include "ops/common/shapes.h"
#include "ops/pointwise/pointwise_op.h"
#include "ops/reduce/reduced_dims.h"

namespace bten::ops {

namespace {

enum class Kind { Sum, Mean };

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
  const ReducedDims reduced(context, self.sym_sizes(), dims);
  Tensor out = context.allocate(reduced.result_sizes(keepdim), type);
  if (!context.must_fill(out)) return out;
  if (self.numel() == 0) {
    const double empty = Which == Kind::Sum ? 0 : std::numeric_limits<double>::quiet_NaN();
    const at::Scalar value =
        out.is_complex() ? at::Scalar(c10::complex<double>(empty, empty)) : empty;
    fill_with(context, out, value);
    return out;
  }

  ReducePlan plan{.out = bytes_to_write(out),
                  .a = bytes_to_read(self),
                  .in_dtype = context.dtype(self),
                  .dtype = context.dtype(term_type(context, Which, self.scalar_type(), type)),
                  .out_dtype = out_dtype,
                  .mean = Which == Kind::Mean};
  reduced.describe(plan, self);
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
    fill_with(context, out, 0);
  }
  return out;
}

template <Kind Which>
c10::IValue spread_over_terms(const AutogradContext& saved, const Tensor& grad) {
  const ReducedDims reduced(saved);
  const Tensor each = Which == Kind::Sum ? grad : call("div.Scalar", grad, reduced.terms().max(1));
  const Tensor spread =
      each.reshape_symint(reduced.result_sizes(true)).expand_symint(saved.sizes("self"));
  // Where aten's gradient of a mean is dense, a hook or a caller may write to it.
  if (Which == Kind::Sum || !BTEN_MEAN_GRADIENT_IS_DENSE) return spread;
  return call("_contiguous_copy", spread);
}

const Derivative kSum{{{"self", {}, spread_over_terms<Kind::Sum>}}, kLinear};
const Derivative kMean{{{"self", {}, spread_over_terms<Kind::Mean>}}, kLinear};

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

// `sum.IntList_out` and `mean.out` add in the dtype of `out`, and refuse to be given another.
bool agrees_with_out(Arguments arguments) {
  const ScalarType type = arguments.back().toTensor().scalar_type();
  return arguments[3].toOptional<ScalarType>().value_or(type) == type;
}

// Without a `dtype`, aten refuses the mean of integers whatever `out` holds.
bool mean_agrees_with_out(Arguments arguments) {
  const bool is_exact = at::isIntegralType(arguments[0].toTensor().scalar_type(), true);
  return agrees_with_out(arguments) && !(is_exact && arguments[3].isNone());
}

void take_dtype_from_out(torch::jit::Stack& arguments) {
  arguments[3] = arguments.back().toTensor().scalar_type();
}

// aten's dot and vdot take conjugate views as they are.
template <bool ConjugatesFirst>
void resolve_conjugates(torch::jit::Stack& arguments) {
  for (const int i : {0, 1}) {
    const Tensor& vector = arguments[i].toTensor();
    if (!vector.is_complex()) continue;
    const bool conjugates = vector.is_conj() != (ConjugatesFirst && i == 0);
    const Tensor stored = vector.is_conj() ? vector.conj() : vector;
    arguments[i] = conjugates ? call("conj_physical", stored) : stored;
  }
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(bten, library) {
  const std::string all = "(Tensor self, *, ScalarType? dtype=None) -> Tensor";
  const std::string some =
      "(Tensor self, int[1]? dim, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor";
  const AtenOverrides by_way_of_dims = AtenOverrides::none("aten's calls the overload with dims");
  declare(library, {.form = kernel<reduce_dims<Kind::Sum>>("sum.dim_IntList" + some),
                    .variants = kNoVariants,
                    .autograd = kSum,
                    .autocast = on_cuda(Autocast::Float32Result),
                    .batching = "reduction",
                    .overrides = {"sum",
                                  {{{"sum.dim_IntList"}},
                                   {{"sum.IntList_out"}, agrees_with_out, take_dtype_from_out}}}});

  declare(library, {.form = kernel<reduce_all<Kind::Sum>>("sum" + all),
                    .variants = kNoVariants,
                    .autograd = kSum,
                    .autocast = on_cuda(Autocast::Float32Result),
                    .batching = "reduction",
                    .overrides = by_way_of_dims});

  declare(library, {.form = kernel<reduce_all<Kind::Mean>>("mean" + all),
                    .variants = kNoVariants,
                    .autograd = kMean,
                    .autocast = kNoAutocast,
                    .batching = "reduction",
                    .overrides = by_way_of_dims});

  declare(
      library,
      {.form = kernel<reduce_dims<Kind::Mean>>("mean.dim" + some),
       .variants = kNoVariants,
       .autograd = kMean,
       .autocast = kNoAutocast,
       .batching = "reduction",
       .overrides = {"mean",
                     {{{"mean.dim"}}, {{"mean.out"}, mean_agrees_with_out, take_dtype_from_out}}}});

  declare(library, {.form = kernel<dot>("dot(Tensor self, Tensor tensor) -> Tensor"),
                    .variants = kNoVariants,
                    .autograd = kDot,
                    .autocast = on_cuda(Autocast::Widest),
                    .batching = "dot",
                    .overrides = {"dot",
                                  {{{"dot"}, nullptr, resolve_conjugates<false>},
                                   {{"vdot"}, nullptr, resolve_conjugates<true>}}}});
}

}  // namespace bten::ops
