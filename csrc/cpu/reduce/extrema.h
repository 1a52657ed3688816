#pragma once

#include "cpu/target.h"

namespace bten::cpu::BTEN_ISA {

// The reductions that keep a maximum or a minimum.
void find_extrema(ReducePlan& plan, Context& context);

}  // namespace bten::cpu::BTEN_ISA
