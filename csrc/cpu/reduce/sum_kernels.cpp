#include "cpu/reduce/sum_kernels.h"

#include "core/arithmetic.h"
#include "cpu/indexing/positions.h"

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

// a + b, on the multipliers: AMD's adders are busy with the conversions.
template <class V>
BTEN_INLINE V plus_by_fma(V a, V b) {
  if constexpr (std::is_same_v<V, Vec<double>>) {
    return multiply_add(b, splat<V>(1), a);
  } else {
    return plus(a, b);
  }
}

template <class T, Term Kind>
struct Summer {
  // A sum of products keeps the dtype of its factors, so one of integers needs only the low bits.
  static constexpr bool kWraps = Kind != Term::Plain && std::is_integral_v<T> && sizeof(T) <= 4;
  using Sum = std::conditional_t<kWraps, int32_t, Total<T, DeviceKind::Cpu>>;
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

  // The registers that hold a row's lanes, whose number is the same on every instruction set.
  static constexpr int kVectors = 256 / kVectorBytes / (kIsComplex<T> ? 2 : 1);

  // Adds the terms from `i` to `length`, which are too few for a whole step of `Vectors`.
  template <int Vectors>
  static BTEN_INLINE void add_rest(V* sums, const char* a, const char* b, int64_t i,
                                   int64_t length) {
    const int64_t rest = length & (kCount - 1);
    const V last = rest != 0 ? terms(a, b, length - rest, rest) : V{};
    BTEN_UNROLL
    for (int v = 0; v < Vectors; ++v, i += kCount) {
      if (i >= length) return;
      sums[v] = plus(sums[v], i + kCount <= length ? terms(a, b, i, Whole{}) : last);
    }
  }

  // Element i goes to lane i, modulo the lanes. The upper half of the lanes is then added to the
  // lower, until one register is left.
  static BTEN_INLINE V sum_long_row(const char* a, const char* b, int64_t length, int64_t ahead) {
    constexpr int64_t kStep = kVectors * kCount;
    // Every step is prefetched, since the hardware does not fill the gaps of a stream.
    const auto prefetch = [=](int64_t i) BTEN_LAMBDA {
      if (ahead == 0) return;
      prefetch_lines<kStep * kWidth>(a + i * kWidth + ahead);
      if (Kind == Term::Product) prefetch_lines<kStep * kWidth>(b + i * kWidth + ahead);
    };
    V sums[kVectors];
    prefetch(0);
    BTEN_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[v] = terms(a, b, v * kCount, Whole{});
    int64_t i = kStep;
    for (; i + kStep <= length; i += kStep) {
      prefetch(i);
      BTEN_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        sums[v] = plus_by_fma(sums[v], terms(a, b, i + v * kCount, Whole{}));
      }
    }
    if (i < length) prefetch(i);
    add_rest<kVectors>(sums, a, b, i, length);
    return add_registers<kVectors>(sums);
  }

  // The same bits for a row that fills `Vectors` registers, but not twice as many.
  template <int Vectors>
  static BTEN_INLINE V sum_short_row(const char* a, const char* b, int64_t length) {
    if constexpr (Vectors == 0) {
      return terms(a, b, 0, length);
    } else {
      V sums[Vectors];
      BTEN_UNROLL
      for (int v = 0; v < Vectors; ++v) sums[v] = terms(a, b, v * kCount, Whole{});
      add_rest<Vectors>(sums, a, b, Vectors * kCount, length);
      return add_registers<Vectors>(sums);
    }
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

  template <int Vectors = kVectors>
  static void sum_rows(const RowsCall& given) {
    if constexpr (Vectors > 0) {
      if (given.columns < Vectors * kCount) return sum_rows<Vectors / 2>(given);
    }
    const RowsCall call = given;  // a copy, which no store can alias
    V lanes[kCount] = {};
    for (int64_t first = 0; first < call.rows; first += kCount) {
      const int64_t count = std::min<int64_t>(kCount, call.rows - first);
      for (int64_t r = first; r < first + count; ++r) {
        const char *a = call.a.data + r * call.a.stride, *b = call.b.data + r * call.b.stride;
        if constexpr (Vectors == kVectors) {
          lanes[r - first] = sum_long_row(a, b, call.columns, call.ahead);
        } else {
          lanes[r - first] = sum_short_row<Vectors>(a, b, call.columns);
        }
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

  static void along_rows(const RowsCall& call) {
    if constexpr (kIsBool<T> && Kind == Term::Plain) {
      for_each_row(call, [columns = call.columns](char* out, const char* a, const char*)
                             BTEN_LAMBDA { store(out, count_nonzero(a, columns)); });
    } else {
      sum_rows(call);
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
      if (Vectors > 2) prefetch_lines<Vectors * kCount * kWidth>(a + column * kWidth + call.ahead);
      BTEN_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        const V some = terms(a, b, column + v * kCount, lanes);
        sums[v] = Vectors > 2 ? plus_by_fma(sums[v], some) : plus(sums[v], some);
      }
    });
    BTEN_UNROLL
    for (int v = 0; v < Vectors; ++v) store_values<Sum, kCount>(out + v * kStep, sums[v], lanes);
  }

  static void down_columns(const RowsCall& given) {
    constexpr int kStrip = kIsComplex<T> ? 4 : 8;
    const RowsCall call = given;  // a copy, which no store can alias
    int64_t column = 0;
    if constexpr (BTEN_AVX512 && std::is_same_v<T, float> && Kind == Term::Plain) {
      for (; column + 2 * kStrip * kCount <= call.columns; column += 2 * kStrip * kCount) {
        add_strip<2 * kStrip>(call, column, Whole{});
      }
    }
    for (; column + kStrip * kCount <= call.columns; column += kStrip * kCount) {
      add_strip<kStrip>(call, column, Whole{});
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
