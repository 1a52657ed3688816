// An index that has a value for every element that it moves, as in gather and scatter.
#pragma once

#include "ops/common/fill_value.h"

namespace bten::ops {

// `dim` is counted from the front, and the tensors outlive it.
class ElementIndex {
 public:
  // Checks `index` against the sizes of `table`, and has `context` refuse negative values.
  ElementIndex(OpContext& context, const Tensor& table, int64_t dim, const Tensor& index);

  // aten takes an empty index with any shape and dtype.
  bool is_empty() const { return is_empty_; }
  void check_source(const Tensor& table, const Tensor& src) const;

  void gather(const Tensor& table, const Tensor& data) const;
  void scatter(const Tensor& table, const Tensor& src, std::optional<Combine> combine) const;
  void scatter(const Tensor& table, const FillValue& value, std::optional<Combine> combine) const;

 private:
  OpContext& context_;
  int64_t dim_;
  const Tensor& index_;
  bool is_empty_;
};

// The sizes of a table in which to count the entries for each place, and the index to count. Both
// have size 1 where `index` is expanded over the whole of a dimension, so each row counts once.
std::pair<Sizes, Tensor> places_to_count(SymIntArrayRef table, int64_t dim, Tensor index);

// The part of `src` that `index` reaches, and a gradient of that part as one of all `src`.
Tensor reached_part(const Tensor& src, const Tensor& index);
Tensor padded_to_source(const Tensor& grad, SymIntArrayRef sizes);

}  // namespace bten::ops
