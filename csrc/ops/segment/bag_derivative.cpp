// The derivatives of embedding_bag. A lookup is an edge from a row of the table to a bag.
#include <ATen/ops/embedding_backward.h>

#include "dispatch/declaration.h"
#include "ops/common/shapes.h"
#include "ops/indexing/override_conditions.h"
#include "ops/segment/bags.h"

namespace bten::ops {

namespace {

class Lookups {
 public:
  Lookups(const Tensor& indices, Tensor offsets, int64_t padding_row)
      : rows_(indices.reshape_symint({indices.sym_numel()})),
        offsets_(std::move(offsets)),
        padding_row_(padding_row) {}

  Tensor dense_gradient(const Tensor& per_bag, const SymInt& table_rows, const Tensor& scales,
                        bool by_frequency) const {
    Tensor table =
        call("gather_reduce", with_spare_bag(per_bag), bags(), rows_, table_rows,
             or_none(scales.defined() ? cast_to(scales.conj(), per_bag.scalar_type()) : scales),
             by_frequency ? "mean" : "sum");
    if (padding_row_ >= 0 && padding_row_ < table_rows) {
      // Not through a view, which of a sharded table would be a copy.
      call("index_fill_.int_Scalar", table, 0, rows_.new_full({1}, padding_row_, at::kLong), 0);
    }
    return table;
  }

  Tensor sparse_gradient(const Tensor& per_bag, const SymInt& table_rows, const Tensor& scales,
                         bool by_frequency) const {
    Tensor each = call("index_select", with_spare_bag(per_bag), 0, bags());
    if (scales.defined()) each = times(each, scales.conj().unsqueeze(1));
    return at::embedding_backward_symint(each, rows_, table_rows, padding_row_, by_frequency, true);
  }

  Tensor sample_weight_gradient(const Tensor& grad, const Tensor& table) const {
    const Tensor dots = call("gather_dot", table.conj(), rows_, with_spare_bag(grad), bags());
    return padding_row_ < 0 ? dots : call("masked_fill.Scalar", dots, rows_.eq(padding_row_), 0);
  }

 private:
  // A lookup after the last offset is in the last bag or, if that offset ends it, in a spare one.
  Tensor bags() const {
    if (surely_equal(offsets_.sym_numel(), 0))
      return zeros_to_scatter_into(rows_, rows_.sym_sizes());
    return call("_segment_ids", c10::IValue(), offsets_, rows_.sym_numel());
  }

  Tensor with_spare_bag(const Tensor& per_bag) const {
    const SymInt count = per_bag.sym_size(0);
    if (surely_equal(count, offsets_.sym_numel()) && !surely_equal(count, 0)) return per_bag;
    return call("cat",
                std::vector{per_bag, zeros_to_scatter_into(per_bag, {1, per_bag.sym_size(1)})});
  }

  Tensor rows_, offsets_;
  int64_t padding_row_;
};

Tensor zero_where_empty(const Tensor& per_bag, const Tensor& sizes) {
  return call("masked_fill.Scalar", per_bag, sizes.eq(0).unsqueeze(1), 0);
}

// It takes what aten's _embedding_bag_backward takes.
Tensor table_gradient(const Tensor& grad, const Tensor& indices, const Tensor& offsets,
                      const Tensor&, const Tensor& sizes, const Tensor& winners, SymInt rows,
                      bool by_frequency, int64_t mode, bool sparse,
                      const std::optional<Tensor>& given_scales, int64_t padding_row) {
  if (static_cast<BagMode>(mode) == BagMode::Max) {
    TORCH_CHECK(!sparse, "bten::embedding_bag: mode max has no sparse gradient");
    const Tensor zeros = zeros_to_scatter_into(grad, {rows, grad.sym_size(1)});
    if (surely_equal(rows, 0)) return zeros.clone();
    return call("scatter_add", zeros, 0, winners, zero_where_empty(grad, sizes));
  }
  const Tensor per_bag = static_cast<BagMode>(mode) == BagMode::Sum
                             ? grad
                             : over(in_compute_type(grad), sizes.clamp_min(1).unsqueeze(1));
  const Lookups lookups(indices, offsets, padding_row);
  const Tensor scales = given_scales.value_or(Tensor());
  const ScalarType type = grad.scalar_type();
  if (sparse) return lookups.sparse_gradient(cast_to(per_bag, type), rows, scales, by_frequency);
  return cast_to(lookups.dense_gradient(per_bag, rows, scales, by_frequency), type);
}

// Likewise for _embedding_bag_per_sample_weights_backward.
Tensor sample_weight_gradient(const Tensor& grad, const Tensor& table, const Tensor& indices,
                              const Tensor& offsets, const Tensor&, int64_t, int64_t padding_row) {
  return Lookups(indices, offsets, padding_row).sample_weight_gradient(grad, table);
}

c10::IValue gradient_of_table(const AutogradContext& saved, const Tensor& grad) {
  return table_gradient(grad, saved.tensor("indices"), saved.tensor("offsets"), {},
                        saved.tensor("result2"), saved.tensor("result3"), saved.sizes("weight")[0],
                        saved["scale_grad_by_freq"].toBool(), saved["mode"].toInt(),
                        saved["sparse"].toBool(), saved.optional("per_sample_weights"),
                        saved["padding_idx"].toInt());
}

c10::IValue gradient_of_scales(const AutogradContext& saved, const Tensor& grad) {
  return Lookups(saved.tensor("indices"), saved.tensor("offsets"), saved["padding_idx"].toInt())
      .sample_weight_gradient(grad, saved.tensor("weight"));
}

Tensor tangent_of_bags(const AutogradContext& saved) {
  const Tensor of_table = saved.tangent("weight"), of_scales = saved.tangent("per_sample_weights");
  if (static_cast<BagMode>(saved["mode"].toInt()) == BagMode::Max) {
    if (surely_equal(of_table.sym_size(0), 0)) return saved.tensor("result").clone();
    return zero_where_empty(call("gather", of_table, 0, saved["result3"]), saved.tensor("result2"));
  }
  const auto look_up = [&](const Tensor& table, const Tensor& scales) {
    return call("_embedding_bag", table, saved["indices"], saved["offsets"], false, saved["mode"],
                false, or_none(scales), saved["include_last_offset"], saved["padding_idx"], true);
  };
  return sum_of(
      of_table.defined() ? look_up(of_table, saved.optional("per_sample_weights")) : of_table,
      of_scales.defined() ? look_up(saved.tensor("weight"), of_scales) : of_scales);
}

// aten makes a sparse gradient with operators that the drop-in takes anyway.
bool is_dense(Arguments arguments) {
  return !arguments[9].toBool();
}

}  // namespace

const Derivative& embedding_bag_derivative() {
  static const Derivative derivative{
      {{"weight",
        {"indices", "offsets", "per_sample_weights", "result2", "result3"},
        gradient_of_table},
       {"per_sample_weights", {"weight", "indices", "offsets"}, gradient_of_scales}},
      tangent_of_bags};
  return derivative;
}

TORCH_LIBRARY_FRAGMENT(bten, library) {
  declare(library,
          only_calls_others(
              composite<table_gradient>(
                  "_embedding_bag_gradient(Tensor grad, Tensor indices, Tensor offsets, Tensor "
                  "offset2bag, Tensor bag_size, Tensor maximum_indices, SymInt num_weights, bool "
                  "scale_grad_by_freq, int mode, bool sparse, Tensor? per_sample_weights, int "
                  "padding_idx) -> Tensor"),
              {"embedding_bag", {{{"_embedding_bag_backward"}, all_of<is_on_cpu, is_dense>}}}));
  declare(library,
          only_calls_others(
              composite<sample_weight_gradient>(
                  "_per_sample_weights_gradient(Tensor grad, Tensor weight, Tensor indices, Tensor "
                  "offsets, Tensor offset2bag, int mode, int padding_idx) -> Tensor"),
              {"embedding_bag", {{{"_embedding_bag_per_sample_weights_backward"}, is_on_cpu}}}));
}

}  // namespace bten::ops
