// all and any: the minimum and the maximum of bools.
#include "dispatch/declaration.h"
#include "ops/common/fill_value.h"
#include "ops/indexing/masking.h"
#include "ops/pointwise/pointwise_op.h"
#include "ops/reduce/reduced_dims.h"

namespace bten::ops {

namespace {

template <Combine Which>
constexpr const char* kTruthName = Which == Combine::Max ? "any" : "all";

// Unlike a sum, it takes an empty list of dimensions for none.
template <Combine Which>
Tensor truth_over(const Tensor& self, at::OptionalIntArrayRef dims, bool keepdim) {
  OpContext context(kTruthName<Which>, self);
  const ReducedDims reduced = dims && dims->empty() ? ReducedDims::none(context, self.sym_sizes())
                                                    : ReducedDims(context, self.sym_sizes(), dims);
  const ScalarType type = self.scalar_type() == at::kByte ? at::kByte : at::kBool;
  Tensor out = context.allocate(reduced.result_sizes(keepdim), type);
  if (!context.must_fill(out)) return out;
  if (self.numel() == 0) {
    fill_with(context, out, Which == Combine::Min);
    return out;
  }
  const Tensor flags = has_flag_bytes(self) ? self : cast_clone(context, self, at::kBool);
  ReducePlan plan{.out = bytes_to_write(out),
                  .a = bytes_to_read(flags),
                  .in_dtype = Dtype::Bool,
                  .dtype = Dtype::Bool,
                  .out_dtype = Dtype::Bool,
                  .combine = Which};
  reduced.describe(plan, flags);
  context.run(&Backend::reduce, plan);
  return out;
}

template <Combine Which>
Tensor truth_along(const Tensor& self, int64_t dim, bool keepdim) {
  return truth_over<Which>(self, at::IntArrayRef(dim), keepdim);
}

template <Combine Which>
Tensor truth_of_all(const Tensor& self) {
  return truth_over<Which>(self, std::nullopt, false);
}

template <Combine Which>
void declare_truth(torch::Library& library) {
  const std::string name = kTruthName<Which>;
  const auto overload = [&](Form form, const std::string& suffix, const std::string& out_overload) {
    form.schema = name + suffix + form.schema + " -> Tensor";
    return Declaration{.form = std::move(form),
                       .variants = kNoVariants,
                       .autograd = kNotDifferentiable,
                       .autocast = kNoAutocast,
                       .batching = "truth",
                       .overrides = {name, {{{name + suffix, name + out_overload}}}}};
  };
  declare(library,
          {overload(kernel<truth_of_all<Which>>("(Tensor self)"), "", ".all_out"),
           overload(kernel<truth_along<Which>>("(Tensor self, int dim, bool keepdim=False)"),
                    ".dim", ".out"),
           overload(kernel<truth_over<Which>>("(Tensor self, int[]? dim=None, bool keepdim=False)"),
                    ".dims", ".dims_out")});
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(bten, library) {
  declare_truth<Combine::Min>(library);
  declare_truth<Combine::Max>(library);
}

}  // namespace bten::ops
