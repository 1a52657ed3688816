// Compiler vectors, and intrinsics for what they lack or what GCC lowers badly.
#pragma once

#include "cpu/target.h"

#include "core/lanes.h"

namespace bten::cpu::BTEN_ISA {

inline constexpr int kVectorBytes = BTEN_AVX512 ? 64 : BTEN_AVX2 ? 32 : 16;
inline constexpr int kCacheLine = 64;

#if BTEN_AVX2 || BTEN_AVX512 || defined(__aarch64__)
inline constexpr bool kHasFma = true;
inline constexpr bool kHasByteShuffle = true;
#else
inline constexpr bool kHasFma = false;
inline constexpr bool kHasByteShuffle = false;
#endif

// The widest intrinsic of a name.
#if BTEN_AVX512
#define BTEN_WIDEST(name) _mm512_##name
#elif BTEN_AVX2
#define BTEN_WIDEST(name) _mm256_##name
#endif

template <class T, int Count = kVectorBytes / sizeof(T)>
using Vec = typename VectorOf<T, Count>::type;

template <class V>
BTEN_INLINE V load(const void* from) {
  V value;
  std::memcpy(&value, from, sizeof(V));
  return value;
}

template <class V>
BTEN_INLINE void store(void* to, V value) {
  std::memcpy(to, &value, sizeof(V));
}

// How far ahead of a sequential loop its lines are prefetched.
inline constexpr int64_t kStreamAhead = BTEN_AVX512 ? 4096 : 2048;

// The same, where the size of the whole job is known. With a whole line to each access the hardware
// keeps up with the last cache by itself, and distant prefetches get in its way.
inline constexpr int64_t kAheadInCache = BTEN_AVX512 ? 256 : kStreamAhead;

BTEN_INLINE int64_t ahead_for(int64_t streamed_bytes) {
  constexpr int64_t kLastCacheBytes = int64_t{24} << 20;
  if (streamed_bytes <= kLastCacheBytes) return kAheadInCache;
  return streams_gain_from_prefetch() ? 2 * kStreamAhead : 0;
}

template <int Bytes>
BTEN_INLINE void prefetch_lines(const char* first) {
  BTEN_UNROLL
  for (int i = 0; i < Bytes; i += kCacheLine) __builtin_prefetch(first + i);
}

BTEN_INLINE void prefetch_stream(const char* now) {
  __builtin_prefetch(now + kStreamAhead);
}

// A word whose lowest `count` bits are set; `count` is at most 64.
BTEN_INLINE uint64_t low_bits(int64_t count) {
#if BTEN_AVX2 || BTEN_AVX512
  return _bzhi_u64(~uint64_t{0}, count);
#else
  return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1;
#endif
}

// Copies fewer than 2 * Chunk bytes as two moves that may overlap.
template <int Chunk>
BTEN_INLINE void copy_short(char* to, const char* from, int64_t bytes) {
  if (bytes >= Chunk) {
    std::memcpy(to, from, Chunk);
    std::memcpy(to + bytes - Chunk, from + bytes - Chunk, Chunk);
  } else if constexpr (Chunk > 1) {
    copy_short<Chunk / 2>(to, from, bytes);
  }
}

// Out of line, or every kernel's tail would be larger than its loop.
[[gnu::noinline]] inline void copy_part_of_vector(char* to, const char* from, int64_t bytes) {
  copy_short<kVectorBytes>(to, from, bytes);
}

// `x` in the low bytes of a `To`, or the low bytes of `x`. Other bytes are zero.
template <class To, class From>
BTEN_INLINE To resize_bytes(From x) {
  if constexpr (sizeof(To) <= sizeof(From)) {
    return load<To>(&x);
  } else if constexpr (sizeof(From) <= 8 && sizeof(To) == 16) {
    using Word = UnsignedOfWidth<sizeof(From)>;
    return reinterpret<To>(Vec<Word, 16 / sizeof(Word)>{reinterpret<Word>(x)});
  } else {
    To to{};
    std::memcpy(&to, &x, sizeof(From));
    return to;
  }
}

// The register of at least 16 bytes that holds a `V`, as integer intrinsics take it.
template <class V>
using Register = Vec<long long, std::max<int>(2, sizeof(V) / 8)>;

template <class V>
BTEN_INLINE Register<V> in_register(V x) {
  return resize_bytes<Register<V>>(x);
}

// Touches only the first `bytes`; the other lanes are zero.
template <class V>
BTEN_INLINE V load_first(const char* from, int64_t bytes) {
#if BTEN_AVX512
  static_assert(sizeof(V) <= kVectorBytes);
  return resize_bytes<V>(_mm512_maskz_loadu_epi8(low_bits(bytes), from));
#elif BTEN_AVX2
  // Masked loads take whole words, so up to three more bytes are put together by hand.
  const Vec<int32_t> word{0, 1, 2, 3, 4, 5, 6, 7};
  const auto words = static_cast<int32_t>(bytes >> 2);
  auto x = reinterpret<Vec<int32_t>>(
      _mm256_maskload_epi32(reinterpret_cast<const int*>(from), in_register(word < words)));
  if (const int64_t rest = bytes & 3; rest != 0) {
    const auto byte = [=](int64_t i) { return load<uint8_t>(from + bytes - rest + i) << 8 * i; };
    x |= (word == words) & (byte(0) | byte(rest / 2) | byte(rest - 1));
  }
  return resize_bytes<V>(x);
#else
  char padded[sizeof(V)] = {};
  copy_part_of_vector(padded, from, bytes);
  return load<V>(padded);
#endif
}

template <class V>
BTEN_INLINE void store_first(char* to, V value, int64_t bytes) {
#if BTEN_AVX512
  if constexpr (sizeof(V) == 64) {
    _mm512_mask_storeu_epi8(to, low_bits(bytes), in_register(value));
  } else if constexpr (sizeof(V) == 32) {
    _mm256_mask_storeu_epi8(to, low_bits(bytes), in_register(value));
  } else {
    _mm_mask_storeu_epi8(to, low_bits(bytes), in_register(value));
  }
#else
  char padded[sizeof(V)];
  store(padded, value);
  copy_part_of_vector(to, padded, bytes);
#endif
}

// Lane i of the result is lane Pick::at(i) of `a` followed by `b`.
template <class Pick, class V, int... I>
BTEN_INLINE V shuffle(V a, V b, std::integer_sequence<int, I...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, Pick::at(I)...);
#else
  return __builtin_shuffle(a, b, Unsigned<V>{Pick::at(I)...});
#endif
}

template <class Pick, class V>
BTEN_INLINE V shuffle(V a, V b) {
  return shuffle<Pick>(a, b, std::make_integer_sequence<int, kLanes<V>>{});
}

template <int First, int Step>
struct Every {
  static constexpr int at(int i) { return First + i * Step; }
};

template <int Count, int First>
struct Alternately {
  static constexpr int at(int i) { return First + i / 2 + i % 2 * Count; }
};

// Every second lane of `a` followed by `b`, from lane `First`.
template <int First, class V>
BTEN_INLINE V unzip(V a, V b) {
  return shuffle<Every<First, 2>>(a, b);
}

// The first (0) or second (1) half of a0, b0, a1, b1, ...
template <int Half, class V>
BTEN_INLINE V zip(V a, V b) {
  return shuffle<Alternately<kLanes<V>, Half * kLanes<V> / 2>>(a, b);
}

// The lanes of `a` and then `b` in lanes half as wide, which must hold their values.
template <class V>
BTEN_INLINE auto narrow_together(V a, V b) {
  using Narrow = Vec<UnsignedOfWidth<sizeof(Lane<V>) / 2>>;
#ifdef BTEN_WIDEST
  if constexpr (sizeof(Lane<V>) <= 4) {
    // These instructions take eight bytes from each in turn.
    struct EvenThenOdd {
      static constexpr int at(int i) {
        return 2 * i % (kVectorBytes / 8) + i / (kVectorBytes / 16);
      }
    };
    const Register<V> mixed = sizeof(Lane<V>) == 2
                                  ? BTEN_WIDEST(packus_epi16)(in_register(a), in_register(b))
                                  : BTEN_WIDEST(packus_epi32)(in_register(a), in_register(b));
    return reinterpret<Narrow>(shuffle<EvenThenOdd>(mixed, mixed));
  }
#endif
  return unzip<0>(reinterpret<Narrow>(a), reinterpret<Narrow>(b));
}

// 0, 1, 2, ...
template <class V>
BTEN_INLINE V lane_numbers() {
  return []<int... I>(std::integer_sequence<int, I...>) BTEN_LAMBDA {
    return V{I...};
  }
  (std::make_integer_sequence<int, kLanes<V>>{});
}

// The sign bit of each lane, and so the truth of each lane of a comparison.
template <class V>
BTEN_INLINE uint64_t lane_bits(V condition) {
  [[maybe_unused]] constexpr int kWidth = sizeof(Lane<V>);
  [[maybe_unused]] const auto x = in_register(condition);
#if BTEN_AVX512
  if constexpr (sizeof(V) == 64 && kWidth == 1) return _mm512_movepi8_mask(x);
  if constexpr (sizeof(V) == 64 && kWidth == 2) return _mm512_movepi16_mask(x);
  if constexpr (sizeof(V) == 64 && kWidth == 4) return _mm512_movepi32_mask(x);
  if constexpr (sizeof(V) == 64 && kWidth == 8) return _mm512_movepi64_mask(x);
#endif
#if BTEN_AVX2 || BTEN_AVX512
  if constexpr (sizeof(V) == 32 && kWidth == 1) {
    return static_cast<uint32_t>(_mm256_movemask_epi8(x));
  }
  if constexpr (sizeof(V) == 32 && kWidth == 2) {
    return _pext_u32(_mm256_movemask_epi8(x), 0xaaaaaaaa);
  }
  if constexpr (sizeof(V) == 32 && kWidth == 4) return _mm256_movemask_ps(_mm256_castsi256_ps(x));
  if constexpr (sizeof(V) == 32 && kWidth == 8) return _mm256_movemask_pd(_mm256_castsi256_pd(x));
#endif
#ifdef __x86_64__
  if constexpr (sizeof(V) == 16 && kWidth == 1) return _mm_movemask_epi8(x);
  if constexpr (sizeof(V) == 16 && kWidth == 4) return _mm_movemask_ps(_mm_castsi128_ps(x));
  if constexpr (sizeof(V) == 16 && kWidth == 8) return _mm_movemask_pd(_mm_castsi128_pd(x));
#elif defined(__aarch64__)
  if constexpr (sizeof(V) == 16) {
    // Each true lane keeps its own bit, and the lanes are added up.
    using U = Unsigned<V>;
    const U own = splat<U>(1) << (lane_numbers<U>() & 7);
    const U kept = reinterpret<U>(reinterpret<Signed<V>>(condition) < 0) & own;
    if constexpr (kWidth == 1)
      return vaddv_u8(vget_low_u8(kept)) | vaddv_u8(vget_high_u8(kept)) << 8;
    if constexpr (kWidth == 2) return vaddvq_u16(kept);
    if constexpr (kWidth == 4) return vaddvq_u32(kept);
    if constexpr (kWidth == 8) return vaddvq_u64(kept);
  }
#endif
  uint64_t bits = 0;
  for (int i = 0; i < kLanes<V>; ++i) bits |= static_cast<uint64_t>(condition[i] < 0) << i;
  return bits;
}

template <class V>
BTEN_INLINE bool any(V condition) {
  return lane_bits(condition) != 0;
}

// a * b + c, fused where that is fast: for results that may depend on the instruction set.
template <class V>
BTEN_INLINE V multiply_add(V a, V b, V c) {
  if constexpr (kHasFma) {
    return Exact<V>::fma(a, b, c);
  } else {
    return a * b + c;
  }
}

// Integer lanes to integer lanes of another width. It is quick for at most one register on a side.
template <class T, class V>
BTEN_INLINE Like<T, V> resize_lanes(V x) {
  using To = Like<T, V>;
  [[maybe_unused]] constexpr int kFrom = 8 * sizeof(Lane<V>), kTo = 8 * sizeof(T);
#ifdef BTEN_WIDEST
  // GCC takes less than a register lane by lane.
  if constexpr (2 * sizeof(To) == kVectorBytes && kFrom < kTo && sizeof(V) <= 8) {
    return resize_bytes<To>(resize_lanes<T>(resize_bytes<Vec<Lane<V>, 2 * kLanes<V>>>(x)));
  }
#define BTEN_WIDEN(from, to)                                                           \
  if constexpr (sizeof(To) == kVectorBytes && kFrom == (from) && kTo == (to)) {        \
    return reinterpret<To>(std::is_signed_v<Lane<V>>                                   \
                               ? BTEN_WIDEST(cvtepi##from##_epi##to)(in_register(x))   \
                               : BTEN_WIDEST(cvtepu##from##_epi##to)(in_register(x))); \
  }
  BTEN_WIDEN(8, 16)
  BTEN_WIDEN(8, 32)
  BTEN_WIDEN(8, 64)
  BTEN_WIDEN(16, 32)
  BTEN_WIDEN(16, 64)
  BTEN_WIDEN(32, 64)
#undef BTEN_WIDEN
#endif
#if BTEN_AVX512
#define BTEN_NARROW(from, to)                                                  \
  if constexpr (sizeof(V) == kVectorBytes && kFrom == (from) && kTo == (to)) { \
    return resize_bytes<To>(_mm512_cvtepi##from##_epi##to(in_register(x)));    \
  }
  BTEN_NARROW(16, 8)
  BTEN_NARROW(32, 8)
  BTEN_NARROW(64, 8)
  BTEN_NARROW(32, 16)
  BTEN_NARROW(64, 16)
  BTEN_NARROW(64, 32)
#undef BTEN_NARROW
#elif BTEN_AVX2
  if constexpr (sizeof(V) == kVectorBytes && kTo < kFrom) {
    // Bytes move only within a half, so each half packs its own and then the two are joined.
    constexpr int kHalfBytes = sizeof(To) / 2;
    constexpr uint8_t kToBytes = sizeof(T), kFromBytes = sizeof(Lane<V>);
    const auto byte = lane_numbers<Vec<uint8_t>>() % uint8_t{kHalfBytes};
    const Vec<uint8_t> picks = byte / kToBytes * kFromBytes + byte % kToBytes;
    using Half = Vec<UnsignedOfWidth<kHalfBytes>, 16 / kHalfBytes>;
    const __m256i packed = _mm256_shuffle_epi8(in_register(x), in_register(picks));
    return resize_bytes<To>(zip<0>(reinterpret<Half>(_mm256_castsi256_si128(packed)),
                                   reinterpret<Half>(_mm256_extracti128_si256(packed, 1))));
  }
#elif defined(__aarch64__)
  // In whole registers, a half at a time. A cast by way of int64 can bring two of them.
  constexpr bool kFits = std::max(sizeof(To), sizeof(V)) <= kVectorBytes;
  if constexpr (kFits && kTo > kFrom) {
    using Whole = Vec<Lane<V>>;
    using Twice = std::conditional_t<std::is_signed_v<Lane<V>>,
                                     std::make_signed_t<UnsignedOfWidth<kFrom / 4>>,
                                     UnsignedOfWidth<kFrom / 4>>;
    const auto whole = resize_bytes<Whole>(x);
    const Whole above = std::is_signed_v<Lane<V>> ? reinterpret<Whole>(whole < 0) : Whole{};
    return resize_lanes<T>(resize_bytes<Like<Twice, V>>(zip<0>(whole, above)));
  } else if constexpr (kFits && kTo < kFrom) {
    using Half = UnsignedOfWidth<kFrom / 16>;
    const auto halves = resize_bytes<Vec<Half>>(x);
    return resize_lanes<T>(resize_bytes<Like<Half, V>>(unzip<0>(halves, halves)));
  }
#endif
  return __builtin_convertvector(x, To);
}

}  // namespace bten::cpu::BTEN_ISA

namespace bten {

template <class V>
struct Exact<V, false> {
  using F = Lane<V>;
  static constexpr int kBytes = cpu::BTEN_ISA::kVectorBytes;
  static constexpr bool kFloats = sizeof(V) == kBytes && std::is_same_v<F, float>;
  static constexpr bool kDoubles = sizeof(V) == kBytes && std::is_same_v<F, double>;

  static BTEN_INLINE V fma(V a, V b, V c) {
#ifdef BTEN_WIDEST
    if constexpr (kFloats) return BTEN_WIDEST(fmadd_ps)(a, b, c);
    if constexpr (kDoubles) return BTEN_WIDEST(fmadd_pd)(a, b, c);
#elif defined(__aarch64__)
    if constexpr (kFloats) return vfmaq_f32(c, a, b);
    if constexpr (kDoubles) return vfmaq_f64(c, a, b);
#endif
    for (int i = 0; i < kLanes<V>; ++i) a[i] = std::fma(a[i], b[i], c[i]);
    return a;
  }

  static BTEN_INLINE V sqrt(V x) {
#ifdef BTEN_WIDEST
    if constexpr (kFloats) return BTEN_WIDEST(sqrt_ps)(x);
    if constexpr (kDoubles) return BTEN_WIDEST(sqrt_pd)(x);
#elif defined(__aarch64__)
    if constexpr (kFloats) return vsqrtq_f32(x);
    if constexpr (kDoubles) return vsqrtq_f64(x);
#endif
    for (int i = 0; i < kLanes<V>; ++i) x[i] = std::sqrt(x[i]);
    return x;
  }

  static BTEN_INLINE V trunc(V x) {
#if BTEN_AVX512
    if constexpr (kFloats) return _mm512_roundscale_ps(x, _MM_FROUND_TO_ZERO);
    if constexpr (kDoubles) return _mm512_roundscale_pd(x, _MM_FROUND_TO_ZERO);
#elif BTEN_AVX2
    if constexpr (kFloats) return _mm256_round_ps(x, _MM_FROUND_TO_ZERO);
    if constexpr (kDoubles) return _mm256_round_pd(x, _MM_FROUND_TO_ZERO);
#elif defined(__aarch64__)
    if constexpr (kFloats) return vrndq_f32(x);
    if constexpr (kDoubles) return vrndq_f64(x);
#endif
    for (int i = 0; i < kLanes<V>; ++i) x[i] = std::trunc(x[i]);
    return x;
  }

  static BTEN_INLINE V floor(V x) {
    const V whole = trunc(x);
    return whole > x ? whole - 1 : whole;
  }

  static BTEN_INLINE V fmod(V a, V b) {
    constexpr F kExactQuotients = sizeof(F) == 4 ? F(0x1p22) : F(0x1p51);
    const V x = magnitude(a), y = magnitude(b);
    const V whole = trunc(x / y);
    // A rounded quotient is right or one too large, and either way the remainder is exact.
    V rest = cpu::BTEN_ISA::multiply_add(-whole, y, x);
    rest = with_sign_of(rest < 0 ? rest + y : rest, a);
    const auto easy = (whole < kExactQuotients) & (y <= std::numeric_limits<F>::max());
    uint64_t hard = cpu::BTEN_ISA::lane_bits(cpu::BTEN_ISA::kHasFma ? ~easy : easy | ~easy);
    for (; hard != 0; hard &= hard - 1) {
      const int i = __builtin_ctzll(hard);
      rest[i] = std::fmod(a[i], b[i]);
    }
    return rest;
  }

  // No vector unit divides integers, but a float with twice their bits does it exactly.
  static BTEN_INLINE V quotient(V a, V b) {
    if constexpr (sizeof(F) == 8) {
      return a / b;
    } else {
      using Float = std::conditional_t<sizeof(F) == 4, double, float>;
      using Piece = cpu::BTEN_ISA::Vec<F, kBytes / sizeof(Float)>;
      using Pieces = std::array<Piece, sizeof(V) / sizeof(Piece)>;
      auto x = reinterpret<Pieces>(a);
      const auto y = reinterpret<Pieces>(b);
      for (size_t i = 0; i < x.size(); ++i) {
        x[i] = bten::convert<F>(bten::convert<Float>(x[i]) / bten::convert<Float>(y[i]));
      }
      return reinterpret<V>(x);
    }
  }

  template <class T>
  static BTEN_INLINE Like<T, V> convert(V x) {
    using To = Like<T, V>;
    constexpr bool kFromInteger = std::is_integral_v<F>, kToInteger = std::is_integral_v<T>;
    if constexpr (sizeof(T) == sizeof(F)) {
      return __builtin_convertvector(x, To);
    } else if constexpr (kFromInteger && kToInteger) {
      return cpu::BTEN_ISA::resize_lanes<T>(x);
    } else if constexpr (kFromInteger && sizeof(F) < 4) {
      return bten::convert<T>(bten::convert<int32_t>(x));
    } else if constexpr (kToInteger && sizeof(T) < 4) {
      return bten::convert<T>(bten::convert<int32_t>(x));
    } else {
#ifdef BTEN_WIDEST
      if constexpr (sizeof(To) == kBytes && std::is_same_v<T, double>) {
        if constexpr (std::is_same_v<F, float>) return BTEN_WIDEST(cvtps_pd)(x);
        if constexpr (std::is_same_v<F, int32_t>) {
          return BTEN_WIDEST(cvtepi32_pd)(cpu::BTEN_ISA::in_register(x));
        }
      }
      if constexpr (kDoubles && std::is_same_v<T, float>) return BTEN_WIDEST(cvtpd_ps)(x);
      if constexpr (kDoubles && std::is_same_v<T, int32_t>) {
        return reinterpret<To>(BTEN_WIDEST(cvttpd_epi32)(x));
      }
#elif defined(__aarch64__)
      if constexpr (sizeof(To) == kBytes && std::is_same_v<F, float> && std::is_same_v<T, double>)
        return vcvt_f64_f32(x);
      if constexpr (kDoubles && std::is_same_v<T, float>) return vcvt_f32_f64(x);
#endif
#if BTEN_AVX512
      if constexpr (sizeof(V) == kBytes && std::is_same_v<F, int64_t>) {
        return _mm512_cvtepi64_ps(cpu::BTEN_ISA::in_register(x));
      }
      if constexpr (sizeof(To) == kBytes && std::is_same_v<T, int64_t>) {
        return reinterpret<To>(_mm512_cvttps_epi64(x));
      }
#endif
      return __builtin_convertvector(x, To);
    }
  }
};

}  // namespace bten
