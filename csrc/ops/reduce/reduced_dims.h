// The dimensions that a reduction removes, and the loops over them.
#pragma once

#include "dispatch/derivative.h"
#include "ops/common/op_context.h"

namespace bten::ops {

class ReducedDims {
 public:
  // No dimensions, or an empty list of them, means all.
  ReducedDims(const OpContext& context, SymIntArrayRef sizes, at::OptionalIntArrayRef dims);
  // Those of the call that a derivative is for.
  explicit ReducedDims(const AutogradContext& saved);
  static ReducedDims none(const OpContext& context, SymIntArrayRef sizes);

  Sizes result_sizes(bool keepdim) const;
  std::vector<int64_t> list() const;
  // For each output.
  SymInt terms() const;

  // Fills in the loops of `plan`, whose outputs are contiguous.
  void describe(ReducePlan& plan, const Tensor& self) const;

 private:
  SymIntArrayRef sizes_;
  std::bitset<kMaxRank> is_reduced_;
};

}  // namespace bten::ops
