// Masks as words of bits, and bits as lists of positions.
#pragma once

#include "cpu/vec/simd.h"

namespace bten::cpu::BTEN_ISA {

// The positions of a mask that one word of bits describes.
inline constexpr int kWord = 64;

// Without an instruction for it, a table is quicker. NEON's would go through a vector and back.
BTEN_INLINE int64_t ones_in_byte(uint64_t byte) {
#if BTEN_AVX2 || BTEN_AVX512
  return std::popcount(byte);
#else
  static constexpr auto kOnes = [] {
    std::array<uint8_t, 256> ones{};
    for (unsigned i = 0; i < ones.size(); ++i) ones[i] = std::popcount(i);
    return ones;
  }();
  return kOnes[byte];
#endif
}

// A bit for each nonzero byte among the first `count`, at most kWord.
BTEN_INLINE uint64_t nonzero_bits(const char* mask, int64_t count = kWord) {
  using V = Vec<uint8_t>;
#ifdef __aarch64__
  if (count >= kWord) {
    // Each byte keeps its own bit, and neighbours are added until eight bytes are left.
    const V own = splat<V>(1) << (lane_numbers<V>() & 7);
    const auto kept = [=](int i) BTEN_LAMBDA { return load<V>(mask + i) != 0 ? own : V{}; };
    const V quarters = vpaddq_u8(vpaddq_u8(kept(0), kept(16)), vpaddq_u8(kept(32), kept(48)));
    return vgetq_lane_u64(vreinterpretq_u64_u8(vpaddq_u8(quarters, quarters)), 0);
  }
#endif
  uint64_t bits = 0;
  for (int i = 0; i < kWord; i += kVectorBytes) {
    const int64_t left = count - i;
    if (left <= 0) break;
    const V bytes = left >= kVectorBytes ? load<V>(mask + i) : load_first<V>(mask + i, left);
    bits |= lane_bits(bytes != 0) << i;
  }
  return bits;
}

BTEN_INLINE int64_t count_nonzero(const char* mask, int64_t count) {
  using Counts = Vec<uint8_t>;
  constexpr int64_t kMostWords = 255 / (kWord / kVectorBytes);  // before a count overflows
  int64_t zeros = 0, i = 0;
  while (i + kWord <= count) {
    Counts counts{};
    for (const int64_t end = std::min(count, i + kMostWords * kWord); i + kWord <= end;
         i += kWord) {
      BTEN_UNROLL
      for (int v = 0; v < kWord; v += kVectorBytes) {
        counts -= reinterpret<Counts>(load<Counts>(mask + i + v) == 0);
      }
    }
    auto sums = reinterpret<Vec<uint64_t>>(counts);
    sums = (sums & 0x00ff00ff00ff00ff) + (sums >> 8 & 0x00ff00ff00ff00ff);
    uint64_t four_sums = 0;
    for (int lane = 0; lane < kLanes<decltype(sums)>; ++lane) four_sums += sums[lane];
    zeros += static_cast<int64_t>(four_sums * 0x0001000100010001 >> 48);
  }
  return i - zeros + std::popcount(nonzero_bits(mask + i, count - i));
}

inline constexpr auto kSetBitsOfByte = [] {
  std::array<std::array<uint16_t, 8>, 256> table{};
  for (int byte = 0; byte < 256; ++byte) {
    for (int bit = 0, count = 0; bit < 8; ++bit) {
      if ((byte >> bit & 1) != 0) table[byte][count++] = bit;
    }
  }
  return table;
}();

// Some of the positions in [0, Most), in order.
template <int64_t Most>
struct Positions {
  // Keeps those of [0, length) whose bits are set. word(i) has the bits from position i on, and
  // none past `length`.
  template <class Word>
  BTEN_INLINE void list(int64_t length, const Word& word) {
    using Eight = Vec<uint16_t, 8>;
    uint16_t* next = at;
    for (int64_t i = 0; i < length; i += kWord) {
      const uint64_t bits = word(i);
      if (bits == 0) continue;
      auto first = splat<Eight>(static_cast<uint16_t>(i));
      BTEN_UNROLL
      for (int bit = 0; bit < kWord; bit += 8, first += 8) {
        const uint64_t byte = bits >> bit & 0xff;
        store(next, load<Eight>(kSetBitsOfByte[byte].data()) + first);
        next += ones_in_byte(byte);
      }
    }
    count = next - at;
  }

  BTEN_INLINE void list_nonzero(const char* mask, int64_t length) {
    list(length, [=](int64_t i) BTEN_LAMBDA { return nonzero_bits(mask + i, length - i); });
  }

  int64_t count = 0;
  uint16_t at[Most + 8];
};

}  // namespace bten::cpu::BTEN_ISA
