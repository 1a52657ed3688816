#include "cpu/processor.h"

namespace bten::cpu {

bool streams_gain_from_prefetch() {
#ifdef __x86_64__
  return !(__builtin_cpu_is("amdfam19h") && __builtin_cpu_supports("avx512f"));
#else
  return true;
#endif
}

bool has_bfloat16_instructions() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

}  // namespace bten::cpu
