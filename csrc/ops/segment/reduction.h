// The `reduce` argument of the segment operators.
#pragma once

#include "ops/common/fill_value.h"

namespace bten::ops {

struct Reduction {
  // "sum", "mean", "prod", "amax" or "amin"; or as aten allows, "max" or "min".
  static Reduction named(const OpContext& context, std::string_view name);

  bool is_extreme() const { return combine == Combine::Max || combine == Combine::Min; }
  // Raises if it has no meaning for elements of `type`.
  void check_takes(const OpContext& context, ScalarType type) const;
  // What leaves any element of `type` as it is.
  FillValue identity(const OpContext& context, ScalarType type) const;

  // Sets how `plan` combines its terms.
  void apply_to(SegmentPlan& plan) const;

  Combine combine;
  bool is_mean = false;
};

}  // namespace bten::ops
