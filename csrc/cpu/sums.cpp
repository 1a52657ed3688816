#include "cpu/sums.h"

#include "core/arithmetic.h"
#include "cpu/packer.h"

namespace bten::cpu::BTEN_ISA {

namespace {

template <class T, Term Kind>
struct Summer {
  using Sum = Total<T, DeviceKind::Cpu>;
  static constexpr int kCount = kFullLanes<Sum>;
  static constexpr int64_t kWidth = sizeof(T);
  using V = Values<Sum, kCount>;

  template <class Count>
  static BTEN_INLINE V widened(const char* from, Count lanes) {
    if constexpr (kIsBool<T>) {
      return widened_bytes(from, lanes) != 0 ? splat<V>(1) : V{};
    } else {
      return cast_value<Sum>(stream_values<T, kCount>(from, lanes));
    }
  }

  template <class Count>
  static BTEN_INLINE auto widened_bytes(const char* from, Count lanes) {
    return convert<int64_t>(load_lanes<Vec<uint8_t, kCount>>(from, lanes));
  }

  // The terms from element `i` of a row on.
  template <class Count>
  static BTEN_INLINE V terms(const char* a, const char* b, int64_t i, Count lanes) {
    const V x = widened(a + i * kWidth, lanes);
    if constexpr (Kind == Term::Plain) {
      return x;
    } else if constexpr (Kind == Term::Product) {
      return times(x, widened(b + i * kWidth, lanes));
    } else {
      return times(x, splat_value<Sum, kCount>(cast_value<Sum>(to_value(load<T>(b)))));
    }
  }

  // Adds the upper half of the lanes to the lower, until one is left.
  template <int Half = kCount / 2, class U>
  static BTEN_INLINE auto fold(U x) {
    if constexpr (kIsComplex<U>) {
      return Sum{fold(x.re), fold(x.im)};
    } else if constexpr (Half == 0) {
      return x[0];
    } else {
      return fold<Half / 2>(plus(x, shuffle<Every<Half, 1>>(x, x)));
    }
  }

  // Element i goes to lane i of a fixed number, however many registers those take.
  static BTEN_INLINE Sum sum_row(const char* a, const char* b, int64_t length) {
    constexpr int kVectors = 256 / kVectorBytes / (kIsComplex<T> ? 2 : 1);
    V sums[kVectors] = {};
    int64_t i = 0;
    for (; i + kVectors * kCount <= length; i += kVectors * kCount) {
      BTEN_UNROLL
      for (int v = 0; v < kVectors; ++v)
        sums[v] = plus(sums[v], terms(a, b, i + v * kCount, Whole{}));
    }
    V last{};
    const int64_t whole = (length - i) / kCount, rest = (length - i) % kCount;
    if (rest != 0) last = terms(a, b, length - rest, rest);
    if (i < length) {
      BTEN_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        if (v <= whole)
          sums[v] = plus(sums[v], v < whole ? terms(a, b, i + v * kCount, Whole{}) : last);
      }
    }
    BTEN_UNROLL
    for (int half = kVectors / 2; half > 0; half /= 2) {
      BTEN_UNROLL
      for (int v = 0; v < half; ++v) sums[v] = plus(sums[v], sums[v + half]);
    }
    return fold(sums[0]);
  }

  static void along_rows(const RowsCall& call) {
    const int64_t length = call.columns;
    for_each_row(call, [length](char* out, const char* a, const char* b) BTEN_LAMBDA {
      if constexpr (kIsBool<T> && Kind == Term::Plain) {
        store(out, count_nonzero(a, length));
      } else {
        store(out, sum_row(a, b, length));
      }
    });
  }

  template <int Vectors, class Count>
  static BTEN_INLINE void add_strip(const RowsCall& call, int64_t column, Count lanes) {
    constexpr int64_t kStep = kCount * sizeof(Sum);
    char* out = call.out.data + column * int64_t{sizeof(Sum)};
    V sums[Vectors];
    BTEN_UNROLL
    for (int v = 0; v < Vectors; ++v) sums[v] = load_values<Sum, kCount>(out + v * kStep, lanes);
    for_each_row(call, [&](char*, const char* a, const char* b) BTEN_LAMBDA {
      BTEN_UNROLL
      for (int v = 0; v < Vectors; ++v)
        sums[v] = plus(sums[v], terms(a, b, column + v * kCount, lanes));
    });
    BTEN_UNROLL
    for (int v = 0; v < Vectors; ++v) store_values<Sum, kCount>(out + v * kStep, sums[v], lanes);
  }

  static void down_columns(const RowsCall& given) {
    constexpr int kVectors = kIsComplex<T> ? 2 : 4;
    const RowsCall call = given;  // a copy, which no store can alias
    int64_t column = 0;
    for (; column + kVectors * kCount <= call.columns; column += kVectors * kCount) {
      add_strip<kVectors>(call, column, Whole{});
    }
    for_each_vector<kCount>(call.columns - column, [&](int64_t i, auto lanes) BTEN_LAMBDA {
      add_strip<1>(call, column + i, lanes);
    });
  }

  static SumKernels kernels() {
    if constexpr (Kind == Term::ProductWithSplat) {
      return {kDtypeOf<T>, kDtypeOf<Sum>, nullptr, down_columns};
    } else {
      return {kDtypeOf<T>, kDtypeOf<Sum>, along_rows, down_columns};
    }
  }
};

}  // namespace

SumKernels sum_kernels(Dtype dtype, Term term) {
  return with_type(dtype, [term]<class Given>(Given) {
    // bfloat16 holds every float8 exactly, and adds in the same type.
    using T = std::conditional_t<kIsNarrow<Given> && sizeof(Given) == 1, BFloat16, Given>;
    return term == Term::Plain     ? Summer<T, Term::Plain>::kernels()
           : term == Term::Product ? Summer<T, Term::Product>::kernels()
                                   : Summer<T, Term::ProductWithSplat>::kernels();
  });
}

}  // namespace bten::cpu::BTEN_ISA
