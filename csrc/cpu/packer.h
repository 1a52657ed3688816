// Packs the elements that a mask selects, or spreads them back, 64 positions at a time.
#pragma once

#include "cpu/byte_shuffle.h"
#include "cpu/moves.h"

namespace bten::cpu::BTEN_ISA {

// The positions of a mask that one word of bits describes.
inline constexpr int kWord = 64;

// A bit for each nonzero byte among the first `count`, at most kWord.
BTEN_INLINE uint64_t nonzero_bits(const char* mask, int64_t count = kWord) {
  using V = Vec<uint8_t>;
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
  int64_t total = 0, i = 0;
  for (; i + kWord <= count; i += kWord) total += std::popcount(nonzero_bits(mask + i));
  return total + std::popcount(nonzero_bits(mask + i, count - i));
}

// For each pattern of a group's bits, the byte shuffle that packs or spreads it. When spreading,
// a byte that stays as it is has its top bit set.
template <int Width, int Group, bool Spread>
inline constexpr auto kPackingShuffles = [] {
  std::array<std::array<uint8_t, 16>, 1 << Group> shuffles{};
  for (int bits = 0; bits < 1 << Group; ++bits) {
    shuffles[bits].fill(0x80);
    for (int lane = 0, packed = 0; lane < Group; ++lane) {
      if ((bits >> lane & 1) == 0) continue;
      for (int byte = lane * Width; byte < (lane + 1) * Width; ++byte, ++packed) {
        shuffles[bits][Spread ? byte : packed] = Spread ? packed : byte;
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

  // May touch kWord elements on both sides. Packing can be done in place.
  template <bool Spread>
  static BTEN_INLINE char* by_vector(char* dense, char* packed, uint64_t bits) {
    if constexpr (!kHasByteShuffle || Width > 8) {
      return one_by_one<Spread>(dense, packed, bits);
    } else {
      BTEN_UNROLL
      for (int i = 0; i < kWord; i += kGroup) {
        const uint64_t group = bits >> i & low_bits(kGroup);
        if (i * Width % kCacheLine == 0) prefetch_stream(dense + int64_t{i} * Width);
        move_group<Spread>(dense + int64_t{i} * Width, packed, group);
        packed += int64_t{std::popcount(group)} * Width;
      }
      return packed;
    }
  }

 private:
#if BTEN_AVX512
  static constexpr int kGroup = kVectorBytes / Width;

  // In registers: the forms that compress to memory are slow on AMD processors.
  template <bool Spread>
  static BTEN_INLINE void move_group(char* dense, char* packed, uint64_t bits) {
    const auto all = load<__m512i>(dense);
#define BTEN_MOVE_GROUP(lane)                                                     \
  if constexpr (8 * Width == (lane) && Spread) {                                  \
    store(dense, _mm512_mask_expand_epi##lane(all, bits, load<__m512i>(packed))); \
  } else if constexpr (8 * Width == (lane)) {                                     \
    store(packed, _mm512_mask_compress_epi##lane(all, bits, all));                \
  }
    BTEN_MOVE_GROUP(8) BTEN_MOVE_GROUP(16) BTEN_MOVE_GROUP(32) BTEN_MOVE_GROUP(64)
#undef BTEN_MOVE_GROUP
  }
#else
  static constexpr int kGroup = std::min(8, 16 / Width);

  template <bool Spread>
  static BTEN_INLINE void move_group(char* dense, char* packed, uint64_t bits) {
    using Bytes = Vec<uint8_t, kGroup * Width>;
    const auto picks = load<ShuffleBytes>(kPackingShuffles<Width, kGroup, Spread>[bits].data());
    const auto all = resize_bytes<ShuffleBytes>(load<Bytes>(dense));
    if constexpr (Spread) {
      const auto spread = shuffle_bytes(resize_bytes<ShuffleBytes>(load<Bytes>(packed)), picks);
      store(dense,
            resize_bytes<Bytes>(reinterpret<Signed<ShuffleBytes>>(picks) < 0 ? all : spread));
    } else {
      store(packed, resize_bytes<Bytes>(shuffle_bytes(all, picks)));
    }
  }
#endif
};

// Packs the offsets of an OffsetBuffer in place: call it for each word in turn.
class OffsetPacker {
 public:
  explicit OffsetPacker(int64_t* offsets) : first_(offsets), dense_(offsets), packed_(offsets) {}

  BTEN_INLINE void keep(uint64_t bits) {
    char* end = Packer<8>::by_vector<false>(reinterpret_cast<char*>(dense_),
                                            reinterpret_cast<char*>(packed_), bits);
    packed_ = reinterpret_cast<int64_t*>(end);
    dense_ += kWord;
  }

  BTEN_INLINE int64_t kept() const { return packed_ - first_; }

 private:
  int64_t *first_, *dense_, *packed_;
};

}  // namespace bten::cpu::BTEN_ISA
