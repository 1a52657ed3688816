// repeat_interleave, which makes an index of counts.
#include "dispatch/declaration.h"
#include "ops/common/fill_value.h"
#include "ops/common/shapes.h"
#include "ops/pointwise/pointwise_op.h"
#include "ops/segment/row_operands.h"

namespace bten::ops {
namespace {

Tensor index_of_repeats(const Tensor& repeats, std::optional<SymInt> output_size) {
  OpContext context("repeat_interleave", repeats);
  BTEN_CHECK(context, repeats.dim() == 1,
             "repeat_interleave only accept 1D vector as repeat, but got shape ", repeats.sizes());
  BTEN_CHECK_SUPPORTED(context, at::isIntegralType(repeats.scalar_type(), false),
                       "repeats has to be a tensor of integers, but is ", repeats.scalar_type());
  const int64_t count = repeats.numel();
  if (count == 0) return context.allocate({0}, repeats.scalar_type());

  const Tensor counts = as_index(context, repeats);
  try {
    check_values(context, counts, "repeats", {.bound = INT64_MAX / count});
  } catch (const c10::IndexError& error) {
    BTEN_CHECK(context, false, "repeats can not be negative, or add up past int64. ", error.msg());
  }
  const Tensor offsets = context.allocate({count + 1}, at::kLong);
  fill(context, offsets.narrow(0, 0, 1), FillValue(Element{}));
  context.run(&Backend::cumulate,
              CumulatePlan{bytes_to_write(offsets) + sizeof(int64_t), Dtype::Int64,
                           bytes_to_read(counts), context.dtype(counts), 1, count, 1});
  const Tensor last = offsets.narrow(0, count, 1);
  const int64_t total =
      output_size && !repeats.is_cpu() ? output_size->expect_int() : last.item<int64_t>();
  BTEN_CHECK(context, total >= 0 && output_size.value_or(total) == total,
             "allocated size does not match required size: output_size is ", *output_size,
             ", but the repeats add up to ", total);
  // A GPU is not waited for, and so has to check that by itself.
  if (output_size)
    check_values(context, last, "output_size", {.lowest = total, .bound = total + 1});

  const Tensor index = context.allocate({total}, counts.scalar_type());
  if (context.must_fill(index)) {
    context.run(&Backend::segment_ids,
                SegmentIdsPlan{
                    {bytes_to_write(index), width_of(index)}, total, index_array(offsets), count});
  }
  return contiguous_as(context, index, repeats.scalar_type());
}

// With no `dim`, the tensor is flattened.
std::pair<Tensor, int64_t> slices_to_repeat(const OpContext& context, const Tensor& self,
                                            std::optional<int64_t> dim) {
  if (!dim) return {call("flatten.using_ints", self), 0};
  BTEN_CHECK_INDEX(context, self.dim() > 0, "Dimension specified as ", *dim,
                   " but tensor has no dimensions");
  return {self, context.wrap_dim(*dim, self.dim())};
}

Tensor repeat_each(const Tensor& self, const Tensor& repeats, std::optional<int64_t> given,
                   // NOLINTNEXTLINE(performance-unnecessary-value-param): as the dispatcher has it
                   std::optional<SymInt> output_size) {
  // As in aten, a conjugate or negative view gives one.
  if (self.is_conj()) return repeat_each(self.conj(), repeats, given, output_size).conj();
  if (self.is_neg()) return repeat_each(self._neg_view(), repeats, given, output_size)._neg_view();
  const OpContext context("repeat_interleave", c10::kMeta);
  const auto [slices, dim] = slices_to_repeat(context, self, given);
  const SymInt count = slices.sym_size(dim);
  BTEN_CHECK(context, repeats.dim() <= 1, "repeats must be 0-dim or 1-dim tensor");
  BTEN_CHECK(context,
             surely_equal(repeats.sym_numel(), 1) || expect_equal(repeats.sym_numel(), count),
             "repeats must have the same size as input along dim, but got repeats.size(0) = ",
             repeats.sym_numel(), " and input.size(", dim, ") = ", count);
  // The index has the dtype of the repeats, which therefore has to hold it.
  const ScalarType type = repeats.scalar_type();
  const bool is_index = type == at::kInt || !at::isIntegralType(type, false);
  const Tensor each = (is_index ? repeats : cast_to(repeats, at::kLong)).expand_symint({count});
  return call("index_select", slices, dim, call("repeat_interleave.Tensor", each, output_size));
}

Tensor repeat_all(const Tensor& self, SymInt repeats, std::optional<int64_t> given,
                  std::optional<SymInt> output_size) {
  const OpContext context("repeat_interleave", c10::kMeta);
  const auto [slices, dim] = slices_to_repeat(context, self, given);
  BTEN_CHECK(context, repeats.sym_ge(0).expect_true(__FILE__, __LINE__),
             "Repeats must be non-negative, but is ", repeats);
  Sizes apart(slices.sym_sizes()), together(slices.sym_sizes());
  apart.insert(apart.begin() + dim + 1, repeats);
  together[dim] = checked_product(together[dim], repeats);
  BTEN_CHECK(context, !output_size || expect_equal(*output_size, together[dim]),
             "Invalid output_size, expected ", together[dim], " but got ", *output_size);
  return call("_contiguous_copy", slices.unsqueeze(dim + 1).expand_symint(apart))
      .view_symint(together);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(bten, library) {
  const std::string rest = ", int? dim=None, *, SymInt? output_size=None) -> Tensor";
  declare(library,
          {{.form = kernel_sized_by_data<index_of_repeats>(
                "repeat_interleave.Tensor(Tensor repeats, *, SymInt? output_size=None) -> Tensor"),
            .variants = kNoVariants,
            .autograd = kNotDifferentiable,
            .autocast = kNoAutocast,
            .batching = "sized_by_first_argument",
            .overrides = {"repeat_interleave", {{{"repeat_interleave.Tensor"}}}}},
           only_calls_others(composite<repeat_each>(
               "repeat_interleave.self_Tensor(Tensor self, Tensor repeats" + rest)),
           only_calls_others(composite<repeat_all>(
               "repeat_interleave.self_int(Tensor self, SymInt repeats" + rest))});
}

}  // namespace bten::ops
