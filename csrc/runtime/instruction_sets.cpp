#include "runtime/instruction_sets.h"

#include <c10/util/Exception.h>

#include <cstdlib>

#ifdef __x86_64__
#include <cpuid.h>
#endif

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

#ifdef __x86_64__
// Clang 14's __builtin_cpu_supports does not know it.
bool has_f16c() {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  return __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_F16C) != 0;
}
#endif

std::vector<InstructionSet> detect() {
  std::vector<InstructionSet> sets{{"baseline", &baseline::kBackend}};
#ifdef __x86_64__
  // cpu/target.h compiles for the same features. A virtual machine may hide any one of them.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && has_f16c() &&
      __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2") &&
      __builtin_cpu_supports("popcnt")) {
    sets.push_back({"avx2", &avx2::kBackend});
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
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
