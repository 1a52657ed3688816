// Simple operations one element at a time, for layouts in which gathering the elements into
// vectors would cost more than the operation does.
#pragma once

#include "cpu/target.h"

namespace bten::cpu::BTEN_ISA {

// False, having done nothing, if the plan is not of that kind.
bool map_singly(const MapPlan& plan, Context& context);

}  // namespace bten::cpu::BTEN_ISA
