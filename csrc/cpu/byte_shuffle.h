// Rearranges the bytes of a register by a table that is known only at run time.
#pragma once

#include "cpu/simd.h"

namespace bten::cpu::BTEN_ISA {

// AVX2 cannot move bytes between the halves of its registers.
inline constexpr int kShuffleBytes = BTEN_AVX512 ? 64 : 16;
using ShuffleBytes = Vec<uint8_t, kShuffleBytes>;

// Byte i of the result is byte picks[i] of `bytes`. Fast only if kHasByteShuffle.
BTEN_INLINE ShuffleBytes shuffle_bytes(ShuffleBytes bytes, ShuffleBytes picks) {
#if BTEN_AVX512
  return reinterpret<ShuffleBytes>(_mm512_permutexvar_epi8(in_register(picks), in_register(bytes)));
#elif BTEN_AVX2
  return reinterpret<ShuffleBytes>(_mm_shuffle_epi8(in_register(bytes), in_register(picks)));
#elif defined(__aarch64__)
  return vqtbl1q_u8(bytes, picks);
#else
  ShuffleBytes picked{};
  for (int i = 0; i < kShuffleBytes; ++i) picked[i] = bytes[picks[i] % kShuffleBytes];
  return picked;
#endif
}

}  // namespace bten::cpu::BTEN_ISA
