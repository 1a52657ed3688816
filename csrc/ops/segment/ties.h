// The derivatives of a maximum or a minimum over edges, with no tensor of the edges' size.
//
// The terms that tie for an extreme share its derivative evenly. Three private operators work on
// those terms alone, and the derivative of each is made of the three, so any order follows.
#pragma once

#include "dispatch/derivative.h"

namespace bten::ops {

// As Ties in core/segment_plans.h. Rows are [count, heads, span] and weights [edges, heads], in
// float32 or float64. Without `src` or `dst`, edge e starts or ends at row e.
struct TiedEdges {
  at::Tensor src, dst, at_src, at_dst, scale;
  bool scales_src = true;

  TiedEdges reversed() const { return {dst, src, at_dst, at_src, scale, !scales_src}; }

  // For each target, the sum of weight * x over its ties. `weight` may be undefined.
  at::Tensor sum(const at::Tensor& x, const at::Tensor& weight = {}) const;
  // For each edge and head, the dot product of its source's `a` and its target's `b` over its ties.
  at::Tensor dot(const at::Tensor& a, const at::Tensor& b) const;
  // For each target, `x` divided by the number of its ties, to which `others` may add.
  at::Tensor share(const at::Tensor& x, const at::Tensor& others = {}) const;
};

// `rows` as [count, heads, span], where the heads are its dimensions from 1 up to `weight_dims`.
at::Tensor by_head(const at::Tensor& rows, int64_t weight_dims = 1);

}  // namespace bten::ops
