// amax, amin, max, min, argmax and argmin.
#include "dispatch/declaration.h"
#include "ops/common/fill_value.h"
#include "ops/common/shapes.h"
#include "ops/reduce/reduced_dims.h"

namespace bten::ops {

namespace {

void check_has_extreme(const OpContext& context, const Tensor& self, at::IntArrayRef dims) {
  context.check_has_order(self.scalar_type());
  BTEN_CHECK(context, !dims.empty() || !surely_equal(self.sym_numel(), 0),
             "Expected reduction dim to be specified for input.numel() == 0");
  for (const int64_t dim : dims) {
    BTEN_CHECK_INDEX(context, self.dim() == 0 || !surely_equal(self.sym_size(dim), 0),
                     "Expected reduction dim ", dim, " to have non-zero size");
  }
}

enum class Wanted { Values, Positions, Both };

std::tuple<Tensor, Tensor> find_extremes(const char* name, Combine which, const Tensor& self,
                                         at::IntArrayRef dims, bool keepdim, Wanted wanted) {
  OpContext context(name, self);
  const ReducedDims reduced(context, self.sym_sizes(), dims);
  const bool with_positions = wanted != Wanted::Values;
  if (with_positions) context.check_can_be_ranked(self.scalar_type());
  check_has_extreme(context, self, dims);
  const Sizes sizes = reduced.result_sizes(keepdim);
  const Tensor positions = with_positions ? context.allocate(sizes, at::kLong) : Tensor();
  if (wanted == Wanted::Positions && context.must_fill(positions) &&
      positions.numel() == self.numel()) {
    fill_with(context, positions, 0);
    return {Tensor(), positions};
  }
  const Tensor values = context.allocate(sizes, self.scalar_type());
  if (context.must_fill(values)) {
    const Dtype dtype = context.dtype(self);
    ReducePlan plan{.out = bytes_to_write(values),
                    .a = bytes_to_read(self),
                    .in_dtype = dtype,
                    .dtype = dtype,
                    .out_dtype = dtype,
                    .combine = which,
                    .positions = with_positions ? bytes_to_write(positions) : nullptr};
    reduced.describe(plan, self);
    context.run(&Backend::reduce, plan);
  }
  return {values, positions};
}

template <Combine Which>
constexpr const char* kName = Which == Combine::Max ? "max" : "min";

template <Combine Which>
Tensor over_dims(const Tensor& self, at::IntArrayRef dims, bool keepdim) {
  const char* name = Which == Combine::Max ? "amax" : "amin";
  return std::get<0>(find_extremes(name, Which, self, dims, keepdim, Wanted::Values));
}

template <Combine Which>
Tensor over_all(const Tensor& self) {
  return std::get<0>(find_extremes(kName<Which>, Which, self, {}, false, Wanted::Values));
}

template <Combine Which>
std::tuple<Tensor, Tensor> along_dim(const Tensor& self, int64_t dim, bool keepdim) {
  return find_extremes(kName<Which>, Which, self, dim, keepdim, Wanted::Both);
}

// With no `dim`, the position is that in the flattened tensor.
template <Combine Which>
Tensor position_of_extreme(const Tensor& self, std::optional<int64_t> dim, bool keepdim) {
  const char* name = Which == Combine::Max ? "argmax" : "argmin";
  BTEN_CHECK_INDEX(OpContext(name, self),
                   dim || self.is_complex() || !surely_equal(self.sym_numel(), 0),
                   "Expected reduction dim to be specified for input.numel() == 0");
  const at::IntArrayRef dims = dim ? at::IntArrayRef(*dim) : at::IntArrayRef();
  return std::get<1>(find_extremes(name, Which, self, dims, keepdim, Wanted::Positions));
}

// The elements that tie for an extreme share its derivative evenly.
class TiedElements {
 public:
  explicit TiedElements(const AutogradContext& saved) : reduced_(saved) {
    const Tensor& self = saved.tensor("self");
    const Tensor result = with_kept_dims(saved.tensor("result"));
    // aten's `max` of everything counts NaNs as the extreme, and its `amax` does not.
    mask_ = call("eq.Tensor", self, result);
    if (!saved.has("dim"))
      mask_ = call("where.self", call("isnan", result), call("isnan", self), mask_);
  }

  Tensor with_kept_dims(const Tensor& tensor) const {
    return tensor.reshape_symint(reduced_.result_sizes(true));
  }

  // Divided by the number of ties, which a narrow float could not hold.
  Tensor shared(const Tensor& each) const {
    const ScalarType type = each.scalar_type();
    const ScalarType wide = at::isReducedFloatingType(type) ? at::kFloat : type;
    const Tensor share = over(call("cast", each, wide), sum(mask_));
    return wide == type ? share : call("cast", share, type);
  }

  Tensor sum(const Tensor& tensor) const {
    return call("sum.dim_IntList", tensor, reduced_.list(), true);
  }
  Tensor only_ties(const Tensor& tensor) const {
    return call("where.ScalarOther", mask_, tensor, 0);
  }
  const Tensor& mask() const { return mask_; }

 private:
  ReducedDims reduced_;
  Tensor mask_;
};

c10::IValue shared_gradient(const AutogradContext& saved, const Tensor& grad) {
  const TiedElements ties(saved);
  return times_mask(ties.shared(ties.with_kept_dims(grad)), ties.mask());
}

Tensor shared_tangent(const AutogradContext& saved) {
  const TiedElements ties(saved);
  return ties.shared(ties.sum(ties.only_ties(saved.tangent("self"))))
      .reshape_symint(saved.tensor("result").sym_sizes());
}

const Derivative kShared{{{"self", {"self", "result"}, shared_gradient}}, shared_tangent};

c10::IValue first_gradient(const AutogradContext& saved, const Tensor& grad) {
  const Sizes kept = ReducedDims(saved).result_sizes(true);
  return call("scatter.src", zeros_to_scatter_into(grad, saved.sizes("self")), saved["dim"],
              saved.tensor("result1").reshape_symint(kept), grad.reshape_symint(kept));
}

Tensor first_tangent(const AutogradContext& saved) {
  const Tensor& positions = saved.tensor("result1");
  return call("gather", saved.tangent("self"), saved["dim"],
              positions.reshape_symint(ReducedDims(saved).result_sizes(true)))
      .reshape_symint(positions.sym_sizes());
}

const Derivative kFirst{{{"self", {"result1"}, first_gradient}}, first_tangent};

template <Combine Which>
void declare_extremes(torch::Library& library) {
  const std::string name = kName<Which>, over_many = "a" + name;
  declare(library, {.form = kernel<over_dims<Which>>(
                        over_many + "(Tensor self, int[1] dim=[], bool keepdim=False) -> Tensor"),
                    .variants = kNoVariants,
                    .autograd = kShared,
                    .autocast = kNoAutocast,
                    .batching = "reduction",
                    .overrides = {over_many, {{{over_many, over_many + ".out"}}}}});
  declare(library,
          {.form = kernel<along_dim<Which>>(
               name +
               ".dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)"),
           .variants = kNoVariants,
           .autograd = kFirst,
           .autocast = kNoAutocast,
           .batching = "along_dim",
           .overrides = {name, {{{name + ".dim", name + ".dim_" + name}}}}});
  declare(library, {.form = kernel<over_all<Which>>(name + "(Tensor self) -> Tensor"),
                    .variants = kNoVariants,
                    .autograd = kShared,
                    .autocast = kNoAutocast,
                    .batching = "extreme_of_all",
                    .overrides = {name, {{{name, name + ".unary_out"}}}}});
  const std::string position = "arg" + name;
  declare(library, {.form = kernel<position_of_extreme<Which>>(
                        position + "(Tensor self, int? dim=None, bool keepdim=False) -> Tensor"),
                    .variants = kNoVariants,
                    .autograd = kNotDifferentiable,
                    .autocast = kNoAutocast,
                    .batching = "position_of_extreme",
                    .overrides = {position, {{{position, position + ".out"}}}}});
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(bten, library) {
  declare_extremes<Combine::Max>(library);
  declare_extremes<Combine::Min>(library);
}

}  // namespace bten::ops
