// index and index_put.
#include "dispatch/out_argument.h"
#include "dispatch/registry.h"
#include "ops/common/copies.h"
#include "ops/common/overlap.h"
#include "ops/common/shapes.h"
#include "ops/indexing/index_list.h"
#include "ops/indexing/masking.h"

namespace bten::ops {

namespace {

Tensor gather_selection(Launch& launch, const Tensor& self, const Selection& selection) {
  Tensor out = allocate_result(launch, selection.sizes(), selection.result_strides(self),
                               self.scalar_type());
  selection.gather(launch, self, out);
  return out;
}

Tensor index(const Tensor& self, const Indices& indices) {
  Launch launch("index", self);
  const IndexList list(launch, self, indices);
  // A packed result is contiguous, which aten's is if it has one dimension or the table is.
  if (!list.is_lone_mask() || self.numel() == 0 ||
      (!has_contiguous_strides(self) && list.lone_mask_sizes(0).size() > 1)) {
    return gather_selection(launch, self, list.select());
  }
  const Tensor mask = list.lone_mask();
  ScannedMask scanned(launch, self.sizes(), self, mask);
  Tensor out =
      launch.allocate(list.lone_mask_sizes(scanned.selected_elements()), self.scalar_type());
  if (launch.must_fill(out)) scanned.compact_into(out);
  return out;
}

// For python/bten/_fakes.py, which makes up the counts.
Tensor index_result(const Tensor& self, const Indices& indices, SymIntArrayRef mask_counts) {
  Launch launch("index", self);
  TORCH_INTERNAL_ASSERT(launch.is_meta());
  return gather_selection(launch, self,
                          IndexList(launch, self, indices).select_counted(mask_counts));
}

void check_values_fit(const Launch& launch, const Tensor& values, SymIntArrayRef sizes) {
  BTEN_CHECK(launch, broadcasts_to(values.sym_sizes(), sizes),
             "shape mismatch: value tensor of shape ", values.sym_sizes(),
             " cannot be broadcast to indexing result of shape ", sizes);
}

// aten makes this a masked_fill_, which takes a value of any dtype and rank.
bool is_fill(const IndexList& list, const Tensor& values, bool accumulate) {
  return !accumulate && list.is_lone_mask() && surely_equal(values.sym_numel(), 1);
}

void put_into(Launch& launch, const Tensor& out, const IndexList& list, const Tensor& values,
              bool accumulate) {
  if (is_fill(list, values, accumulate)) {
    return fill_masked(launch, out, out, list.lone_mask(),
                       FillValue(launch, values, out.scalar_type()));
  }
  launch.check_same_dtype(out, values, "values");
  if (launch.is_meta() && list.has_mask()) return;  // the selection's sizes depend on data
  if (!accumulate && list.is_lone_mask() && launch.must_fill(out) &&
      !launch.output_overlaps_itself && list.is_packed(values)) {
    launch.check_device(values, "values");
    const Tensor mask = list.lone_mask();
    ScannedMask scanned(launch, out.sizes(), out, mask);
    check_values_fit(launch, values, list.lone_mask_sizes(scanned.selected_elements()));
    return scanned.expand_from(values);
  }
  const Selection selection = list.select();
  check_values_fit(launch, values, selection.sizes());
  selection.scatter(launch, out, values, accumulate);
}

Tensor index_put(const Tensor& self, const Indices& indices, const Tensor& values,
                 bool accumulate) {
  Launch launch("index_put", self);
  const IndexList list(launch, self, indices);
  Tensor out = clone(launch, self);
  put_into(launch, out, list, values, accumulate);
  return out;
}

void index_put_(const Tensor& self, const Indices& indices, const Tensor& values, bool accumulate) {
  Launch launch("index_put_", self);
  IndexList list(launch, self, indices);
  check_writable(launch, self, IfExpanded::Warn);
  list.move_apart_from(self);
  const Overlap rule = is_fill(list, values, accumulate) ? Overlap::Copy : Overlap::Refuse;
  put_into(launch, self, list, apart_from(launch, self, values, rule), accumulate);
}

// index, summed to `sizes`. Those do not depend on data even if there are masks, so the gradient of
// index_put's values compiles as a static graph.
Tensor index_summed(const Tensor& self, const Indices& indices, SymIntArrayRef sizes) {
  if (self.is_meta()) return Launch("index_put backward", self).allocate(sizes, self.scalar_type());
  return sum_to_sizes(index(self, indices), sizes).contiguous();
}

// The same, with zeros for each entry that a later duplicate overwrites in a store.
Tensor index_stored(const Tensor& self, const Indices& indices, SymIntArrayRef sizes) {
  Launch launch("index_put backward", self);
  if (launch.is_meta()) return launch.allocate(sizes, self.scalar_type());
  const Selection selection = IndexList(launch, self, indices).select();
  const Tensor picked = gather_selection(launch, self, selection);
  if (picked.numel() != 0) {
    fill_masked(launch, picked, picked, selection.overwritten_entries(launch, self),
                FillValue(launch, at::Scalar(0), self.scalar_type()));
  }
  return sum_to_sizes(picked, sizes).contiguous();
}

// Adding is needed only if two entries can meet.
bool may_repeat(const c10::IValue& indices) {
  return std::ranges::any_of(indices.toListRef(), [](const c10::IValue& index) {
    return index.isTensor() && index.toTensor().defined() && !is_mask(index.toTensor());
  });
}

c10::IValue index_gradient(const Recorded& saved, const Tensor& grad) {
  return call("index_put", zeros_to_scatter_into(grad, saved.sizes("self")), saved["indices"], grad,
              may_repeat(saved["indices"]));
}

const Derivative kIndex{{{"self", {"indices"}, index_gradient}}};

c10::IValue index_stored_gradient(const Recorded& saved, const Tensor& grad) {
  return call("index_put", zeros_to_scatter_into(grad, saved.sizes("self")), saved["indices"],
              grad);
}

const Derivative kIndexStored{{{"self", {"indices"}, index_stored_gradient}}};

c10::IValue index_put_self_gradient(const Recorded& saved, const Tensor& grad) {
  if (saved["accumulate"].toBool()) return grad;
  return call("index_put", grad, saved["indices"], grad.new_zeros({}));
}

c10::IValue index_put_values_gradient(const Recorded& saved, const Tensor& grad) {
  const bool may_overwrite = !saved["accumulate"].toBool() && may_repeat(saved["indices"]);
  return call(may_overwrite ? "_index_stored" : "_index_summed", grad, saved["indices"],
              saved.sizes("values"));
}

const Derivative kIndexPut{{
    {"self", {"indices"}, index_put_self_gradient},
    {"values", {"indices"}, index_put_values_gradient},
}};

}  // namespace

TORCH_LIBRARY_FRAGMENT(bten, library) {
  define<index>(library, "index.Tensor(Tensor self, Tensor?[] indices) -> Tensor",
                {.derivative = &kIndex, .size_depends_on_data = true});
  define<index_put>(library,
                    "index_put(Tensor self, Tensor?[] indices, Tensor values, bool "
                    "accumulate=False) -> Tensor",
                    {.derivative = &kIndexPut, .cuda_autocast = Autocast::Widest});
  define<index_put_>(library,
                     "index_put_(Tensor(a!) self, Tensor?[] indices, Tensor values, "
                     "bool accumulate=False) -> Tensor(a!)",
                     {&kIndexPut});

  define<index_result>(
      library, "_index_result(Tensor self, Tensor?[] indices, SymInt[] mask_counts) -> Tensor");
  define<index_summed>(library,
                       "_index_summed(Tensor self, Tensor?[] indices, SymInt[] sizes) -> Tensor",
                       {&kIndex});
  define<index_stored>(library,
                       "_index_stored(Tensor self, Tensor?[] indices, SymInt[] sizes) -> Tensor",
                       {&kIndexStored});
}

}  // namespace bten::ops
