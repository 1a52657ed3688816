// The entries of the back-end table (core/backend.h), for one instruction set.
#pragma once

#include "cpu/target.h"

namespace bten::cpu::BTEN_ISA {

BTEN_FOR_EACH_ENTRY(BTEN_DECLARE_ENTRY)

extern const Backend kBackend;

// threads_for, for work that writes the call's output.
inline int writers_for(int64_t bytes, int64_t parts, const Context& context) {
  return context.output_overlaps_itself ? 1 : threads_for(bytes, parts);
}

}  // namespace bten::cpu::BTEN_ISA
