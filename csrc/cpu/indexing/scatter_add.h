#pragma once

#include "cpu/target.h"

namespace bten::cpu::BTEN_ISA {

// scatter_reduce for a sum.
void scatter_add(const IndexPlan& plan, Context& context);

}  // namespace bten::cpu::BTEN_ISA
