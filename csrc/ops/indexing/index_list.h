// The `indices` argument of advanced indexing: index tensors, masks and gaps.
#pragma once

#include <ATen/core/List.h>

#include "ops/indexing/selection.h"

namespace bten::ops {

using Indices = c10::List<std::optional<Tensor>>;

class IndexList {
 public:
  // Validates `indices` against `table`, and brings CPU indices to its device.
  IndexList(OpContext& context, const Tensor& table, const Indices& indices);

  bool has_mask() const;

  // Replaces any tensor that writing to `table` could change.
  void move_apart_from(const Tensor& table);

  // Whether the only tensor is a mask, as the next three functions require.
  bool is_lone_mask() const { return selectors_.size() == 1 && has_mask(); }
  // With dimensions added to broadcast to the table.
  Tensor lone_mask() const;
  // The selection's sizes when that mask selects `elements` elements in all.
  Sizes lone_mask_sizes(int64_t elements) const;
  // Whether `values` is contiguous, and could be the whole selection with nothing broadcast.
  bool is_packed(const Tensor& values) const;

  // Lists the positions of each mask, which waits for a GPU.
  Selection select() const;
  // On Meta: as if the masks had these numbers of positions.
  Selection select_counted(SymIntArrayRef mask_counts) const;

 private:
  template <class ListPositions>
  Selection select_with(const ListPositions& list_positions) const;

  OpContext& context_;
  const Tensor& table_;
  c10::SmallVector<Selector, 2> selectors_;  // a mask stands in for its positions
};

bool is_mask(const Tensor& index);

}  // namespace bten::ops
