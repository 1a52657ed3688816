// Rearranges the bytes of a register by a table that is known only at run time.
#pragma once

#include "cpu/vec/simd.h"

namespace bten::cpu::BTEN_ISA {

using SixteenBytes = Vec<uint8_t, 16>;

// Byte i of the result is byte picks[i] of `bytes`. Fast only if kHasByteShuffle.
BTEN_INLINE SixteenBytes pick_bytes(SixteenBytes bytes, SixteenBytes picks) {
#if BTEN_AVX2 || BTEN_AVX512
  return reinterpret<SixteenBytes>(_mm_shuffle_epi8(in_register(bytes), in_register(picks)));
#elif defined(__aarch64__)
  return vqtbl1q_u8(bytes, picks);
#else
  SixteenBytes picked{};
  for (int i = 0; i < 16; ++i) picked[i] = bytes[picks[i] % 16];
  return picked;
#endif
}

#ifdef BTEN_WIDEST
// The same for the four-byte lanes of a whole register.
BTEN_INLINE Vec<uint32_t> pick_lanes(Vec<uint32_t> lanes, Vec<uint32_t> picks) {
  return reinterpret<Vec<uint32_t>>(
#if BTEN_AVX512
      _mm512_permutexvar_epi32(in_register(picks), in_register(lanes)));
#else
      _mm256_permutevar8x32_epi32(in_register(lanes), in_register(picks)));
#endif
}
#endif

// The same for the bytes of a whole register. x86 has one instruction for that only from Ice Lake
// on, and the three or four here still keep up with memory.
class ByteShuffle {
 public:
  using Bytes = Vec<uint8_t>;

  // `in_fours` promises that aligned groups of four bytes stay together.
  BTEN_INLINE ByteShuffle(Bytes picks, bool in_fours) : picks_(picks), in_fours_(in_fours) {}

  BTEN_INLINE Bytes operator()(Bytes bytes) const {
#ifdef BTEN_WIDEST
    using Fours = Vec<uint32_t>;
    if (in_fours_) {
      return reinterpret<Bytes>(
          pick_lanes(reinterpret<Fours>(bytes), reinterpret<Fours>(picks_) >> 2));
    }
    const auto within_sixteens = [](auto from, Bytes picks) BTEN_LAMBDA {
      return reinterpret<Bytes>(BTEN_WIDEST(shuffle_epi8)(from, in_register(picks)));
    };
    const Bytes place = lane_numbers<Bytes>();
#endif
#if BTEN_AVX512
    // Each pair of places fetches the pair that its first byte is in, and that of its second.
    const auto pairs = reinterpret<Vec<uint16_t>>(picks_);
    const __m512i first = _mm512_permutexvar_epi16(in_register(pairs >> 1), in_register(bytes));
    const __m512i second = _mm512_permutexvar_epi16(in_register(pairs >> 9), in_register(bytes));
    const Bytes in_pair = (place & 14) | (picks_ & 1);
    return (place & 1) != 0 ? within_sixteens(second, in_pair) : within_sixteens(first, in_pair);
#elif BTEN_AVX2
    // A pick whose top bit is set gives zero.
    const auto crosses = reinterpret<Bytes>(((picks_ ^ place) & 16) != 0);
    const __m256i swapped = _mm256_permute4x64_epi64(in_register(bytes), 0x4e);
    return within_sixteens(in_register(bytes), picks_ | crosses) |
           within_sixteens(swapped, picks_ | ~crosses);
#else
    return pick_bytes(bytes, picks_);
#endif
  }

 private:
  Bytes picks_;
  [[maybe_unused]] bool in_fours_;
};

}  // namespace bten::cpu::BTEN_ISA
