// scatter_reduce and index_reduce.
#include <ATen/ops/view_as_real.h>

#include "dispatch/declaration.h"
#include "ops/common/copies.h"
#include "ops/common/overlap.h"
#include "ops/indexing/element_index.h"
#include "ops/indexing/masking.h"
#include "ops/indexing/override_conditions.h"
#include "ops/indexing/slices.h"
#include "ops/pointwise/pointwise_op.h"
#include "ops/segment/grouped_edges.h"
#include "ops/segment/reduction.h"
#include "ops/segment/row_operands.h"
#include "ops/segment/scatter_derivative.h"

namespace bten::ops {

namespace {

// How many entries reach each place of `table`, plus `base`, in the sizes of places_to_count.
Tensor count_entries(OpContext& context, const Tensor& table, int64_t dim, const Tensor& entries,
                     int64_t base) {
  const auto [sizes, index] = places_to_count(table.sym_sizes(), dim, entries);
  const ScalarType type =
      index.numel() < std::numeric_limits<int32_t>::max() ? at::kInt : at::kLong;
  Tensor counts = context.allocate(sizes, type);
  fill_with(context, counts, base);
  const Raises error = context.on_bad_index;
  const ElementIndex places(context, counts, dim, index);
  context.on_bad_index = error;
  places.scatter(counts, FillValue(context, at::Scalar(1), type), Combine::Sum);
  return counts;
}

class ScatterReduction {
 public:
  ScatterReduction(OpContext& context, const Tensor& self, int64_t dim, const Tensor& index,
                   const Tensor& src, Reduction how, bool include_self)
      : context_(context),
        self_(self),
        dim_(context.wrap_dim(dim, self.dim())),
        index_(index),
        src_(src),
        how_(how),
        include_self_(include_self),
        places_(context, self, dim, index) {
    places_.check_source(self, src);
  }

  // `out` is `self`, or is new.
  void write(const Tensor& out) const {
    const bool is_new = !out.is_same(self_);
    if (places_.is_empty() || context_.is_meta()) {
      if (is_new) copy_into(context_, out, self_);
    } else if (const Tensor rows = rows_to_group(out); rows.defined()) {
      write_by_groups(out, rows);
    } else if (how_.is_mean) {
      write_means(out);
    } else if (!include_self_ && (is_new ? 16 : 4) * index_.numel() >= self_.numel()) {
      // The pass that excludes also makes the copy, so it pays for fewer entries if one is needed.
      exclude_self(out, self_, count_entries(context_, self_, dim_, index_, 0));
      places_.scatter(out, src_, how_.combine);
    } else {
      if (is_new) copy_into(context_, out, self_);
      if (!include_self_)
        places_.scatter(out, how_.identity(context_, out.scalar_type()), std::nullopt);
      places_.scatter(out, src_, how_.combine);
    }
  }

 private:
  // Grouping the entries lets one pass write each row, with no copy, count or division around it.
  Tensor rows_to_group(const Tensor& out) const {
    const bool is_plain_sum = how_.combine == Combine::Sum && !how_.is_mean && include_self_;
    constexpr int64_t kManyEntries = 64;
    const bool reaches_few = (out.is_same(self_) && 4 * index_.numel() < self_.numel()) ||
                             (!how_.is_mean && index_.dim() > 0 && index_.size(0) < kManyEntries);
    if (is_plain_sum || reaches_few || context_.backend().device != DeviceKind::Cpu ||
        context_.output_overlaps_itself || !has_contiguous_rows(out)) {
      return {};
    }
    return index_of_rows(self_.sym_sizes(), dim_, index_, width_of(self_));
  }

  void write_by_groups(const Tensor& out, const Tensor& rows) const {
    const GroupedEdges groups = group_edges(context_, {}, {rows, out.size(0), "index"});
    RowOperands operands(context_, out.scalar_type());
    SegmentPlan plan = plan_over(context_, groups, out);
    how_.apply_to(plan);
    plan.table = operands.rows(reached_part(src_, index_));
    plan.table_rows = rows.numel();
    // Rows that no entry reaches are copied sooner all at once.
    const bool copies_first = !out.is_same(self_) && 2 * rows.numel() < out.size(0);
    if (copies_first) copy_into(context_, out, self_);
    plan.if_empty = operands.rows(copies_first ? out : self_);
    if (include_self_) plan.start = plan.if_empty;
    plan.counts_start = include_self_;
    context_.run(&Backend::reduce_segments, plan);
  }

  // out = the identity where `counts` is not zero, and elsewhere `from`. Returns that mask.
  Tensor exclude_self(const Tensor& out, const Tensor& from, const Tensor& counts) const {
    Tensor is_reached = cast_copy(context_, counts, at::kBool);
    fill_masked(context_, out, from, is_reached, how_.identity(context_, out.scalar_type()));
    return is_reached;
  }

  // Narrow floats are summed and divided in float32, and integers are divided in int64.
  void write_means(const Tensor& out) const {
    const ScalarType type = out.scalar_type(), wide = compute_type(context_, type);
    Tensor counts = count_entries(context_, self_, dim_, index_, include_self_ ? 1 : 0);
    const Tensor sums = wide == type ? out : cast_copy(context_, self_, wide);
    if (!include_self_) {
      const Tensor is_reached = exclude_self(sums, wide == type ? self_ : sums, counts);
      PointwiseOp{MapOp::Where, counts.scalar_type(), {is_reached, counts, at::Scalar(1)}}.run(
          context_, counts);
    } else if (wide == type && !out.is_same(self_)) {
      copy_into(context_, out, self_);
    }
    places_.scatter(sums,
                    wide == type ? src_ : cast_copy(context_, reached_part(src_, index_), wide),
                    Combine::Sum);
    if (at::isIntegralType(type, false)) {
      const ScalarType whole = type == at::kUInt64 ? type : at::kLong;
      return PointwiseOp{MapOp::DivFloor, whole, {sums, counts}}.run(context_, out);
    }
    if (!out.is_complex()) return PointwiseOp{MapOp::Div, wide, {sums, counts}}.run(context_, out);
    // By parts, so that an infinite one does not poison the other.
    PointwiseOp{
        MapOp::Div, c10::toRealValueType(wide), {at::view_as_real(sums), counts.unsqueeze(-1)}}
        .run(context_, at::view_as_real(out));
  }

  OpContext& context_;
  const Tensor& self_;
  int64_t dim_;
  const Tensor &index_, &src_;
  Reduction how_;
  bool include_self_;
  ElementIndex places_;
};

// index_reduce is scatter_reduce with its index expanded over the slices.
Tensor checked_slice_index(const OpContext& context, const Tensor& self, int64_t dim,
                           const Tensor& index, const Tensor& source, std::string_view reduce) {
  BTEN_CHECK(context, reduce == "prod" || reduce == "mean" || reduce == "amax" || reduce == "amin",
             "Expected reduce to be one of prod, mean, amax or amin but got ", reduce);
  dim = context.wrap_dim(dim, self.dim());
  check_slices(context, self, dim, index, source);
  return expanded_over_slices(index, dim, source.sym_sizes());
}

enum class Indexes { Elements, Slices };

template <Indexes What>
void reduce_into(OpContext& context, const Tensor& out, const Tensor& self, int64_t dim,
                 const Tensor& index, const Tensor& src, std::string_view reduce,
                 bool include_self) {
  const Tensor each =
      What == Indexes::Slices ? checked_slice_index(context, self, dim, index, src, reduce) : index;
  const Reduction how = Reduction::named(context, reduce);
  how.check_takes(context, self.scalar_type());
  const ScatterReduction reduction(context, self, dim, each, src, how, include_self);
  if (What == Indexes::Slices) {
    context.on_bad_index = Raises::IndexError;
    // Empty slices leave nothing of the expanded index to check.
    if (!context.is_meta() && src.numel() == 0)
      check_values(context, contiguous(context, index), "index", {.bound = self.size(dim)});
  }
  reduction.write(out);
}

template <Indexes What>
Tensor reduce_into_copy(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src,
                        std::string_view reduce, bool include_self) {
  OpContext context(What == Indexes::Slices ? "index_reduce" : "scatter_reduce", self);
  Tensor out = context.allocate(self.sym_sizes(), self.scalar_type());
  reduce_into<What>(context, out, self, dim, index, src, reduce, include_self);
  return out;
}

template <Indexes What>
void reduce_in_place(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src,
                     std::string_view reduce, bool include_self) {
  OpContext context(What == Indexes::Slices ? "index_reduce_" : "scatter_reduce_", self);
  check_writable(context, self, IfExpanded::Refuse);
  reduce_into<What>(context, self, self, dim, apart_from(context, self, index, Overlap::Refuse),
                    apart_from(context, self, src, Overlap::Refuse), reduce, include_self);
}

// scatter_reduce(self, dim, index, src, reduce, include_self)
bool is_worth_reducing(Arguments arguments) {
  const std::string_view reduce = arguments[4].toStringView();
  return reduce == "sum" || reduce == "mean" ? is_worth_scatter_add(arguments)
                                             : has_elements(arguments);
}

// scatter(self, dim, index, src or value, reduce), where `reduce` is "add" or "multiply".
bool is_worth_scattering(Arguments arguments) {
  const std::string_view reduce = arguments[4].toStringView();
  return reduce == "add" ? is_worth_scatter_add(arguments)
                         : reduce == "multiply" && has_elements(arguments);
}

void as_scatter_reduce(torch::jit::Stack& arguments) {
  if (arguments[3].isScalar()) {
    // Of two elements, since aten does not check the range of a lone one.
    const Tensor value = arguments[0].toTensor().new_full({2}, arguments[3].toScalar())[0];
    arguments[3] = value.expand(arguments[2].toTensor().sizes());
  }
  arguments[4] = arguments[4].toStringView() == "add" ? "sum" : "prod";
  arguments.insert(arguments.begin() + 5, true);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(bten, library) {
  using enum Indexes;
  const std::string rest = ", str reduce, *, bool include_self=True) -> Tensor";
  declare(library,
          {.form = kernel<reduce_into_copy<Elements>>(
               "scatter_reduce.two(Tensor self, int dim, Tensor index, Tensor src" + rest),
           .variants = in_place<reduce_in_place<Elements>>(),
           .autograd = scatter_reduce_derivative(),
           .autocast = kNoAutocast,
           .batching = "by_element",
           .overrides = {
               "scatter_reduce",
               {{{"scatter_reduce.two", "scatter_reduce_.two", "scatter_reduce.two_out"},
                 is_worth_reducing},
                {{"scatter.reduce", "scatter_.reduce", "scatter.reduce_out", "scatter.value_reduce",
                  "scatter_.value_reduce", "scatter.value_reduce_out"},
                 is_worth_scattering,
                 as_scatter_reduce}}}});

  declare(library,
          {.form = kernel<reduce_into_copy<Slices>>(
               "index_reduce(Tensor self, int dim, Tensor index, Tensor source" + rest),
           .variants = in_place<reduce_in_place<Slices>>(),
           .autograd = index_reduce_derivative(),
           .autocast = kNoAutocast,
           .batching = "by_slice",
           .overrides = {"index_reduce",
                         {{{"index_reduce", "index_reduce_", "index_reduce.out"}, has_elements}}}});
}

}  // namespace bten::ops
