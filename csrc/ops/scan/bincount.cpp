// bincount, which makes counts of an index.
#include "dispatch/declaration.h"
#include "ops/indexing/override_conditions.h"
#include "ops/indexing/selection.h"
#include "ops/pointwise/pointwise_op.h"
#include "ops/segment/row_operands.h"

namespace bten::ops {

namespace {

// The largest value, or a negative one if there is any. Waits for the device.
int64_t largest_unless_negative(OpContext& context, const Tensor& index) {
  const Dtype bits = width_of(index) == 4 ? Dtype::UInt32 : Dtype::UInt64;
  const Tensor largest = context.allocate({}, index.scalar_type());
  ReducePlan plan{.out = bytes_to_write(largest),
                  .a = bytes_to_read(index),
                  .in_dtype = bits,
                  .dtype = bits,
                  .out_dtype = bits,
                  .combine = Combine::Max};
  plan.reduced.add_outer(index.numel(), {width_of(index), 0});
  context.run(&Backend::reduce, plan);
  return largest.item<int64_t>();
}

Tensor filled_with(OpContext& context, int64_t size, ScalarType type, int value) {
  Tensor tensor = context.allocate({size}, type);
  fill_with(context, tensor, value);
  return tensor;
}

Tensor bincount(const Tensor& self, const std::optional<Tensor>& given, SymInt minlength) {
  OpContext context("bincount", self);
  const Tensor weights = given.value_or(Tensor());
  BTEN_CHECK_SUPPORTED(context, at::isIntegralType(self.scalar_type(), true),
                       "expected integers, but got ", self.scalar_type());
  BTEN_CHECK(context, minlength >= 0, "minlength should be >= 0, but is ", minlength);
  BTEN_CHECK(context, self.dim() == 1,
             "bincount only supports 1-d non-negative integral inputs, but got shape ",
             self.sizes());
  // As in aten, whatever the weights.
  if (self.numel() == 0) return filled_with(context, minlength.expect_int(), at::kLong, 0);
  if (weights.defined()) {
    context.check_supported(weights);
    context.check_device(weights, "weights");
    BTEN_CHECK(context, weights.sizes() == self.sizes(),
               "weights should be 1-d and have the same length as input, but have shape ",
               weights.sizes());
  }
  const Tensor index = as_index(context, self);
  const int64_t largest = largest_unless_negative(context, index);
  BTEN_CHECK(context, largest >= 0,
             "bincount only supports 1-d non-negative integral inputs, but got ", largest);
  BTEN_CHECK(context, largest < INT64_MAX, "there cannot be a bin for ", largest);
  const ScalarType type = !weights.defined()                    ? at::kLong
                          : weights.scalar_type() == at::kFloat ? at::kFloat
                                                                : at::kDouble;
  Tensor out = filled_with(context, std::max(largest + 1, minlength.expect_int()), type, 0);
  const Tensor terms = weights.defined() ? contiguous_as(context, weights, type)
                                         : filled_with(context, 1, type, 1).expand(self.sizes());
  Selection::along(context, out, 0, index).scatter(context, out, terms, true);
  return out;
}

// aten counts bytes where they lie, and bten would first widen them.
bool is_worth_counting(Arguments arguments) {
  return is_on_cpu(arguments) &&
         (arguments[0].toTensor().element_size() > 1 || !arguments[1].isNone());
}

c10::IValue bin_weights_gradient(const AutogradContext& saved, const Tensor& grad) {
  return call("take", grad, cast_to(saved.tensor("self"), at::kLong));
}

const Derivative kBincount{{{"weights", {"self"}, bin_weights_gradient}}, kLinear};

}  // namespace

TORCH_LIBRARY_FRAGMENT(bten, library) {
  declare(library,
          {.form = kernel_sized_by_data<bincount>(
               "bincount(Tensor self, Tensor? weights=None, SymInt minlength=0) -> Tensor"),
           .variants = kNoVariants,
           .autograd = kBincount,
           .autocast = kNoAutocast,
           .batching = "sized_by_first_argument",
           .overrides = {"bincount", {{{"bincount"}, is_worth_counting}}}});
}

}  // namespace bten::ops
