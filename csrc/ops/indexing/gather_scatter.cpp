// gather and scatter_add: an index for every element.
#include <ATen/ops/_gather_sparse_backward.h>
#include <ATen/ops/constant_pad_nd.h>

#include "dispatch/declaration.h"
#include "dispatch/out_argument.h"
#include "ops/common/copies.h"
#include "ops/common/loops.h"
#include "ops/common/overlap.h"
#include "ops/common/shapes.h"
#include "ops/indexing/index_planner.h"
#include "ops/indexing/override_conditions.h"

namespace bten::ops {

namespace {

constexpr int64_t kNoDimension = -1;

// A 0-d tensor counts as one of size [1].
SymIntArrayRef sizes_of(const Tensor& tensor) {
  static const SymInt one = 1;
  return tensor.dim() == 0 ? SymIntArrayRef(one) : tensor.sym_sizes();
}

void check_index_fits(const OpContext& context, const Tensor& index, const Tensor& tensor,
                      const char* name, int64_t except) {
  const SymIntArrayRef sizes = sizes_of(index), limits = sizes_of(tensor);
  BTEN_CHECK(context, sizes.size() == limits.size(),
             "Index tensor must have the same number of dimensions as ", name, ", but has ",
             index.dim(), " and not ", tensor.dim());
  for (int64_t d = 0; d < std::ssize(sizes); ++d) {
    BTEN_CHECK(context, d == except || sizes[d].sym_le(limits[d]).expect_true(__FILE__, __LINE__),
               "Size does not match at dimension ", d, ": expected index ", index.sym_sizes(),
               " to be no larger than ", name, " ", tensor.sym_sizes());
  }
}

// False if the index is empty, which aten takes with any shape and dtype.
bool check_index(OpContext& context, const Tensor& table, int64_t dim, const Tensor& index) {
  context.on_bad_index = Raises::RuntimeError;
  context.refuses_negative_indices = true;
  context.check_device(index, "index");
  if (surely_equal(index.sym_numel(), 0)) return false;
  check_index_dtype(context, index, Raises::RuntimeError);
  check_index_fits(context, index, table, "self", dim);
  BTEN_CHECK(context, !surely_equal(sizes_of(table)[dim], 0),
             "index is out of bounds for dimension ", dim, " with size 0");
  return true;
}

// A dimension along which the index is expanded is a slice, so that such an index moves whole rows.
void describe(IndexPlanner& planner, const Tensor& table, int64_t dim, const Tensor& index,
              const Tensor& data) {
  const int64_t rank = index.dim();
  const ByteStrides in_table(table, rank), in_index(index, rank), in_data(data, rank);
  const auto is_slice = [&](int64_t d) { return d != dim && in_index[d] == 0; };
  Loop<1> positions, values;
  for (int64_t d = rank - 1; d >= 0; --d) {
    if (is_slice(d)) continue;
    planner.data_entries().add_outer(index.size(d), {in_data[d]});
    positions.add_outer(index.size(d), {d == dim ? 0 : in_table[d]});
    values.add_outer(index.size(d), {in_index[d]});
  }
  planner.add_positions(positions);
  planner.add_index(index, dim, std::min<int64_t>(table.dim(), 1)).values.loop = values;
  for (int64_t d = rank - 1; d >= 0; --d) {
    if (is_slice(d)) planner.add_slice(index.size(d), {in_table[d], in_data[d]});
  }
}

Tensor gather(const Tensor& self, int64_t dim, const Tensor& index, bool /*sparse_grad*/) {
  OpContext context("gather", self);
  dim = context.wrap_dim(dim, self.dim());
  check_index(context, self, dim, index);
  Tensor out = allocate_result(context, index.sym_sizes(), self.scalar_type());
  if (!context.must_fill(out)) return out;
  IndexPlanner planner(context, self);
  describe(planner, self, dim, index, out);
  planner.gather(out);
  return out;
}

void add_into(OpContext& context, const Tensor& out, int64_t dim, const Tensor& index,
              const Tensor& src) {
  dim = context.wrap_dim(dim, out.dim());
  context.check_same_dtype(out, src, "src");
  context.check_device(src, "src");
  if (!check_index(context, out, dim, index)) return;
  check_index_fits(context, index, src, "src", kNoDimension);
  if (context.is_meta()) return;
  IndexPlanner planner(context, out);
  describe(planner, out, dim, index, src);
  planner.scatter(bytes_to_read(src), false, true);
}

Tensor scatter_add(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src) {
  OpContext context("scatter_add", self);
  Tensor out = contiguous_copy(context, self, self.sym_sizes());
  add_into(context, out, dim, index, src);
  return out;
}

void scatter_add_(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src) {
  OpContext context("scatter_add_", self);
  check_writable(context, self, IfExpanded::Refuse);
  add_into(context, self, dim, apart_from(context, self, index, Overlap::Refuse),
           apart_from(context, self, src, Overlap::Refuse));
}

c10::IValue gather_gradient(const AutogradContext& saved, const Tensor& grad) {
  const Tensor zeros = zeros_to_scatter_into(grad, saved.sizes("self"));
  if (saved["sparse_grad"].toBool()) {
    return at::_gather_sparse_backward(zeros, saved["dim"].toInt(), saved.tensor("index"), grad);
  }
  return call("scatter_add", zeros, saved["dim"], saved["index"], grad);
}

const Derivative kGather{{{"self", {"index"}, gather_gradient}}, kLinear};

// What the index does not reach of `src` has no effect.
c10::IValue scatter_add_src_gradient(const AutogradContext& saved, const Tensor& grad) {
  const SymIntArrayRef sizes = saved.sizes("src");
  const Tensor used = call("gather", grad, saved["dim"], saved["index"]);
  if (surely_equal(used.sym_numel(), 0)) return zeros_to_scatter_into(grad, sizes);
  if (sizes.empty() || surely_equal(sizes_of(used), sizes)) return used.reshape_symint(sizes);
  Sizes padding;
  for (size_t d = sizes.size(); d-- > 0;) padding.append({0, sizes[d] - sizes_of(used)[d]});
  return at::constant_pad_nd_symint(used.reshape_symint(sizes_of(used)), padding);
}

const Derivative kScatterAdd{
    {{"self", {}, unchanged}, {"src", {"index"}, scatter_add_src_gradient}}, kLinear};

// scatter(self, dim, index, src or value, reduce)
bool scatters_by_adding(Arguments arguments) {
  return arguments[4].toStringView() == "add";
}

void expand_value(torch::jit::Stack& arguments) {
  // Of two elements, since aten does not check the range of a lone one.
  const Tensor value = arguments[0].toTensor().new_full({2}, arguments[3].toScalar())[0];
  arguments[3] = value.expand(arguments[2].toTensor().sizes());
}

// scatter_reduce(self, dim, index, src, reduce, include_self)
bool reduces_by_adding(Arguments arguments) {
  return arguments[4].toStringView() == "sum" && arguments[5].toBool();
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(bten, library) {
  declare(library,
          {.form = kernel<gather>(
               "gather(Tensor self, int dim, Tensor index, *, bool sparse_grad=False) -> Tensor"),
           .variants = kNoVariants,
           .autograd = kGather,
           .autocast = kNoAutocast,
           .batching = "by_element",
           .overrides = {"gather", {{{"gather"}}, {{"gather.out"}, is_apart_from_out}}}});

  declare(library,
          {.form = kernel<scatter_add>(
               "scatter_add(Tensor self, int dim, Tensor index, Tensor src) -> Tensor"),
           .variants = in_place<scatter_add_>(),
           .autograd = kScatterAdd,
           .autocast = on_cuda(Autocast::Widest),
           .batching = "by_element",
           .overrides = {
               "scatter_add",
               {{{"scatter_add", "scatter_add_", "scatter_add.out"}, is_worth_scatter_add},
                {{"scatter.reduce", "scatter_.reduce", "scatter.reduce_out"},
                 all_of<scatters_by_adding, is_worth_scatter_add>},
                {{"scatter.value_reduce", "scatter_.value_reduce", "scatter.value_reduce_out"},
                 all_of<scatters_by_adding, is_worth_scatter_add>,
                 expand_value},
                {{"scatter_reduce.two", "scatter_reduce_.two", "scatter_reduce.two_out"},
                 all_of<reduces_by_adding, is_worth_scatter_add>}}}});
}

}  // namespace bten::ops
