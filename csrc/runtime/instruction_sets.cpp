#include "runtime/instruction_sets.h"

#include <c10/util/Exception.h>

#include <cstdlib>

namespace bten::cpu {

namespace baseline {
extern const Backend kBackend;
}
namespace avx2 {
extern const Backend kBackend;
}
namespace avx512 {
extern const Backend kBackend;
}

namespace {

std::vector<InstructionSet> detect() {
  std::vector<InstructionSet> sets{{"baseline", &baseline::kBackend}};
#ifdef __x86_64__
  // cpu/target.h compiles for the same features.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi2")) {
    sets.push_back({"avx2", &avx2::kBackend});
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl")) {
      sets.push_back({"avx512", &avx512::kBackend});
    }
  }
#endif
  return sets;
}

const InstructionSet& choose() {
  const auto& sets = supported_instruction_sets();
  const char* wanted = std::getenv("BTEN_CPU_ISA");
  if (wanted == nullptr || *wanted == '\0') return sets.back();
  std::string names;
  for (const InstructionSet& set : sets) {
    if (set.name == wanted) return set;
    names += (names.empty() ? "" : ", ") + set.name;
  }
  TORCH_CHECK(false, "bten: BTEN_CPU_ISA is '", wanted, "', but this processor runs: ", names);
}

}  // namespace

const std::vector<InstructionSet>& supported_instruction_sets() {
  static const std::vector<InstructionSet> sets = detect();
  return sets;
}

const InstructionSet& chosen_instruction_set() {
  static const InstructionSet& set = choose();
  return set;
}

}  // namespace bten::cpu
