// embedding_bag. Its three integer results have the shapes and values of aten's on the CPU, whose
// own derivatives read them under the drop-in.
#include "dispatch/declaration.h"
#include "ops/common/copies.h"
#include "ops/common/shapes.h"
#include "ops/indexing/override_conditions.h"
#include "ops/pointwise/pointwise_op.h"
#include "ops/segment/bags.h"
#include "ops/segment/grouped_edges.h"
#include "ops/segment/reduction.h"
#include "ops/segment/row_operands.h"

namespace bten::ops {

namespace {

// The rows, the bag of each index, the size of each bag, and the row of each maximum.
using BagResults = std::tuple<Tensor, Tensor, Tensor, Tensor>;

class BagLookup {
 public:
  BagLookup(const Tensor& table, const Tensor& indices, const Tensor& offsets, int64_t mode,
            Tensor scales, bool has_last_offset, int64_t padding_row)
      : context_("embedding_bag", table),
        table_(table),
        indices_(indices.dim() == 2 ? indices.reshape_symint({indices.sym_numel()}) : indices),
        offsets_(offsets),
        scales_(std::move(scales)),
        mode_(static_cast<BagMode>(mode)),
        padding_row_(padding_row) {
    context_.on_bad_index = Raises::RuntimeError;
    BTEN_CHECK(context_, mode >= 0 && mode <= 2, "mode has to be 0, 1 or 2, but is ", mode);
    BTEN_CHECK(context_, table.dim() == 2,
               "weight has to be a 2D Tensor, but got Tensor of dimension ", table.dim());
    check_index_vector(context_, indices_, "indices");
    check_index_vector(context_, offsets, "offsets");
    bags_ = offsets.sym_numel() - (has_last_offset ? 1 : 0);
    BTEN_CHECK(context_, bags_.sym_ge(0).expect_true(__FILE__, __LINE__),
               "include_last_offset: number of offset should be at least 1");
    how().check_takes(context_, table.scalar_type());
    if (scales_.defined()) check_scales();
  }

  BagResults run(bool needs_gradient) {
    const ScalarType integers = at::promoteTypes(indices_.scalar_type(), offsets_.scalar_type());
    const Tensor out = context_.allocate({bags_, table_.sym_size(1)}, table_.scalar_type());
    const Tensor ids = context_.allocate({leaves_out_ids() ? 0 : indices_.sym_numel()}, integers);
    const bool is_bare_sum = mode_ == BagMode::Sum && !needs_gradient;
    const Tensor sizes = context_.allocate({is_bare_sum ? offsets_.sym_numel() : bags_}, integers);
    const Tensor winners =
        context_.allocate((mode_ == BagMode::Max ? out : sizes).sym_sizes(), integers);
    if (context_.is_meta()) return {out, ids, sizes, winners};

    const GroupedEdges groups{checked_offsets(), {}, contiguous(context_, indices_)};
    check_values(context_, groups.rows, "indices", {.bound = table_.size(0)});
    if (mode_ == BagMode::Sum) fill_with(context_, sizes, 0);
    if (bags_ == 0) {
      fill_with(context_, ids, 0);
    } else {
      reduce(groups, out, sizes, winners);
      // Without the last offset, so that any index after it counts as one of the last bag.
      const SegmentIdsPlan plan{index_array(ids), ids.numel(), index_array(groups.offsets),
                                out.size(0) - 1};
      if (plan.count != 0) context_.run(&Backend::segment_ids, plan);
    }
    if (mode_ != BagMode::Max) copy_into(context_, winners, sizes);
    return {out, ids, sizes, winners};
  }

 private:
  Reduction how() const {
    return {mode_ == BagMode::Max ? Combine::Max : Combine::Sum, mode_ == BagMode::Mean};
  }
  void check_scales() const {
    BTEN_CHECK(context_, mode_ == BagMode::Sum,
               "per_sample_weights only supported with mode='sum'");
    context_.check_supported(scales_);
    context_.check_device(scales_, "per_sample_weights");
    context_.check_same_dtype(table_, scales_, "per_sample_weights");
    BTEN_CHECK(context_,
               scales_.dim() == 1 && expect_equal(scales_.sym_numel(), indices_.sym_numel()),
               "per_sample_weights has shape ", scales_.sym_sizes(), ", but there are ",
               indices_.sym_numel(), " indices");
  }

  // As aten does where it calls FBGEMM.
  bool leaves_out_ids() const {
    const ScalarType type = table_.scalar_type();
    return mode_ == BagMode::Sum && padding_row_ < 0 &&
           (type == at::kFloat || type == at::kHalf || type == at::kBFloat16) &&
           surely_equal(table_.sym_stride(1), 1) &&
           (!scales_.defined() || surely_equal(scales_.sym_stride(0), 1));
  }

  // With the end of the last bag.
  Tensor checked_offsets() {
    const int64_t count = indices_.numel(), given = offsets_.numel();
    Tensor all = context_.allocate({bags_ + 1}, at::kLong);
    fill_with(context_, all, count);
    if (given == 0) return all;
    cast_into(context_, all.narrow(0, 0, given), offsets_);
    if (all.is_cpu()) {
      const int64_t first = *all.const_data_ptr<int64_t>();
      BTEN_CHECK(context_, first == 0, "offsets[0] has to be 0, but is ", first);
    } else {
      check_values(context_, all.narrow(0, 0, 1), "offsets", {.bound = 1});
    }
    check_values(context_, all, "offsets", {.bound = count + 1, .rising = true});
    return all;
  }

  void reduce(const GroupedEdges& groups, const Tensor& out, const Tensor& sizes,
              const Tensor& winners) {
    RowOperands operands(context_, out.scalar_type());
    // Rows of no columns still have to be counted.
    const bool has_columns = out.numel() != 0;
    const Tensor rows = has_columns ? out : context_.allocate({bags_, 1}, out.scalar_type());
    SegmentPlan plan = plan_over(context_, groups, rows);
    how().apply_to(plan);
    plan.if_empty =
        operands.constant_rows({context_, at::Scalar(0), out.scalar_type()}, plan.columns);
    plan.table = has_columns ? operands.rows(table_) : plan.if_empty;
    plan.table_rows = table_.size(0);
    plan.weights = operands.rows(scales_);
    plan.skipped_row = padding_row_;
    if (mode_ != BagMode::Sum) plan.sizes = index_array(sizes);
    if (mode_ == BagMode::Max && has_columns) plan.winners = index_array(winners);
    context_.run(&Backend::reduce_segments, plan);
  }

  OpContext context_;
  Tensor table_, indices_, offsets_, scales_;
  BagMode mode_;
  int64_t padding_row_;
  SymInt bags_;
};

BagResults look_up_bags(const Tensor& weight, const Tensor& indices, const Tensor& offsets, bool,
                        int64_t mode, bool, const std::optional<Tensor>& per_sample_weights,
                        bool include_last_offset, int64_t padding_idx, bool needs_gradient) {
  return BagLookup(weight, indices, offsets, mode, per_sample_weights.value_or(Tensor()),
                   include_last_offset, padding_idx)
      .run(needs_gradient);
}

BagResults padded_embedding_bag(const Tensor& weight, const Tensor& indices, const Tensor& offsets,
                                bool scale_grad_by_freq, int64_t mode, bool sparse,
                                const std::optional<Tensor>& per_sample_weights,
                                bool include_last_offset, std::optional<int64_t> padding_idx) {
  int64_t padding_row = -1;
  if (padding_idx && weight.dim() == 2) {
    const SymInt rows = weight.sym_size(0);
    TORCH_CHECK(*padding_idx >= -rows && *padding_idx < rows,
                "bten::embedding_bag: padding_idx must be within the number of embeddings, ", rows,
                ", but got ", *padding_idx);
    padding_row =
        *padding_idx >= 0 ? *padding_idx : (rows + *padding_idx).guard_int(__FILE__, __LINE__);
  }
  const bool needs_gradient = weight.requires_grad() || weight._fw_grad(0).defined() ||
                              (per_sample_weights && per_sample_weights->requires_grad());
  const auto results = call_with(
      "_embedding_bag", {weight, indices, offsets, scale_grad_by_freq, mode, sparse,
                         per_sample_weights, include_last_offset, padding_row, needs_gradient});
  return {results[0].toTensor(), results[1].toTensor(), results[2].toTensor(),
          results[3].toTensor()};
}

BagResults embedding_bag(const Tensor& weight, const Tensor& indices, const Tensor& offsets,
                         bool scale_grad_by_freq, int64_t mode, bool sparse,
                         const std::optional<Tensor>& per_sample_weights,
                         bool include_last_offset) {
  return padded_embedding_bag(weight, indices, offsets, scale_grad_by_freq, mode, sparse,
                              per_sample_weights, include_last_offset, std::nullopt);
}

// A sparse gradient is aten's, which would count any index that follows the last offset.
bool has_matching_gradient(Arguments arguments) {
  const Tensor &indices = arguments[1].toTensor(), &offsets = arguments[2].toTensor();
  const bool may_differ =
      arguments[5].toBool() && arguments[7].toBool() && offsets.dim() == 1 && offsets.numel() > 0;
  return indices.is_cpu() && (!may_differ || offsets[-1].item<int64_t>() == indices.numel());
}

template <bool NeedsGradient>
void say_if_gradient_is_needed(torch::jit::Stack& arguments) {
  arguments.emplace_back(NeedsGradient);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(bten, library) {
  const std::string tensors = "(Tensor weight, Tensor indices, Tensor offsets, ";
  const std::string options =
      "bool scale_grad_by_freq, int mode, bool sparse, Tensor? per_sample_weights, bool "
      "include_last_offset, ";
  const std::string results = ") -> (Tensor, Tensor, Tensor, Tensor)";
  declare(library,
          {only_calls_others(composite<embedding_bag>(
               "embedding_bag" + tensors +
               "bool scale_grad_by_freq=False, int mode=0, bool sparse=False, Tensor? "
               "per_sample_weights=None, bool include_last_offset=False" +
               results)),
           only_calls_others(composite<padded_embedding_bag>(
               "embedding_bag.padding_idx" + tensors + options + "int? padding_idx" + results))});
  declare(library,
          {.form = kernel<look_up_bags>("_embedding_bag" + tensors + options +
                                        "int padding_idx, bool needs_gradient" + results),
           .variants = kNoVariants,
           .autograd = embedding_bag_derivative(),
           .autocast = kNoAutocast,
           .batching = BatchingRule::loop("each example has bags or a table of its own"),
           .overrides = {
               "embedding_bag",
               {{{"_embedding_bag"}, has_matching_gradient, say_if_gradient_is_needed<true>},
                {{"_embedding_bag_forward_only"}, is_on_cpu, say_if_gradient_is_needed<false>}}}});
}

}  // namespace bten::ops
