// segment_reduce: segments that lie one after another along a dimension.
//
// The dimensions before that one are batches. They run as one sequence of rows, in which a spare
// segment after each batch takes the rows that lie outside its own segments.
#include <ATen/ops/arange.h>
#include <ATen/ops/constant_pad_nd.h>

#include "dispatch/declaration.h"
#include "ops/common/copies.h"
#include "ops/common/shapes.h"
#include "ops/indexing/override_conditions.h"
#include "ops/indexing/slices.h"
#include "ops/segment/grouped_edges.h"
#include "ops/segment/row_operands.h"
#include "ops/segment/scatter_derivative.h"

namespace bten::ops {

namespace {

// The `lengths` or the `offsets` of a call. As in aten, offsets win.
class Segments {
 public:
  Segments(OpContext& context, const std::optional<Tensor>& lengths,
           const std::optional<Tensor>& offsets)
      : context_(context), are_offsets_(offsets.has_value()) {
    BTEN_CHECK(context, lengths || offsets, "Either lengths or offsets must be defined.");
    given_ = are_offsets_ ? *offsets : *lengths;
    context.on_bad_index = Raises::RuntimeError;
    context.check_supported(given_);
    context.check_device(given_, name());
    BTEN_CHECK_SUPPORTED(context,
                         given_.scalar_type() == at::kLong || given_.scalar_type() == at::kInt,
                         name(), " must be int32 or int64, but are ", given_.scalar_type());
    BTEN_CHECK(context, given_.dim() > 0 && count().sym_ge(0).expect_true(__FILE__, __LINE__),
               name(), " of shape ", given_.sym_sizes(), " have no place for a segment");
  }

  const char* name() const { return are_offsets_ ? "offsets" : "lengths"; }
  SymIntArrayRef batch_sizes() const { return given_.sym_sizes().slice(0, given_.dim() - 1); }
  SymInt batches() const { return elements_from(batch_sizes(), 0); }
  SymInt count() const { return given_.sym_size(-1) - (are_offsets_ ? 1 : 0); }

  // For all the batches, which have `rows` rows each.
  Tensor offsets(int64_t rows, bool has_to_cover) const {
    Tensor offsets = contiguous(context_, given_);
    const int64_t batches = this->batches().expect_int();
    check_values(context_, offsets, name(),
                 {.bound = rows + 1, .rising = are_offsets_ && batches == 1});
    if (!are_offsets_) {
      offsets = at::constant_pad_nd(offsets.cumsum(-1, at::kLong), {1, 0}).contiguous();
      check_totals(contiguous(context_, offsets.select(-1, -1)), has_to_cover ? rows : 0, rows);
    }
    if (batches == 1) return offsets;
    const Tensor starts = at::arange(batches, offsets.options().dtype(at::kLong)).mul_(rows);
    offsets = offsets.view({batches, -1}).add(starts.unsqueeze(1)).contiguous();
    check_values(context_, offsets, name(), {.bound = batches * rows + 1, .rising = true});
    return offsets;
  }

 private:
  void check_totals(const Tensor& totals, int64_t least, int64_t rows) const {
    try {
      check_values(context_, totals, name(), {.lowest = least, .bound = rows + 1});
    } catch (const c10::Error&) {
      if (!totals.is_cpu()) throw;
      BTEN_CHECK(context_, false, "Expected all rows of lengths along axis to sum to ",
                 least == rows ? "" : "at most ", rows, ", the size of data there");
    }
  }

  OpContext& context_;
  bool are_offsets_;
  Tensor given_;
};

// With the dimensions up to `axis` as one, and those after it as another.
Tensor as_rows(const Tensor& tensor, int64_t axis) {
  const SymIntArrayRef sizes = tensor.sym_sizes();
  return tensor.reshape_symint(
      {elements_from(sizes.slice(0, axis + 1), 0), elements_from(sizes, axis + 1)});
}

FillValue value_of_empty_segment(const OpContext& context, Reduction how, ScalarType type) {
  if (!how.is_mean || at::isIntegralType(type, true)) return how.identity(context, type);
  return FillValue(cast_to_element(context, std::numeric_limits<double>::quiet_NaN(), type));
}

Tensor reduce_along(const Tensor& data, std::string_view reduce,
                    const std::optional<Tensor>& lengths, const std::optional<Tensor>& offsets,
                    int64_t axis, bool unsafe, const std::optional<at::Scalar>& initial) {
  OpContext context("segment_reduce", data);
  axis = context.wrap_dim(axis, data.dim());
  const ScalarType type = data.scalar_type();
  const Reduction how = Reduction::named(context, reduce);
  how.check_takes(context, type);
  const Segments segments(context, lengths, offsets);
  BTEN_CHECK(context, data.dim() > 0 && axis == std::ssize(segments.batch_sizes()),
             "Expected axis to be the last dimension of ", segments.name(), " but got ", axis, ".");
  BTEN_CHECK(context, expect_equal(segments.batch_sizes(), data.sym_sizes().slice(0, axis)),
             "before axis, ", segments.name(), " have the sizes ", segments.batch_sizes(),
             ", but data has shape ", data.sym_sizes());
  const FillValue if_empty =
      initial ? FillValue(context, *initial, type) : value_of_empty_segment(context, how, type);

  Sizes sizes(data.sym_sizes());
  sizes[axis] = segments.count();
  Tensor out = context.allocate(sizes, type);
  if (context.is_meta() || segments.batches() == 0) return out;
  const GroupedEdges groups{segments.offsets(data.size(axis), !unsafe)};
  if (out.numel() == 0) return out;

  sizes[axis] += 1;
  const Tensor all = segments.batches() == 1 ? out : context.allocate(sizes, type);
  const Tensor rows = as_rows(data, axis);
  RowOperands operands(context, type);
  SegmentPlan plan = plan_over(context, groups, as_rows(all, axis));
  how.apply_to(plan);
  plan.segments = groups.offsets.numel() - 1;
  plan.entries = plan.table_rows = rows.size(0);
  plan.table = operands.rows(rows);
  plan.if_empty = operands.constant_rows(if_empty, plan.columns);
  if (initial) plan.start = plan.if_empty;
  context.run(&Backend::reduce_segments, plan);
  if (!all.is_same(out)) copy_into(context, out, all.narrow(axis, 0, out.size(axis)));
  return out;
}

// vmap takes no kernel whose tensors go by keyword.
Tensor segment_reduce(const Tensor& data, std::string_view reduce,
                      const std::optional<Tensor>& lengths, const std::optional<Tensor>& indices,
                      const std::optional<Tensor>& offsets, int64_t axis, bool unsafe,
                      const std::optional<at::Scalar>& initial) {
  TORCH_CHECK(!indices, "bten::segment_reduce: indices are not supported. Call index_reduce.");
  return call("_segment_reduce", data, reduce, lengths, offsets, axis, unsafe, initial);
}

// For each of the `rows` rows of each batch, the number of its segment among all, the spare too.
Tensor ids_of_rows(const std::optional<Tensor>& lengths, const std::optional<Tensor>& offsets,
                   SymInt rows) {
  TORCH_CHECK(lengths || offsets, "bten::_segment_ids: needs lengths or offsets");
  OpContext context("_segment_ids", offsets ? *offsets : *lengths);
  const Segments segments(context, lengths, offsets);
  Tensor ids = context.allocate({checked_product(segments.batches(), rows)}, at::kLong);
  if (!context.must_fill(ids)) return ids;
  const Tensor starts = segments.offsets(rows.expect_int(), false);
  context.run(&Backend::segment_ids, SegmentIdsPlan{{bytes_to_write(ids), width_of(ids)},
                                                    ids.numel(),
                                                    index_array(starts),
                                                    starts.numel() - 1});
  return ids;
}

// The derivatives are those of a scatter of the rows into their segments.
class SegmentDerivative {
 public:
  struct Call {
    SymIntArrayRef sizes;
    Tensor data, result;  // undefined for a sum or a mean
    std::string reduce;
    c10::IValue lengths, offsets;
    int64_t axis;
    std::optional<at::Scalar> initial;
  };

  SegmentDerivative(Call reduction, const Tensor& like_result)
      : reduction_(std::move(reduction)),
        axis_(reduction_.axis < 0 ? reduction_.axis + like_result.dim() : reduction_.axis),
        with_spare_(like_result.sym_sizes()) {
    with_spare_[axis_] += 1;
    ids_ = call("_segment_ids", reduction_.lengths, reduction_.offsets, reduction_.sizes[axis_]);
  }

  Tensor gradient(const Tensor& grad) const {
    Tensor rows = scatter(grad).source_gradient(padded_rows(grad));
    if (reduction_.reduce == "prod") {
      // The spare segments get zeros, but their factors need not be finite.
      const Tensor is_counted = padded_rows(ids_.new_ones({}, at::kBool).expand_as(grad));
      rows = call("where.ScalarOther", call("index_select", is_counted, 0, ids_), rows, 0);
    }
    return rows.reshape_symint(reduction_.sizes);
  }

  Tensor tangent(const Tensor& of_data) const {
    return scatter(of_data)
        .tangent({}, as_rows(of_data, axis_))
        .reshape_symint(with_spare_)
        .narrow_symint(axis_, 0, with_spare_[axis_] - 1);
  }

 private:
  Tensor padded_rows(const Tensor& segments) const {
    Sizes spare(with_spare_);
    spare[axis_] = 1;
    return as_rows(
        call("cat", std::vector{segments, zeros_to_scatter_into(segments, spare)}, axis_), axis_);
  }

  ScatterDerivative scatter(const Tensor& like_data) const {
    const SymInt columns = elements_from(with_spare_, axis_ + 1);
    const Sizes sizes{elements_from(SymIntArrayRef(with_spare_).slice(0, axis_ + 1), 0), columns};
    const Sizes source{ids_.sym_numel(), columns};
    // `initial` is a factor of a product. It neither counts in a mean nor shares a tie.
    const bool is_factor = reduction_.reduce == "prod" && reduction_.initial;
    const Tensor self = like_data.new_full({}, is_factor ? *reduction_.initial : at::Scalar(1));
    const auto& [data, result] = std::tie(reduction_.data, reduction_.result);
    return ScatterDerivative(
        {sizes, source, 0, expanded_over_slices(ids_, 0, source), self.expand_symint(sizes),
         data.defined() ? as_rows(data, axis_) : data,
         result.defined() ? padded_rows(result) : result, reduction_.reduce, is_factor});
  }

  Call reduction_;
  int64_t axis_;
  Sizes with_spare_;
  Tensor ids_;
};

SegmentDerivative::Call saved_segments(const AutogradContext& saved) {
  return {saved.sizes("data"),    saved.tensor("data"),
          saved.tensor("result"), saved["reduce"].toStringRef(),
          saved["lengths"],       saved["offsets"],
          saved["axis"].toInt(),  saved["initial"].toOptional<at::Scalar>()};
}

c10::IValue gradient_of_data(const AutogradContext& saved, const Tensor& grad) {
  return SegmentDerivative(saved_segments(saved), grad).gradient(grad);
}

Tensor tangent_of_segments(const AutogradContext& saved) {
  return SegmentDerivative(saved_segments(saved), saved.tensor("result"))
      .tangent(saved.tangent("data"));
}

bool reads_values(Arguments arguments) {
  return arguments[1].toStringView() != "sum" && arguments[1].toStringView() != "mean";
}

const Derivative kSegmentReduce{
    {{"data", {"lengths", "offsets"}, gradient_of_data, {reads_values, {"data", "result"}}}},
    tangent_of_segments};

Tensor segment_gradient(const Tensor& grad, const Tensor& output, const Tensor& data,
                        std::string_view reduce, const std::optional<Tensor>& lengths,
                        const std::optional<Tensor>& offsets, int64_t axis,
                        const std::optional<at::Scalar>& initial) {
  // aten's backward passes an undefined tensor for the one that is missing.
  const auto given = [](const std::optional<Tensor>& tensor) {
    return or_none(tensor.value_or(Tensor()));
  };
  const SegmentDerivative derivative({data.sym_sizes(), data, output, std::string(reduce),
                                      given(lengths), given(offsets), axis, initial},
                                     grad);
  return derivative.gradient(grad).contiguous();
}

// Where the bits are the same, aten's one loop is quicker than several passes over short rows.
bool is_worth_segment_gradient(Arguments arguments) {
  constexpr int64_t kFewestColumns = 8;
  const Tensor& grad = arguments[0].toTensor();
  const std::string_view reduce = arguments[3].toStringView();
  const int64_t given = arguments[6].toInt(), axis = given < 0 ? given + grad.dim() : given;
  if (!grad.is_cpu() || reduce == "prod" || axis < 0 || axis >= grad.dim()) return false;
  const bool has_same_bits = reduce == "sum" || (reduce == "mean" && grad.element_size() >= 4);
  return !has_same_bits || elements_from(grad.sym_sizes(), axis + 1) >= kFewestColumns;
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(bten, library) {
  declare(library,
          only_calls_others(
              composite<segment_reduce>(
                  "segment_reduce(Tensor data, str reduce, *, Tensor? lengths=None, Tensor? "
                  "indices=None, Tensor? offsets=None, int axis=0, bool unsafe=False, Scalar? "
                  "initial=None) -> Tensor"),
              {"segment_reduce", {{{"segment_reduce"}, is_on_cpu}}}));
  declare(library,
          {.form = kernel<reduce_along>(
               "_segment_reduce(Tensor data, str reduce, Tensor? lengths, Tensor? offsets, int "
               "axis, bool unsafe, Scalar? initial) -> Tensor"),
           .variants = kNoVariants,
           .autograd = kSegmentReduce,
           .autocast = kNoAutocast,
           .batching = "segment_reduce",
           .overrides = AtenOverrides::none("segment_reduce does")});
  declare(library, {.form = kernel<ids_of_rows>(
                        "_segment_ids(Tensor? lengths, Tensor? offsets, SymInt rows) -> Tensor"),
                    .variants = kNoVariants,
                    .autograd = kNotDifferentiable,
                    .autocast = kNoAutocast,
                    .batching = BatchingRule::loop("each example has segments of its own"),
                    .overrides = AtenOverrides::none("only derivatives call it")});
  declare(
      library,
      only_calls_others(
          composite<segment_gradient>(
              "_segment_reduce_gradient(Tensor grad, Tensor output, Tensor data, str reduce, *, "
              "Tensor? lengths, Tensor? offsets, int axis, Scalar? initial) -> Tensor"),
          {"segment_reduce", {{{"_segment_reduce_backward"}, is_worth_segment_gradient}}}));
}

}  // namespace bten::ops
