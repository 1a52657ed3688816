// The rule that grows and shrinks a loss scale.
#pragma once

#include "core/plans.h"
#include "core/predicates.h"

namespace bten {

BTEN_INLINE void step_loss_scale(const UpdateScalePlan& plan) {
  float scale = read_unaligned(plan.scale);
  int32_t tracker = 0;
  if (read_unaligned(plan.found_inf) != 0) {
    scale = static_cast<float>(scale * plan.backoff_factor);
  } else {
    const auto clean_steps =
        static_cast<int32_t>(static_cast<uint32_t>(read_unaligned(plan.tracker)) + 1U);
    if (clean_steps == plan.growth_interval) {
      const auto grown = static_cast<float>(scale * plan.growth_factor);
      if (is_of_class<Class::Finite>(grown)) scale = grown;
    } else {
      tracker = clean_steps;
    }
  }
  write_unaligned(plan.scale_out, scale);
  write_unaligned(plan.tracker_out, tracker);
}

}  // namespace bten
