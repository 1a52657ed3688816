// _unique2, unique_dim and unique_consecutive.
#include "ops/sort/distinct.h"

#include <ATen/ops/arange.h>

#include "dispatch/declaration.h"
#include "ops/common/copies.h"

namespace bten::ops {

namespace {

class DistinctResults final : public UniquePlan::Allocator {
 public:
  DistinctResults(const OpContext& context, const Tensor& rows, bool with_counts,
                  DistinctRows& found)
      : context_(context), rows_(rows), with_counts_(with_counts), found_(found) {}

  UniquePlan::Results allocate(int64_t distinct) override {
    Sizes sizes(rows_.sym_sizes());
    sizes[0] = distinct;
    found_.values = context_.allocate(sizes, rows_.scalar_type());
    found_.counts = context_.allocate({with_counts_ ? distinct : 0}, at::kLong);
    return {bytes_to_write(found_.values),
            with_counts_ ? found_.counts.mutable_data_ptr<int64_t>() : nullptr};
  }

 private:
  const OpContext& context_;
  const Tensor& rows_;
  bool with_counts_;
  DistinctRows& found_;
};

}  // namespace

DistinctRows distinct_rows(OpContext& context, const Tensor& rows, DistinctRows::Options options) {
  if (!options.consecutive) context.check_has_order(rows.scalar_type());
  DistinctRows found;
  DistinctResults results(context, rows, options.with_counts, found);
  found.inverse = context.allocate({options.with_inverse ? rows.size(0) : 0}, at::kLong);
  if (rows.numel() == 0) return results.allocate(0), found;
  const Tensor dense = contiguous(context, rows);
  context.run(&Backend::unique,
              UniquePlan{.dtype = real_dtype(context.dtype(rows)),
                         .in = bytes_to_read(dense),
                         .rows = rows.size(0),
                         .columns = rows.numel() / rows.size(0) * (rows.is_complex() ? 2 : 1),
                         .consecutive = options.consecutive,
                         .inverse = options.with_inverse ? found.inverse.mutable_data_ptr<int64_t>()
                                                         : nullptr,
                         .results = &results});
  return found;
}

namespace {

using Distinct = std::tuple<Tensor, Tensor, Tensor>;

Distinct distinct_elements(const char* name, const Tensor& self, DistinctRows::Options options) {
  OpContext context(name, self);
  const Tensor flat = self.dim() == 1 ? self : contiguous(context, self).view(-1);
  const auto [values, inverse, counts] = distinct_rows(context, flat, options);
  if (options.with_inverse) inverse.unsafeGetTensorImpl()->set_sizes_contiguous(self.sizes());
  return {values, inverse, counts};
}

// As aten's, it gives the inverse and the counts even if they are not asked for.
Distinct distinct_slices(const char* name, const Tensor& self, int64_t dim, bool consecutive) {
  OpContext context(name, self);
  if (!consecutive) context.check_has_order(self.scalar_type());
  BTEN_CHECK_INDEX(context, self.dim() > 0, "Dimension specified as ", dim,
                   " but tensor has no dimensions");
  dim = context.wrap_dim(dim, self.dim());
  const int64_t empty_dims = std::ranges::count(self.sizes(), 0);
  BTEN_CHECK(context, empty_dims == (self.size(dim) == 0 ? 1 : 0), "the slices along dimension ",
             dim, " of shape ", self.sizes(), " have no elements, so unique cannot be applied");
  const auto [values, inverse, counts] =
      distinct_rows(context, self.movedim(dim, 0), {consecutive, true, true});
  const Tensor moved = values.movedim(0, dim);
  values.unsafeGetTensorImpl()->set_sizes_and_strides(moved.sizes(), moved.strides());
  return {values, inverse, counts};
}

Distinct unique(const Tensor& self, bool /*sorted*/, bool return_inverse, bool return_counts) {
  return distinct_elements("unique", self, {false, return_inverse, return_counts});
}

Distinct unique_dim(const Tensor& self, int64_t dim, bool /*sorted*/, bool, bool) {
  return distinct_slices("unique_dim", self, dim, false);
}

Distinct unique_consecutive(const Tensor& self, bool return_inverse, bool return_counts,
                            std::optional<int64_t> dim) {
  if (dim && (*dim != 0 || self.dim() != 1)) {
    return distinct_slices("unique_consecutive", self, *dim, true);
  }
  return distinct_elements("unique_consecutive", self, {true, return_inverse, return_counts});
}

// The first of equals stands for them all, and so has the derivative.
class FirstOfEquals {
 public:
  FirstOfEquals(const AutogradContext& saved, const Tensor& result) : self_(saved.tensor("self")) {
    const c10::IValue given = saved.has("dim") ? saved["dim"] : c10::IValue();
    const Tensor plain = self_.detach();
    const torch::jit::Stack found =
        !saved.has("sorted") ? call_with("unique_consecutive", {plain, true, false, given})
        : given.isNone()     ? call_with("_unique2", {plain, true, true})
                             : call_with("unique_dim", {plain, given, true, true});
    const Tensor inverse = found[1].toTensor().flatten();
    is_flat_ = given.isNone();
    dim_ = is_flat_ ? 0 : given.toInt();
    places_ =
        call("scatter_reduce.two", inverse.new_zeros_symint({result.sym_size(dim_)}), 0, inverse,
             at::arange(at::Scalar(inverse.sym_numel()), inverse.options()), "amin", false);
  }

  Tensor picked(const Tensor& tangent) const {
    return call("index_select", is_flat_ ? tangent.reshape_symint({tangent.sym_numel()}) : tangent,
                dim_, places_);
  }

  Tensor spread(const Tensor& grad) const {
    const Sizes sizes = is_flat_ ? Sizes{self_.sym_numel()} : Sizes(self_.sym_sizes());
    return call("index_add", zeros_to_scatter_into(grad, sizes), dim_, places_, grad)
        .reshape_symint(self_.sym_sizes());
  }

 private:
  Tensor self_, places_;
  bool is_flat_;
  int64_t dim_;
};

c10::IValue distinct_gradient(const AutogradContext& saved, const Tensor& grad) {
  return FirstOfEquals(saved, grad).spread(grad);
}

Tensor distinct_tangent(const AutogradContext& saved) {
  return FirstOfEquals(saved, saved.tensor("result")).picked(saved.tangent("self"));
}

const Derivative kDistinct{{{"self", {"self"}, distinct_gradient}}, distinct_tangent};

template <auto Function>
Declaration distinct_named(const std::string& name, const std::string& arguments,
                           const std::string& rerouted_as) {
  return {.form = kernel_sized_by_data<Function>(name + "(Tensor self, " + arguments +
                                                 ") -> (Tensor, Tensor, Tensor)"),
          .variants = kNoVariants,
          .autograd = kDistinct,
          .autocast = kNoAutocast,
          .batching = "sized_by_first_argument",
          .overrides = {rerouted_as, {{{name}}}}};
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(bten, library) {
  const std::string wanted = "bool return_inverse=False, bool return_counts=False";
  declare(library, distinct_named<unique>("_unique2", "bool sorted=True, " + wanted, "unique"));
  declare(library, distinct_named<unique_dim>("unique_dim", "int dim, bool sorted=True, " + wanted,
                                              "unique"));
  declare(library, distinct_named<unique_consecutive>(
                       "unique_consecutive", wanted + ", int? dim=None", "unique_consecutive"));
}

}  // namespace bten::ops
