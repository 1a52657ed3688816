// sort, argsort and topk.
#include "ops/sort/sorting.h"

#include "dispatch/declaration.h"
#include "ops/common/copies.h"
#include "ops/common/loops.h"
#include "ops/common/shapes.h"

namespace bten::ops {

void sort_into(OpContext& context, const Tensor& self, int64_t dim, bool descending,
               const Tensor& values, const Tensor& positions) {
  if (!context.must_fill(positions)) return;
  const int64_t rank = self.dim();
  const ByteStrides strides(self, rank);
  SortPlan plan{.dtype = context.dtype(self),
                .descending = descending,
                .in = bytes_to_read(self),
                .length = rank == 0 ? 1 : self.size(dim),
                .step = rank == 0 ? 0 : strides[dim],
                .kept = rank == 0 ? 1 : positions.size(dim)};

  // Rows come in the order in which the results hold them, and each has to be contiguous.
  at::DimVector inner_first;
  for (int64_t d = 0; d < rank; ++d) {
    if (d != dim) inner_first.push_back(d);
  }
  std::ranges::sort(inner_first, {}, [&](int64_t d) { return positions.stride(d); });
  Sizes in_rows(rank, 1);
  for (const int64_t d : inner_first) {
    in_rows[d] = plan.kept * plan.rows.count();
    plan.rows.add_outer(self.size(d), {strides[d]});
  }
  const auto written = [&](const Tensor& result) {
    if (!result.defined() || plan.kept == 1 || result.stride(dim) == 1) return result;
    return context.allocate(result.sym_sizes(), in_rows, result.scalar_type());
  };
  const Tensor own_values = written(values), own_positions = written(positions);
  plan.values = values.defined() ? bytes_to_write(own_values) : nullptr;
  plan.positions = reinterpret_cast<int64_t*>(bytes_to_write(own_positions));
  context.run(&Backend::sort, plan);
  if (own_positions.is_same(positions)) return;
  if (values.defined()) copy_into(context, values, own_values);
  copy_into(context, positions, own_positions);
}

namespace {

using Sorted = std::tuple<Tensor, Tensor>;

Sorted sort_all(const char* name, const Tensor& self, int64_t dim, bool descending,
                bool with_values) {
  OpContext context(name, self);
  dim = context.wrap_dim(dim, self.dim());
  context.check_can_be_ranked(self.scalar_type());
  const Sizes strides = preserved_strides(self);
  const Tensor values =
      with_values ? context.allocate(self.sym_sizes(), strides, self.scalar_type()) : Tensor();
  const Tensor positions = context.allocate(self.sym_sizes(), strides, at::kLong);
  sort_into(context, self, dim, descending, values, positions);
  return {values, positions};
}

Sorted sort(const Tensor& self, int64_t dim, bool descending) {
  return sort_all("sort", self, dim, descending, true);
}

Sorted stable_sort(const Tensor& self, std::optional<bool>, int64_t dim, bool descending) {
  return ops::sort(self, dim, descending);
}

Tensor argsort(const Tensor& self, int64_t dim, bool descending) {
  return std::get<1>(sort_all("argsort", self, dim, descending, false));
}

Tensor stable_argsort(const Tensor& self, bool, int64_t dim, bool descending) {
  return ops::argsort(self, dim, descending);
}

Sorted topk(const Tensor& self, SymInt k, int64_t dim, bool largest, bool /*sorted*/) {
  OpContext context("topk", self);
  dim = context.wrap_dim(dim, self.dim());
  Sizes sizes(self.sym_sizes());
  const SymInt length = sizes.empty() ? 1 : std::exchange(sizes[dim], k);
  BTEN_CHECK(context, k.sym_ge(0).sym_and(k.sym_le(length)).expect_true(__FILE__, __LINE__),
             "selected index k out of range: it is ", k, ", but dimension ", dim, " has size ",
             length);
  context.check_can_be_ranked(self.scalar_type());
  const Tensor values = context.allocate(sizes, self.scalar_type());
  const Tensor positions = context.allocate(sizes, at::kLong);
  sort_into(context, self, dim, largest, values, positions);
  return {values, positions};
}

c10::IValue to_sorted_places(const AutogradContext& saved, const Tensor& grad) {
  return call("scatter.src", zeros_to_scatter_into(grad, saved.sizes("self")), saved["dim"],
              saved["result1"], grad);
}

Tensor sorted_tangent(const AutogradContext& saved) {
  return call("gather", saved.tangent("self"), saved["dim"], saved["result1"]);
}

const Derivative kSorted{{{"self", {"result1"}, to_sorted_places}}, sorted_tangent};

Declaration sorting(Form form, AutogradRule autograd, AtenOverrides overrides) {
  return {.form = std::move(form),
          .variants = kNoVariants,
          .autograd = autograd,
          .autocast = kNoAutocast,
          .batching = "sorting",
          .overrides = std::move(overrides)};
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(bten, library) {
  const std::string options = "int dim=-1, bool descending=False) -> ";
  const std::string both = "(Tensor values, Tensor indices)";
  const AtenOverrides by_way_of_stable = AtenOverrides::none("aten's calls sort.stable");
  declare(
      library,
      {sorting(kernel<sort>("sort(Tensor self, " + options + both), kSorted, by_way_of_stable),
       sorting(kernel<stable_sort>("sort.stable(Tensor self, *, bool? stable, " + options + both),
               kSorted, {"sort", {{{"sort.stable", "sort.values_stable"}}}})});
  declare(library, {sorting(kernel<argsort>("argsort(Tensor self, " + options + "Tensor"),
                            kNotDifferentiable, by_way_of_stable),
                    sorting(kernel<stable_argsort>("argsort.stable(Tensor self, *, bool stable, " +
                                                   options + "Tensor"),
                            kNotDifferentiable, by_way_of_stable)});
  declare(library,
          sorting(kernel<topk>("topk(Tensor self, SymInt k, int dim=-1, bool largest=True, "
                               "bool sorted=True) -> " +
                               both),
                  kSorted, {"topk", {{{"topk", "topk.values"}}}}));
}

}  // namespace bten::ops
