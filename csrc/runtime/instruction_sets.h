// Chooses among the builds of the CPU kernels.
#pragma once

#include <string>
#include <vector>

#include "core/backend.h"

namespace bten::cpu {

struct InstructionSet {
  std::string name;
  const Backend* backend;
};

// Those that this processor can run, slowest first.
const std::vector<InstructionSet>& supported_instruction_sets();

// The one that BTEN_CPU_ISA names, or else the fastest.
const InstructionSet& chosen_instruction_set();

}  // namespace bten::cpu
