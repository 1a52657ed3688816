#include "runtime/processor.h"

namespace bten::cpu {

namespace {

enum class Design { Zen4, Zen5OrLater, Other };

Design design() {
#ifdef __x86_64__
  if (__builtin_cpu_is("amd") && __builtin_cpu_supports("avx512f")) {
    return __builtin_cpu_is("amdfam19h") ? Design::Zen4 : Design::Zen5OrLater;
  }
#endif
  return Design::Other;
}

}  // namespace

bool streams_gain_from_prefetch() {
  return design() != Design::Zen4;
}

bool widens_faster_with_avx2() {
  return design() == Design::Zen4;
}

bool string_moves_are_steady() {
#ifdef __x86_64__
  return !__builtin_cpu_is("amd");
#else
  return true;
#endif
}

int64_t quick_table_bytes() {
  return int64_t{design() == Design::Zen5OrLater ? 32 : 12} << 20;
}

bool onednn_emulates_bfloat16() {
#ifdef __x86_64__
  return !__builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

}  // namespace bten::cpu
