// cat.
#include <ATen/LegacyVmapTransforms.h>

#include "dispatch/declaration.h"
#include "dispatch/out_argument.h"
#include "ops/common/loops.h"
#include "ops/common/shapes.h"
#include "ops/pointwise/pointwise_op.h"

namespace bten::ops {

namespace {

// aten lets a tensor of shape [0] stand beside those of any shape.
bool is_placeholder(SymIntArrayRef sizes) {
  return sizes.size() == 1 && surely_equal(sizes[0], 0);
}

c10::MemoryFormat common_format(at::TensorList tensors) {
  const c10::MemoryFormat format =
      tensors[0].dim() < 4 ? c10::MemoryFormat::Contiguous : tensors[0].suggest_memory_format();
  const auto agrees = [format](const Tensor& t) { return t.suggest_memory_format() == format; };
  return format == c10::MemoryFormat::Contiguous || std::ranges::all_of(tensors, agrees)
             ? format
             : c10::MemoryFormat::Contiguous;
}

// Describes `piece` as rows of the dense `out`, if its layout allows.
bool as_rows(const Tensor& out, const Tensor& piece, int64_t dim, ConcatPlan::Piece& rows) {
  if (piece.scalar_type() != out.scalar_type()) return false;
  const ByteStrides to(out, out.dim()), from(piece, out.dim());
  const int64_t step = out.strides()[dim] * out.element_size();
  Loop<2> outer;
  for (int64_t d = out.dim() - 1; d >= 0; --d) {
    if (d != dim && to[d] >= step) {
      outer.add_outer(piece.sizes()[d], {to[d], from[d]});
    } else if (piece.sizes()[d] != 1 && to[d] != from[d]) {
      return false;
    }
  }
  outer.order_by_stride();
  rows = {bytes_to_read(piece), piece.sizes()[dim] * step, outer.stride[0][1]};
  return outer.rank <= 1;
}

void join(OpContext& context, const Tensor& out, at::TensorList tensors, int64_t dim) {
  c10::SmallVector<ConcatPlan::Piece, 8> pieces;
  const bool in_rows = std::ranges::all_of(tensors, [&](const Tensor& piece) {
    return piece.numel() == 0 || as_rows(out, piece, dim, pieces.emplace_back());
  });
  if (in_rows) {
    const int64_t row_elements = out.sizes()[dim] * out.strides()[dim];
    return context.run(&Backend::concat, ConcatPlan{bytes_to_write(out),
                                                    width_of(out),
                                                    out.numel() / row_elements,
                                                    row_elements * width_of(out),
                                                    {pieces.data(), pieces.size()}});
  }
  // Many small pieces cannot afford a view of `out` each.
  char* const to = bytes_to_write(out);
  const int64_t step = out.stride(dim) * width_of(out);
  int64_t start = 0;
  for (const Tensor& piece : tensors) {
    if (piece.numel() == 0) continue;
    if (piece.scalar_type() == out.scalar_type()) {
      CopyPlan plan{.to = to + start * step, .from = bytes_to_read(piece), .width = width_of(out)};
      add_elements(plan.loop, piece.sizes(), out, piece);
      plan.loop.order_by_stride();
      context.run(&Backend::copy, plan);
    } else {
      cast_into(context, out.narrow(dim, start, piece.size(dim)), piece);
    }
    start += piece.sizes()[dim];
  }
}

Tensor cat(at::TensorList tensors, int64_t dim) {
  TORCH_CHECK_VALUE(!tensors.empty(), "bten::cat: expected a non-empty list of Tensors");
  OpContext context("cat", tensors[0], Takes::ScalesToo);
  ScalarType type = tensors[0].scalar_type();
  Sizes sizes;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Tensor& tensor = tensors[i];
    const SymIntArrayRef own = tensor.sym_sizes();
    BTEN_CHECK(context, !own.empty(), "zero-dimensional tensor (at position ", i,
               ") cannot be concatenated");
    context.check_device(tensor, "an input");
    context.check_supported(tensor);
    type = promoted(context, type, tensor.scalar_type());
    if (is_placeholder(own)) continue;
    if (sizes.empty()) {
      dim = context.wrap_dim(dim, tensor.dim());
      sizes.assign(own.begin(), own.end());
      continue;
    }
    BTEN_CHECK(context, own.size() == sizes.size(),
               "Tensors must have same number of dimensions: got ", sizes.size(), " and ",
               own.size());
    for (int64_t d = 0; d < tensor.dim(); ++d) {
      BTEN_CHECK(context, d == dim || expect_equal(own[d], sizes[d]),
                 "Sizes of tensors must match except in dimension ", dim, ". Expected size ",
                 sizes[d], " but got size ", own[d], " for tensor number ", i, " in the list.");
    }
    sizes[dim] = checked_sum(sizes[dim], own[dim]);
  }
  if (sizes.empty()) return context.allocate({0}, type);
  Tensor out =
      allocate_result(context, sizes, format_strides(context, sizes, common_format(tensors)), type);
  if (context.must_fill(out)) join(context, out, tensors, dim);
  return out;
}

c10::IValue cat_gradient(const AutogradContext& saved, const Tensor& grad) {
  const int64_t given = saved["dim"].toInt(), dim = given < 0 ? given + grad.dim() : given;
  std::vector<Tensor> pieces;
  SymInt start = 0;
  for (const AutogradContext::Shape& input : saved.shapes_of("tensors")) {
    if (is_placeholder(input.sizes)) {
      pieces.push_back(grad.new_zeros({0}));
    } else {
      pieces.push_back(grad.narrow_symint(dim, start, input.sizes[dim]));
      start += input.sizes[dim];
    }
  }
  return pieces;
}

const Derivative kCat{{{"tensors", {}, cat_gradient}}, kLinear};

// torch.autograd's own batching, behind vectorize=True, loops over any operator but one of lists.
Tensor cat_of_batches(at::TensorList tensors, int64_t dim) {
  std::vector<Tensor> pieces;
  for (const Tensor& each : tensors) {
    if (!is_placeholder(each.sym_sizes())) pieces.push_back(each);
  }
  const auto views =
      at::MultiBatchVmapTransform::logicalToPhysical(pieces.empty() ? tensors : pieces);
  pieces.clear();
  for (const at::VmapPhysicalView& view : views) pieces.push_back(view.tensor());
  return views[0].getPhysicalToLogicalMap().apply(
      call("cat", pieces, views[0].getPhysicalDim(dim)));
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(bten, library) {
  declare(library, {.form = kernel<cat>("cat(Tensor[] tensors, int dim=0) -> Tensor"),
                    .variants = kNoVariants,
                    .autograd = kCat,
                    .autocast = on_cpu(Autocast::Widest),
                    .batching = "cat",
                    .overrides = {"cat", {{{"cat"}}, {{"cat.out"}, is_apart_from_out}}}});
  // An empty list has no device to dispatch on, and still has to reach its error.
  library.impl("cat", c10::DispatchKey::CompositeExplicitAutograd, TORCH_FN(cat));
  library.impl("cat", c10::DispatchKey::Batched, TORCH_FN(cat_of_batches));
}

}  // namespace bten::ops
