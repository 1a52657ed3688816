#include "cpu/sums.h"

#include "core/arithmetic.h"
#include "cpu/packer.h"

namespace bten::cpu::BTEN_ISA {

namespace {

// The lower or upper half of each group of 2 * Half lanes.
template <int Half, int Upper>
struct HalfOfEach {
  static constexpr int at(int i) { return (i / Half * 2 + Upper) * Half + i % Half; }
};

// The sums of the two halves of each group of lanes in `a`, and then in `b`.
template <int Half, class V>
BTEN_INLINE V add_halves(V a, V b) {
  if constexpr (kIsComplex<V>) {
    return {add_halves<Half>(a.re, b.re), add_halves<Half>(a.im, b.im)};
  } else {
    return plus(shuffle<HalfOfEach<Half, 0>>(a, b), shuffle<HalfOfEach<Half, 1>>(a, b));
  }
}

// Adds the upper half of `Count` registers to the lower, until one is left.
template <int Count, int Step = 1, class V>
BTEN_INLINE V add_registers(const V* sums) {
  if constexpr (Step == Count) {
    return *sums;
  } else {
    return plus(add_registers<Count, 2 * Step>(sums), add_registers<Count, 2 * Step>(sums + Step));
  }
}

template <class T, Term Kind>
struct Summer {
  using Sum = Total<T, DeviceKind::Cpu>;
  static constexpr int kCount = kFullLanes<Sum>;
  static constexpr int64_t kWidth = sizeof(T);
  using V = Values<Sum, kCount>;

  template <class Count>
  static BTEN_INLINE V widened(const char* from, Count lanes) {
    if constexpr (kIsBool<T>) {
      return convert<int64_t>(load_lanes<Vec<uint8_t, kCount>>(from, lanes)) != 0 ? splat<V>(1)
                                                                                  : V{};
    } else {
      return cast_value<Sum>(load_values<T, kCount>(from, lanes));
    }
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

  // Element i goes to lane i of a fixed number, however many registers those take. The upper half
  // of the lanes is then added to the lower, until one register is left.
  static BTEN_INLINE V sum_lanes(const char* a, const char* b, int64_t length) {
    constexpr int kVectors = 256 / kVectorBytes / (kIsComplex<T> ? 2 : 1);
    constexpr int64_t kStep = kVectors * kCount;
    int64_t i = length >= kStep ? kStep : 0;
    V sums[kVectors];
    BTEN_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[v] = i != 0 ? terms(a, b, v * kCount, Whole{}) : V{};
    for (; i + kStep <= length; i += kStep) {
      BTEN_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        sums[v] = plus(sums[v], terms(a, b, i + v * kCount, Whole{}));
      }
    }
    if (i < length) {
      const int64_t rest = length & (kCount - 1);
      const V last = rest != 0 ? terms(a, b, length - rest, rest) : V{};
      BTEN_UNROLL
      for (int v = 0; v < kVectors; ++v, i += kCount) {
        if (i < length) {
          sums[v] = plus(sums[v], i + kCount <= length ? terms(a, b, i, Whole{}) : last);
        }
      }
    }
    return add_registers<kVectors>(sums);
  }

  // Goes on halving the lanes of `Rows` rows, which share a register as they shrink.
  template <int Rows>
  static BTEN_INLINE V fold(const V* rows) {
    if constexpr (Rows == 1) {
      return *rows;
    } else {
      return add_halves<kCount / Rows>(fold<Rows / 2>(rows), fold<Rows / 2>(rows + Rows / 2));
    }
  }

  static void along_rows(const RowsCall& given) {
    const RowsCall call = given;  // a copy, which no store can alias
    if constexpr (kIsBool<T> && Kind == Term::Plain) {
      for_each_row(call, [&](char* out, const char* a, const char*)
                             BTEN_LAMBDA { store(out, count_nonzero(a, call.columns)); });
    } else {
      V lanes[kCount] = {};
      for (int64_t first = 0; first < call.rows; first += kCount) {
        const int64_t count = std::min<int64_t>(kCount, call.rows - first);
        for (int64_t r = first; r < first + count; ++r) {
          lanes[r - first] = sum_lanes(call.a.data + r * call.a.stride,
                                       call.b.data + r * call.b.stride, call.columns);
        }
        char* out = call.out.data + first * int64_t{sizeof(Sum)};
        const V totals = plus(fold<kCount>(lanes), V{});  // a sum of negative zeros is +0
        if (count == kCount) {
          store_values<Sum, kCount>(out, totals);
        } else {
          store_values<Sum, kCount>(out, totals, count);
        }
      }
    }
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
      for (int v = 0; v < Vectors; ++v) {
        sums[v] = plus(sums[v], terms(a, b, column + v * kCount, lanes));
      }
    });
    BTEN_UNROLL
    for (int v = 0; v < Vectors; ++v) store_values<Sum, kCount>(out + v * kStep, sums[v], lanes);
  }

  static void down_columns(const RowsCall& given) {
    constexpr int kVectors = kIsComplex<T> ? 4 : 8;
    const RowsCall call = given;  // a copy, which no store can alias
    int64_t column = 0;
    for (; column + kVectors * kCount <= call.columns; column += kVectors * kCount) {
      add_strip<kVectors>(call, column, Whole{});
    }
    for (; column + 2 * kCount <= call.columns; column += 2 * kCount) {
      add_strip<2>(call, column, Whole{});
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
