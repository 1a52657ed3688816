#pragma once

#include "cpu/target.h"

namespace bten::cpu::BTEN_ISA {

// Sums and products of narrow floats, with scratch for the entries alone. It sorts them by
// destination, so that each row is combined in float32 registers and rounded once. `row` is the
// inner loop, which for a sum goes over real numbers.
void combine_by_destination(const IndexPlan& plan, const Loop<2>& row, Context& context);

}  // namespace bten::cpu::BTEN_ISA
