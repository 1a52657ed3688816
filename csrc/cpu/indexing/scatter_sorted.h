#pragma once

#include "cpu/target.h"

namespace bten::cpu::BTEN_ISA {

// scatter_add for narrow floats, with scratch for the entries alone. It sorts them by destination,
// so that each row is summed in float32 registers and rounded once. The indices are already
// checked, and `row` is the inner loop over real numbers.
void add_by_destination(const IndexPlan& plan, const Loop<2>& row, Context& context);

}  // namespace bten::cpu::BTEN_ISA
