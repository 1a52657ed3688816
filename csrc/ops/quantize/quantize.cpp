// quantize and dequantize.
#include <ATen/ops/arange.h>

#include "core/quantization.h"
#include "dispatch/declaration.h"
#include "ops/common/fill_value.h"
#include "ops/common/shapes.h"
#include "ops/pointwise/pointwise_op.h"

namespace bten::ops {

namespace {

constexpr int64_t kWholeDimension = -1;

// Those of the scales.
Sizes block_counts(const OpContext& context, const Tensor& self, at::IntArrayRef block) {
  BTEN_CHECK(context, !self.is_complex(), "expected a real tensor, but got ", self.scalar_type());
  BTEN_CHECK(context, std::ssize(block) == self.dim(),
             "block needs a size for each dimension of shape ", self.sym_sizes(), ", but is ",
             block);
  Sizes counts;
  for (int64_t d = 0; d < self.dim(); ++d) {
    BTEN_CHECK(context, block[d] > 0 || block[d] == kWholeDimension,
               "a size in block has to be positive, or -1 for a whole dimension, but block is ",
               block);
    const SymInt size = self.sym_size(d), step = std::min(block[d], INT64_MAX / 4);
    counts.push_back(block[d] == kWholeDimension ? 1 : (size + step - 1) / step);
  }
  return counts;
}

bool is_wide(Dtype dtype) {
  return with_wide_type(dtype, [](auto) {});
}

bool is_quantized(Dtype dtype) {
  return with_quantized_type(dtype, [](auto) {});
}

// All three are contiguous.
BlockScalePlan block_plan(const OpContext& context, const Tensor& out, const Tensor& in,
                          const Tensor& scales, at::IntArrayRef block) {
  BlockScalePlan plan{bytes_to_write(out), context.dtype(out), bytes_to_read(in), context.dtype(in),
                      reinterpret_cast<float*>(bytes_to_read(scales))};
  plan.blocks.add_outer(1, 1);
  for (int64_t d = in.dim() - 1; d >= 0; --d) {
    const int64_t size = in.size(d);
    plan.blocks.add_outer(size, block[d] == kWholeDimension ? size : std::min(block[d], size));
  }
  return plan;
}

std::tuple<Tensor, Tensor> quantize(const Tensor& self, ScalarType dtype, at::IntArrayRef block) {
  OpContext context("quantize", self);
  BTEN_CHECK(context, dtype != at::kFloat8_e8m0fnu && is_quantized(context.dtype(dtype)),
             "dtype has to be int8 or a float8 with a sign, but is ", dtype);
  const Tensor scales = context.allocate(block_counts(context, self, block), at::kFloat);
  const Tensor out = context.allocate(self.sym_sizes(), dtype);
  if (context.must_fill(out)) {
    const Tensor in = contiguous_as(context, self,
                                    is_wide(context.dtype(self)) ? self.scalar_type() : at::kFloat);
    context.run(&Backend::quantize, block_plan(context, out, in, scales, block));
  } else {
    fill_with(context, scales, 1);
  }
  return {out, scales};
}

Tensor dequantize(const Tensor& self, const Tensor& scale, at::IntArrayRef block,
                  ScalarType dtype) {
  OpContext context("dequantize", self);
  const Sizes counts = block_counts(context, self, block);
  context.check_device(scale, "scale");
  BTEN_CHECK(context, scale.is_floating_point() && scale.scalar_type() != at::kDouble,
             "scale has to be float32 or a narrower float, but is ", scale.scalar_type());
  // A lone scale, or a scale for each row, is often kept without its dimensions of size 1.
  const auto squeezed = [](SymIntArrayRef sizes) {
    Sizes rest;
    std::ranges::remove_copy_if(sizes, std::back_inserter(rest),
                                [](const SymInt& size) { return surely_equal(size, 1); });
    return rest;
  };
  BTEN_CHECK(context,
             scale.dim() == self.dim()
                 ? expect_equal(scale.sym_sizes(), counts)
                 : expect_equal(squeezed(scale.sym_sizes()), squeezed(counts)),
             "blocks of ", block, " in shape ", self.sym_sizes(), " need a scale of shape ",
             SymIntArrayRef(counts), ", but it has shape ", scale.sym_sizes());
  const Tensor out =
      context.allocate(self.sym_sizes(), is_wide(context.dtype(dtype)) ? dtype : at::kFloat);
  if (context.must_fill(out)) {
    const Tensor in = contiguous_as(
        context, self, is_quantized(context.dtype(self)) ? self.scalar_type() : at::kFloat);
    const Tensor scales = contiguous_as(context, scale, at::kFloat);
    context.run(&Backend::dequantize, block_plan(context, out, in, scales, block));
  }
  return contiguous_as(context, out, dtype);
}

Tensor scaled_by_blocks(const AutogradContext& saved, const c10::IValue& values,
                        const c10::IValue& scale) {
  return call("dequantize", values, scale, saved["block"], at::kFloat);
}

c10::IValue dequantized_gradient(const AutogradContext& saved, const Tensor& grad) {
  return scaled_by_blocks(saved, cast_to(grad, at::kFloat), saved["scale"]);
}

c10::IValue block_scale_gradient(const AutogradContext& saved, const Tensor& grad) {
  const Tensor& self = saved.tensor("self");
  const std::vector<int64_t> block = saved["block"].toIntVector();
  const Sizes counts = block_counts(OpContext("backward", c10::kMeta), self, block);
  Tensor sums = times(cast_to(grad, at::kFloat), cast_to(self, at::kFloat));
  for (int64_t d = self.dim() - 1; d >= 0; --d) {
    if (block[d] == kWholeDimension) {
      sums = call("sum.dim_IntList", sums, std::vector{d}, true);
    } else if (block[d] > 1) {
      const Tensor places =
          at::arange(at::Scalar(self.sym_size(d)), self.options().dtype(at::kLong));
      Sizes sizes(sums.sym_sizes());
      sizes[d] = counts[d];
      sums = call("index_add", zeros_to_scatter_into(sums, sizes), d,
                  call("div.Scalar_mode", places, block[d], "floor"), sums);
    }
  }
  return sums.reshape_symint(saved.sizes("scale"));
}

Tensor dequantized_tangent(const AutogradContext& saved) {
  const Tensor of_self = saved.tangent("self"), of_scale = saved.tangent("scale");
  return sum_of(of_self.defined() ? scaled_by_blocks(saved, of_self, saved["scale"]) : of_self,
                of_scale.defined() ? scaled_by_blocks(saved, saved["self"], of_scale) : of_scale);
}

const Derivative kDequantize{
    {{"self", {"scale"}, dequantized_gradient}, {"scale", {"self"}, block_scale_gradient}},
    dequantized_tangent};

}  // namespace

TORCH_LIBRARY_FRAGMENT(bten, library) {
  const AtenOverrides has_no_twin =
      AtenOverrides::none("aten's operators of this name do another job");
  declare(library, {.form = kernel<quantize>(
                        "quantize(Tensor self, ScalarType dtype, int[] block) -> (Tensor, Tensor)"),
                    .variants = kNoVariants,
                    .autograd = kNotDifferentiable,
                    .autocast = kNoAutocast,
                    .batching = "quantize",
                    .overrides = has_no_twin});
  declare(library,
          {.form = kernel<dequantize>(
               "dequantize(Tensor self, Tensor scale, int[] block, ScalarType dtype) -> Tensor"),
           .variants = kNoVariants,
           .autograd = kDequantize,
           .autocast = kNoAutocast,
           .batching = "dequantize",
           .overrides = has_no_twin});
}

}  // namespace bten::ops
