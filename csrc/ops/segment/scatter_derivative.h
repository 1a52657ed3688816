// The derivatives of a scatter that combines. An element of `self` is one more term of its place,
// unless it is excluded and some entry reaches that place.
#pragma once

#include "dispatch/derivative.h"
#include "ops/segment/reduction.h"
#include "ops/segment/ties.h"

namespace bten::ops {

// A call of scatter_reduce. Only products and extremes read `self`, `source` and `result`.
struct ScatterCall {
  Sizes sizes, source_sizes;
  int64_t dim;  // counted from the front
  Tensor index, self, source;
  Tensor result;  // may be undefined
  std::string reduce;
  bool include_self;
};

class ScatterDerivative {
 public:
  explicit ScatterDerivative(ScatterCall scatter);

  Tensor self_gradient(const Tensor& grad) const;
  Tensor source_gradient(const Tensor& grad) const;
  // One of the two may be undefined.
  Tensor tangent(const Tensor& of_self, const Tensor& of_source) const;

 private:
  // Something for each term: for those of `self`, and for the entries.
  struct Terms {
    Tensor own, entries;
  };

  bool is_empty() const;
  Terms values() const;
  Tensor result() const;
  Tensor gather(const Tensor& table) const;
  Tensor reduce(const Terms& terms, const std::string& name) const;
  Tensor total(const Terms& masks) const;
  Tensor term_counts(bool with_own = true) const;
  Tensor only_reached(const Tensor& reached, const Tensor& otherwise) const;
  Tensor only_counted(const Tensor& counted, const Tensor& alone) const;
  Terms factors() const;
  Tensor entry_gradient(const Tensor& grad) const;

  std::optional<TiedEdges> tied_rows() const;
  Tensor share_of_rows(const TiedEdges& ties, const Tensor& grad) const;
  Terms ties() const;

  ScatterCall scatter_;
  Reduction how_;
};

const Derivative& scatter_reduce_derivative();
const Derivative& index_reduce_derivative();

}  // namespace bten::ops
