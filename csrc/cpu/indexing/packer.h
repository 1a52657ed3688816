// Packs the elements that a mask selects, or spreads them back, 64 positions at a time.
#pragma once

#include "cpu/indexing/positions.h"
#include "cpu/shape/moves.h"
#include "cpu/vec/byte_shuffle.h"

namespace bten::cpu::BTEN_ISA {

// For each pattern of a group's bits, the shuffle that packs or spreads it, where an element is
// `Parts` lanes. When spreading, a lane that stays as it is has its top bit set.
template <int Parts, int Group, bool Spread>
inline constexpr auto kPackingShuffles = [] {
  std::array<std::array<uint8_t, Parts * Group>, 1 << Group> shuffles{};
  for (int bits = 0; bits < 1 << Group; ++bits) {
    shuffles[bits].fill(0x80);
    for (int element = 0, packed = 0; element < Group; ++element) {
      if ((bits >> element & 1) == 0) continue;
      for (int lane = element * Parts; lane < (element + 1) * Parts; ++lane, ++packed) {
        shuffles[bits][Spread ? lane : packed] = Spread ? packed : lane;
      }
    }
  }
  return shuffles;
}();

// Each function returns `packed`, advanced past the selected elements.
template <int Width>
struct Packer {
  // Touches only the selected elements.
  template <bool Spread>
  static BTEN_INLINE char* one_by_one(char* dense, char* packed, uint64_t bits) {
    for (; bits != 0; bits &= bits - 1, packed += Width) {
      char* element = dense + int64_t{std::countr_zero(bits)} * Width;
      move_chunk<Width>(Spread ? element : packed, Spread ? packed : element);
    }
    return packed;
  }

  // May touch kWord elements on both sides.
  template <bool Spread>
  static BTEN_INLINE char* by_vector(char* dense, char* packed, uint64_t bits) {
    if constexpr (!kHasByteShuffle || Width > 8) {
      return one_by_one<Spread>(dense, packed, bits);
    } else {
      BTEN_UNROLL
      for (int i = 0; i < kWord; i += kGroup) {
        const uint64_t group = bits >> i & low_bits(kGroup);
        if (i * Width % kCacheLine == 0) {
          prefetch_stream(dense + int64_t{i} * Width);
          prefetch_stream(packed);
        }
        move_group<Spread>(dense + int64_t{i} * Width, packed, group);
        packed += (kGroup <= 8 ? ones_in_byte(group) : std::popcount(group)) * Width;
      }
      return packed;
    }
  }

 private:
  // Whether a group is a whole register, moved in lanes of four bytes.
  static constexpr bool kInFours = kVectorBytes > 16 && Width >= 4;
  static constexpr int kGroup = kInFours ? kVectorBytes / Width : std::min(8, 16 / Width);

  template <bool Spread>
  static BTEN_INLINE void move_group(char* dense, char* packed, uint64_t bits) {
    if constexpr (!kInFours) {
      using Bytes = Vec<uint8_t, kGroup * Width>;
      const auto read = [](const void* from)
                            BTEN_LAMBDA { return resize_bytes<SixteenBytes>(load<Bytes>(from)); };
      const SixteenBytes picks = read(kPackingShuffles<Width, kGroup, Spread>[bits].data());
      SixteenBytes moved = pick_bytes(read(Spread ? packed : dense), picks);
      if (Spread) moved = reinterpret<Signed<SixteenBytes>>(picks) < 0 ? read(dense) : moved;
      store(Spread ? dense : packed, resize_bytes<Bytes>(moved));
    } else {
#if BTEN_AVX512
      // In registers: the forms that compress to memory are slow on AMD processors.
      const auto all = load<__m512i>(dense);
      if constexpr (Spread) {
        const auto next = load<__m512i>(packed);
        store(dense, Width == 4 ? _mm512_mask_expand_epi32(all, bits, next)
                                : _mm512_mask_expand_epi64(all, bits, next));
      } else {
        store(packed, Width == 4 ? _mm512_mask_compress_epi32(all, bits, all)
                                 : _mm512_mask_compress_epi64(all, bits, all));
      }
#elif BTEN_AVX2
      using Fours = Vec<uint32_t>;
      const auto picks = convert<int32_t>(
          load<Like<int8_t, Fours>>(kPackingShuffles<Width / 4, kGroup, Spread>[bits].data()));
      const Fours moved =
          pick_lanes(load<Fours>(Spread ? packed : dense), reinterpret<Fours>(picks));
      store(Spread ? dense : packed, Spread ? (picks < 0 ? load<Fours>(dense) : moved) : moved);
#endif
    }
  }
};

}  // namespace bten::cpu::BTEN_ISA
