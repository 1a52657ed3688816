// index_fill, index_copy, index_select and index_add: one index along one dimension.
#include "dispatch/declaration.h"
#include "dispatch/out_argument.h"
#include "ops/common/copies.h"
#include "ops/common/overlap.h"
#include "ops/common/shapes.h"
#include "ops/indexing/override_conditions.h"
#include "ops/indexing/selection.h"
#include "ops/indexing/slices.h"
#include "ops/pointwise/pointwise_op.h"
#include "ops/segment/row_operands.h"
#include "runtime/threads.h"

namespace bten::ops {

namespace {

// Where a dimension has size 0 and its slices do not, aten raises RuntimeError.
Selection select_along(const OpContext& context, const Tensor& self, int64_t dim,
                       const Tensor& index) {
  Selection selection = Selection::along(context, self, dim, index);
  const auto is_zero = [](const SymInt& size) { return surely_equal(size, 0); };
  BTEN_CHECK(context, !is_zero(self.sym_numel()) || std::ranges::any_of(selection.sizes(), is_zero),
             "index is out of bounds for dimension ", dim, " with size 0");
  return selection;
}

bool holds_complex(const at::Scalar& value) {
  return value.isComplex();
}

bool holds_complex(const Tensor& value) {
  return value.is_complex();
}

template <class Value>
void fill_along(OpContext& context, const Tensor& out, int64_t dim, const Tensor& index,
                const Value& value) {
  check_index_dtype(context, index, Raises::IndexError);
  BTEN_CHECK(context, index.dim() <= 1, "Index has to be a vector/scalar, but has shape ",
             index.sym_sizes());
  BTEN_CHECK(context, out.is_complex() || !holds_complex(value),
             "Converting complex Scalar to non-complex type ", out.scalar_type(),
             " is not supported");
  const Selection selection = select_along(context, out, context.wrap_dim(dim, out.dim()), index);
  const FillValue fill = scalar_fill(context, value, out.scalar_type());
  if (context.must_fill(out)) selection.fill(context, out, fill);
}

template <class Value>
Tensor index_fill(const Tensor& self, int64_t dim, const Tensor& index, const Value& value) {
  OpContext context("index_fill", self, Takes::ScalesToo);
  Tensor out = clone(context, self);
  fill_along(context, out, dim, index, value);
  return out;
}

template <class Value>
void index_fill_(const Tensor& self, int64_t dim, const Tensor& index, const Value& value) {
  OpContext context("index_fill_", self, Takes::ScalesToo);
  check_writable(context, self, IfExpanded::Warn);
  fill_along(context, self, dim, apart_from(context, self, index, Overlap::Refuse), value);
}

void copy_along(OpContext& context, const Tensor& out, int64_t dim, const Tensor& index,
                const Tensor& source) {
  dim = context.wrap_dim(dim, out.dim());
  BTEN_CHECK_INDEX(context, index.dim() <= 1, "Index should have dimension 1 or 0 (got ",
                   index.dim(), ")");
  BTEN_CHECK_INDEX(context, source.dim() != 0 || expect_equal(index.sym_numel(), 1),
                   "When source is scalar, index should have one element (got ", index.sym_numel(),
                   ")");
  BTEN_CHECK_INDEX(context, source.dim() == out.dim() || source.dim() == 0 || out.dim() == 0,
                   "When source and destination are not scalars, their dimensionality must match. "
                   "Source dimensionality (",
                   source.dim(), "), destination dimensionality (", out.dim(), ")");
  check_index_dtype(context, index, Raises::RuntimeError);
  context.check_same_dtype(out, source, "source");
  context.check_device(source, "source");
  BTEN_CHECK(context, expect_equal(without(out.sym_sizes(), dim), without(source.sym_sizes(), dim)),
             "Source/destination tensor must have same slice shapes, but along dimension ", dim,
             " source has shape ", source.sym_sizes(), " and self ", out.sym_sizes());
  BTEN_CHECK_INDEX(context,
                   source.dim() == 0 || expect_equal(index.sym_numel(), source.sym_size(dim)),
                   "Number of indices (", index.sym_numel(),
                   ") should be equal to source.size(dim) (", source.sym_size(dim), ")");
  const Selection selection = select_along(context, out, dim, index);
  if (context.must_fill(out)) selection.scatter(context, out, source, false);
}

// The drop-in refuses negative indices, as aten's index_copy does.
enum class Negatives { Wrap, Refuse };

template <Negatives Rule>
Tensor index_copy(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source) {
  OpContext context("index_copy", self, Takes::ScalesToo);
  context.refuses_negative_indices = Rule == Negatives::Refuse;
  Tensor out = contiguous_copy(context, self, self.sym_sizes());
  copy_along(context, out, dim, index, source);
  return out;
}

template <Negatives Rule>
void index_copy_(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source) {
  OpContext context("index_copy_", self, Takes::ScalesToo);
  context.refuses_negative_indices = Rule == Negatives::Refuse;
  check_writable(context, self, IfExpanded::Refuse);
  copy_along(context, self, dim, apart_from(context, self, index, Overlap::Refuse),
             apart_from(context, self, source, Overlap::Refuse));
}

Tensor index_select(const Tensor& self, int64_t dim, const Tensor& index) {
  OpContext context("index_select", self, Takes::ScalesToo);
  dim = context.wrap_dim(dim, self.dim());
  context.refuses_negative_indices = true;
  check_vector_index(context, index);
  BTEN_CHECK(context, self.dim() != 0 || expect_equal(index.sym_numel(), 1),
             "Index to scalar can have only 1 value, got ", index.sym_numel(), " value(s)");
  const Selection selection = self.dim() == 1 ? Selection::along(context, self, dim, index)
                                              : select_along(context, self, dim, index);
  Tensor out = allocate_result(context, self.dim() == 0 ? SymIntArrayRef() : selection.sizes(),
                               self.scalar_type());
  const bool is_empty = !context.is_meta() && self.numel() == 0;
  // As in aten.
  if (dim == 1 || (is_empty && self.dim() > 1)) context.on_bad_index = Raises::RuntimeError;
  if (is_empty) {
    // Slices with no elements move nothing, but aten still checks their index.
    const Tensor line = context.allocate({self.size(dim)}, {0}, at::kByte);
    Selection::along(context, line, 0, index)
        .gather(context, line, context.allocate({index.numel()}, at::kByte));
  } else {
    selection.gather(context, self, out);
  }
  return out;
}

// The dimension along which to halve a source that is too large to scale at once, or -1.
int64_t dimension_to_halve(const OpContext& context, const Tensor& source, int64_t dim) {
  constexpr int64_t kBandBytes = int64_t{256} * 1024, kFewestColumns = 32;
  if (context.is_meta() || !source.is_cpu()) return -1;
  if (source.numel() * width_of(source) <= kBandBytes * cpu::available_threads()) return -1;
  // Narrow floats round once, so all the entries for an element have to come together.
  const bool is_narrow = compute_type(context, source.scalar_type()) != source.scalar_type();
  if (is_narrow && source.numel() <= kFewestColumns * source.size(dim)) return -1;
  int64_t best = -1;
  for (int64_t d = 0; d < source.dim(); ++d) {
    if (source.size(d) == 1 || (is_narrow && d == dim)) continue;
    if (best < 0 || source.stride(d) > source.stride(best)) best = d;
  }
  return best;
}

// Scales a band of the source at a time, which is then added from the cache.
void add_scaled(OpContext& context, const Tensor& out, int64_t dim, const Tensor& index,
                const Tensor& source, const at::Scalar& alpha) {
  const int64_t halved = dimension_to_halve(context, source, dim);
  if (halved < 0) {
    OpContext band = context.for_step();
    const Tensor terms = PointwiseOp{MapOp::Mul, out.scalar_type(), {source, alpha}}.into_new(band);
    return Selection::along(band, out, dim, index).scatter(band, out, terms, true);
  }
  const int64_t size = source.size(halved), half = size / 2;
  for (const auto& [first, count] : {std::pair{int64_t{0}, half}, {half, size - half}}) {
    add_scaled(context, halved == dim ? out : out.narrow(halved, first, count), dim,
               halved == dim ? index.narrow(0, first, count) : index,
               source.narrow(halved, first, count), alpha);
  }
}

void add_along(OpContext& context, const Tensor& out, int64_t dim, const Tensor& index,
               const Tensor& source, const at::Scalar& alpha, int64_t ignored = -1) {
  dim = context.wrap_dim(dim, out.dim());
  context.refuses_negative_indices = true;
  check_slices(context, out, dim, index, source);
  // aten hands these calls to its scatter_add, which raises another type.
  if (out.dim() > 1 && (dim == 0 || dim == out.dim() - 1) && index.scalar_type() == at::kLong &&
      is_one(alpha) && out.scalar_type() != at::kComplexHalf) {
    context.on_bad_index = Raises::RuntimeError;
  }
  // aten never reads alpha if there are no slices to add.
  if (!is_one(alpha) && (out.dim() <= 1 || !surely_equal(source.sym_numel(), 0))) {
    to_element(context, alpha, compute_type(context, out.scalar_type()));
    if (dimension_to_halve(context, source, dim) >= 0) {
      check_values(context, contiguous(context, index), nullptr,
                   {.bound = out.dim() == 0 ? 1 : out.size(dim)});
    }
    return add_scaled(context, out, dim, index, source, alpha);
  }
  Selection selection = Selection::along(context, out, dim, index);
  selection.ignore(ignored);
  selection.scatter(context, out, source, true);
}

Tensor index_add(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                 const at::Scalar& alpha) {
  OpContext context("index_add", self);
  Tensor out = contiguous_copy(context, self, self.sym_sizes());
  add_along(context, out, dim, index, source, alpha);
  return out;
}

void index_add_(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                const at::Scalar& alpha) {
  OpContext context("index_add_", self);
  check_writable(context, self, IfExpanded::Refuse);
  add_along(context, self, dim, apart_from(context, self, index, Overlap::Refuse),
            apart_from(context, self, source, Overlap::Refuse), alpha);
}

// For the drop-in: the gradient of an embedding table is an index_add of rows.
Tensor embedding_gradient(const Tensor& grad, const Tensor& ids, SymInt rows, SymInt padding_row) {
  OpContext context("embedding backward", grad);
  const ScalarType type = grad.scalar_type();
  const FillValue zero(context, at::Scalar(0), type);
  Tensor out = context.allocate({rows, grad.sym_size(-1)}, type);
  fill(context, out, zero);
  const bool is_padded = padding_row >= 0 && padding_row < rows;
  add_along(context, out, 0, ids.reshape(-1),
            grad.reshape_symint({ids.sym_numel(), grad.sym_size(-1)}), 1,
            is_padded ? padding_row.maybe_as_int().value_or(-1) : -1);
  if (is_padded) fill(context, out.select_symint(0, padding_row), zero);
  return out;
}

// `grad`, with a dimension to index if it has none, and that dimension counted from the front.
std::pair<Tensor, int64_t> indexable(const AutogradContext& saved, const Tensor& grad) {
  const int64_t dim = saved["dim"].toInt();
  if (grad.dim() == 0) return {grad.unsqueeze(0), 0};
  return {grad, dim < 0 ? dim + grad.dim() : dim};
}

c10::IValue where_not_indexed(const AutogradContext& saved, const Tensor& grad) {
  return call("index_fill.int_Scalar", grad, saved["dim"], saved["index"], 0);
}

const Gradient kWhereNotIndexed{"self", {"index"}, where_not_indexed};

// A slice counts once, however often the index names it.
c10::IValue index_fill_value_gradient(const AutogradContext& saved, const Tensor& grad) {
  const auto [slices, dim] = indexable(saved, grad);
  Sizes sizes(slices.dim(), 1);
  sizes[dim] = slices.sym_size(dim);
  const Tensor all = saved.tensor("index").new_ones_symint(sizes, at::kBool);
  const Tensor untouched = call("index_fill.int_Scalar", all, dim, saved["index"], false);
  return call("masked_fill.Scalar", slices, untouched, 0);
}

const Derivative kIndexFill{{kWhereNotIndexed, {"value", {"index"}, index_fill_value_gradient}},
                            kLinear};

c10::IValue index_copy_source_gradient(const AutogradContext& saved, const Tensor& grad) {
  const auto [slices, dim] = indexable(saved, grad);
  c10::List<std::optional<Tensor>> indices;
  indices.resize(dim);
  indices.push_back(saved.tensor("index").reshape(-1));
  return call("_index_stored", slices, indices, saved.sizes("source"));
}

const Derivative kIndexCopy{{kWhereNotIndexed, {"source", {"index"}, index_copy_source_gradient}},
                            kLinear};

c10::IValue index_select_gradient(const AutogradContext& saved, const Tensor& grad) {
  return call("index_add", zeros_to_scatter_into(grad, saved.sizes("self")), saved["dim"],
              saved["index"], grad);
}

const Derivative kIndexSelect{{{"self", {"index"}, index_select_gradient}}, kLinear};

c10::IValue index_add_source_gradient(const AutogradContext& saved, const Tensor& grad) {
  const Tensor slices = call("index_select", grad, saved["dim"], saved["index"]);
  const at::Scalar alpha = saved.scalar("alpha");
  return is_one(alpha) ? slices
                       : call("mul.Scalar", slices, alpha.isComplex() ? alpha.conj() : alpha);
}

const Derivative kIndexAdd{
    {{"self", {}, unchanged}, {"source", {"index"}, index_add_source_gradient}}, kLinear};

// embedding_dense_backward(grad_output, indices, num_weights, padding_idx, scale_grad_by_freq)
bool ignores_frequency(Arguments arguments) {
  return !arguments[4].toBool() && arguments[0].toTensor().dim() > 0;
}

template <class Value>
Declaration index_fill_with(const std::string& value) {
  return {.form = kernel<index_fill<Value>>("index_fill.int_" + value +
                                            "(Tensor self, int dim, Tensor index, " + value +
                                            " value) -> Tensor"),
          .variants = in_place<index_fill_<Value>>(),
          .autograd = kIndexFill,
          .autocast = kNoAutocast,
          .batching = "index_fill",
          .overrides = {"index_fill", {{{"index_fill_.int_" + value}, has_int64_index<2>}}}};
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(bten, library) {
  declare(library, index_fill_with<Tensor>("Tensor"));
  declare(library, index_fill_with<at::Scalar>("Scalar"));
  declare(
      library,
      {.form = kernel<index_copy<Negatives::Wrap>>(
           "index_copy(Tensor self, int dim, Tensor index, Tensor source) -> Tensor"),
       .variants = in_place<index_copy_<Negatives::Wrap>>(),
       .autograd = kIndexCopy,
       .autocast = on_cpu(Autocast::Widest),
       .batching = "by_slice",
       .overrides = AtenOverrides::none("_strict_index_copy does, to refuse what aten refuses")});

  declare(
      library,
      {.form = kernel<index_select>("index_select(Tensor self, int dim, Tensor index) -> Tensor"),
       .variants = kNoVariants,
       .autograd = kIndexSelect,
       .autocast = kNoAutocast,
       .batching = "index_select",
       .overrides = {"index_select",
                     {{{"index_select"}}, {{"index_select.out"}, is_apart_from_out}}}});

  declare(library,
          {.form = kernel<index_add>("index_add(Tensor self, int dim, Tensor index, Tensor source, "
                                     "*, Scalar alpha=1) -> Tensor"),
           .variants = in_place<index_add_>(),
           .autograd = kIndexAdd,
           .autocast = kNoAutocast,
           .batching = "by_slice",
           .overrides = {"index_add",
                         {{{"index_add", "index_add_", "index_add.out"}, is_worth_index_add}}}});

  declare(library,
          {.form = kernel<embedding_gradient>("_embedding_gradient(Tensor grad, Tensor ids, SymInt "
                                              "rows, SymInt padding_row) -> Tensor"),
           .variants = kNoVariants,
           .autograd = kNotDifferentiable,
           .autocast = kNoAutocast,
           .batching = BatchingRule::loop("only the drop-in calls it"),
           .overrides = {"index_add", {{{"embedding_dense_backward"}, ignores_frequency}}}});

  declare(library,
          {.form = kernel<index_copy<Negatives::Refuse>>(
               "_strict_index_copy(Tensor self, int dim, Tensor index, Tensor source) -> Tensor"),
           .variants = in_place<index_copy_<Negatives::Refuse>>(
               "_strict_index_copy_(Tensor(a!) self, int dim, Tensor index, Tensor source) -> ()"),
           .autograd = kNotDifferentiable,
           .autocast = kNoAutocast,
           .batching = "by_slice",
           .overrides = {"index_copy",
                         {{{"index_copy", "index_copy_", "index_copy.out"}, has_int64_index<2>}}}});
}

}  // namespace bten::ops
