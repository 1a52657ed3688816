// masked_fill, masked_select, masked_scatter and nonzero.
#include "dispatch/declaration.h"
#include "ops/common/copies.h"
#include "ops/common/loops.h"
#include "ops/common/overlap.h"
#include "ops/common/shapes.h"
#include "ops/indexing/masking.h"
#include "ops/pointwise/pointwise_op.h"

namespace bten::ops {

namespace {

// The sizes that `self` and `mask` broadcast to.
Sizes masked_sizes(const OpContext& context, const Tensor& self, const Tensor& mask) {
  BTEN_CHECK(context, mask.scalar_type() == at::kBool,
             "expected BoolTensor for mask, but got dtype ", mask.scalar_type());
  context.check_device(mask, "mask");
  return broadcast(context, self.sym_sizes(), mask.sym_sizes());
}

void check_mask_fits(const OpContext& context, const Tensor& self, const Tensor& mask) {
  BTEN_CHECK(context, expect_equal(masked_sizes(context, self, mask), self.sym_sizes()),
             "a mask of shape ", mask.sym_sizes(), " cannot be broadcast to the shape of self, ",
             self.sym_sizes());
}

template <class Value>
Tensor masked_fill(const Tensor& self, const Tensor& mask, const Value& value) {
  OpContext context("masked_fill", self, Takes::ScalesToo);
  const Sizes sizes = masked_sizes(context, self, mask);
  const FillValue fill = scalar_fill(context, value, self.scalar_type());
  Tensor out = context.allocate(sizes, self.scalar_type());
  fill_masked(context, out, self, mask, fill);
  return out;
}

template <class Value>
void masked_fill_(const Tensor& self, const Tensor& mask, const Value& value) {
  OpContext context("masked_fill_", self, Takes::ScalesToo);
  check_mask_fits(context, self, mask);
  const FillValue fill = scalar_fill(context, value, self.scalar_type());
  check_writable(context, self, IfExpanded::Warn);
  // A bool tensor may be its own mask, which the plan does not allow.
  const Tensor checked = apart_from(context, self, mask, Overlap::RefusePartial);
  fill_masked(context, self, self, apart_from(context, self, checked, Overlap::Copy), fill);
}

Tensor masked_select(const Tensor& self, const Tensor& mask) {
  OpContext context("masked_select", self, Takes::ScalesToo);
  ScannedMask scanned(context, concrete(masked_sizes(context, self, mask)), self, mask);
  Tensor out = context.allocate({scanned.selected_elements()}, self.scalar_type());
  if (context.must_fill(out)) scanned.compact_into(out);
  return out;
}

// For python/bten/_fakes.py, which makes up the count.
Tensor masked_select_result(const Tensor& self, const Tensor& mask, SymInt count) {
  const OpContext context("masked_select", self, Takes::ScalesToo);
  masked_sizes(context, self, mask);
  return context.allocate({std::move(count)}, self.scalar_type());
}

void scatter_masked(OpContext& context, const Tensor& out, const Tensor& mask,
                    const Tensor& source) {
  context.check_same_dtype(out, source, "source");
  context.check_device(source, "source");
  if (!context.must_fill(out)) return;
  ScannedMask(context, out.sizes(), out, mask).expand_from(contiguous(context, source));
}

Tensor masked_scatter(const Tensor& self, const Tensor& mask, const Tensor& source) {
  OpContext context("masked_scatter", self, Takes::ScalesToo);
  Tensor out = contiguous_copy(context, self, masked_sizes(context, self, mask));
  scatter_masked(context, out, mask, source);
  return out;
}

void masked_scatter_(const Tensor& self, const Tensor& mask, const Tensor& source) {
  OpContext context("masked_scatter_", self, Takes::ScalesToo);
  check_mask_fits(context, self, mask);
  check_writable(context, self, IfExpanded::Refuse);
  scatter_masked(context, self, apart_from(context, self, mask, Overlap::Copy),
                 apart_from(context, self, source, Overlap::Copy));
}

// masked_select, padded with zeros to `sizes`. Its size does not depend on data, so the gradient of
// masked_scatter compiles as a static graph and never waits for a GPU.
Tensor masked_select_padded(const Tensor& self, const Tensor& mask, SymIntArrayRef sizes) {
  OpContext context("masked_scatter backward", self);
  Tensor out = context.allocate(sizes, self.scalar_type());
  if (!context.must_fill(out)) return out;
  fill_with(context, out, 0);
  ScannedMask(context, self.sizes(), self, mask).compact_into(out);
  return out;
}

Tensor nonzero(const Tensor& self) {
  OpContext context("nonzero", self);
  const Tensor mask = has_flag_bytes(self) ? self : cast_copy(context, self, at::kBool);
  return nonzero_coordinates(context, mask);
}

// For python/bten/_fakes.py, which makes up the count.
Tensor nonzero_result(const Tensor& self, SymInt count) {
  return allocate_coordinates(OpContext("nonzero", self), count, self.dim());
}

c10::IValue where_not_masked(const AutogradContext& saved, const Tensor& grad) {
  return call("masked_fill.Scalar", grad, saved["mask"], 0);
}

const Gradient kWhereNotMasked{"self", {"mask"}, where_not_masked};

// Scatters a gradient back to where `self` and `mask` broadcast.
c10::IValue to_selected(const AutogradContext& saved, const Tensor& grad) {
  return call("masked_scatter", zeros_to_scatter_into(grad, saved.sizes("self")), saved["mask"],
              grad);
}

const Gradient kToSelected{"self", {"mask"}, to_selected};

c10::IValue masked_fill_value_gradient(const AutogradContext& saved, const Tensor& grad) {
  return call("masked_fill.Scalar", grad, saved.tensor("mask").logical_not(), 0);
}

const Derivative kMaskedFill{{kWhereNotMasked, {"value", {"mask"}, masked_fill_value_gradient}},
                             kLinear};

const Derivative kMaskedSelect{{kToSelected}, kLinear};

c10::IValue masked_scatter_source_gradient(const AutogradContext& saved, const Tensor& grad) {
  return call("_masked_select_padded", grad, saved["mask"], saved.sizes("source"));
}

const Derivative kMaskedScatter{
    {kWhereNotMasked, {"source", {"mask"}, masked_scatter_source_gradient}}, kLinear};

template <class Value>
Declaration masked_fill_with(const std::string& value) {
  return {.form = kernel<masked_fill<Value>>(
              "masked_fill." + value + "(Tensor self, Tensor mask, " + value + " value) -> Tensor"),
          .variants = in_place<masked_fill_<Value>>(),
          .autograd = kMaskedFill,
          .autocast = kNoAutocast,
          .batching = "masked_fill",
          .overrides = {"masked_fill", {{{"masked_fill_." + value}}}}};
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(bten, library) {
  declare(library, masked_fill_with<at::Scalar>("Scalar"));
  declare(library, masked_fill_with<Tensor>("Tensor"));
  declare(library,
          {.form = kernel_sized_by_data<masked_select>(
               "masked_select(Tensor self, Tensor mask) -> Tensor"),
           .variants = kNoVariants,
           .autograd = kMaskedSelect,
           .autocast = kNoAutocast,
           .batching = "sized_by_last_argument",
           .overrides = {"masked_select",
                         {{{"masked_select"}}, {{"masked_select.out"}, is_apart_from_out}}}});

  declare(library, {.form = kernel<masked_scatter>(
                        "masked_scatter(Tensor self, Tensor mask, Tensor source) -> Tensor"),
                    .variants = in_place<masked_scatter_>(),
                    .autograd = kMaskedScatter,
                    .autocast = kNoAutocast,
                    .batching = BatchingRule::loop("each example starts its source anew"),
                    .overrides = {"masked_scatter", {{{"masked_scatter_"}}}}});

  declare(library,
          {.form = kernel_sized_by_data<nonzero>("nonzero(Tensor self) -> Tensor"),
           .variants = kNoVariants,
           .autograd = kNotDifferentiable,
           .autocast = kNoAutocast,
           .batching = "sized_by_last_argument",
           .overrides = {"nonzero", {{{"nonzero"}}, {{"nonzero.out"}, is_apart_from_out}}}});

  declare(library,
          {.form = kernel<nonzero_result>("_nonzero_result(Tensor self, SymInt count) -> Tensor"),
           .variants = kNoVariants,
           .autograd = kNotDifferentiable,
           .autocast = kNoAutocast,
           .batching = BatchingRule::loop("only fake tensors reach it"),
           .overrides = AtenOverrides::none("aten has no such operator")});

  declare(library, {.form = kernel<masked_select_result>(
                        "_masked_select_result(Tensor self, Tensor mask, SymInt count) -> Tensor"),
                    .variants = kNoVariants,
                    .autograd = kNotDifferentiable,
                    .autocast = kNoAutocast,
                    .batching = BatchingRule::loop("only fake tensors reach it"),
                    .overrides = AtenOverrides::none("aten has no such operator")});

  declare(library,
          {.form = kernel<masked_select_padded>(
               "_masked_select_padded(Tensor self, Tensor mask, SymInt[] sizes) -> Tensor"),
           .variants = kNoVariants,
           .autograd = kMaskedSelect,
           .autocast = kNoAutocast,
           .batching = BatchingRule::loop("each example is packed on its own"),
           .overrides = AtenOverrides::none("aten has no such operator")});
}

}  // namespace bten::ops
