// The inner loops of a matrix product: widen a block, multiply blocks, round a block.
#pragma once

#include "cpu/vec/elements.h"

namespace bten::cpu::BTEN_ISA {

// A row-major block. Its rows lie `pitch` bytes apart.
template <class Byte>
struct Block {
  Byte* data;
  int64_t pitch;
};

// sums = a @ b, or sums += a @ b. Each row of `b` and `sums` is read and written in whole vectors.
struct BlockProduct {
  Block<char> sums;
  Block<const char> a, b;
  int64_t rows, columns, depth;
  bool adds;
};

// What a product of dtype `T` adds in. Narrower integers would have no vector multiply. A float
// count of true products cannot wrap to zero.
template <class T>
using GemmSum =
    std::conditional_t<std::is_integral_v<T>, UnsignedOfWidth<std::max<int>(2, sizeof(T))>, float>;

// Writes whole vectors, so up to one past the end of each row.
template <class T>
void widen_block(Block<char> to, Block<const char> from, int64_t rows, int64_t columns) {
  using Sum = GemmSum<T>;
  constexpr int kCount = kLanes<Vec<Sum>>;
  constexpr int64_t kRowsAhead = 8;
  for (int64_t row = 0; row < rows; ++row, to.data += to.pitch, from.data += from.pitch) {
    for_each_vector<kCount>(columns, [&](int64_t i, auto count) BTEN_LAMBDA {
      const char* source = from.data + i * sizeof(T);
      __builtin_prefetch(source + kRowsAhead * from.pitch);
      store(to.data + i * sizeof(Sum), convert<Sum>(load_values<T, kCount>(source, count)));
    });
  }
}

template <class T>
void round_block(Block<char> to, Block<const char> from, int64_t rows, int64_t columns) {
  using Sum = GemmSum<T>;
  constexpr int kCount = kLanes<Vec<Sum>>;
  for (int64_t row = 0; row < rows; ++row, to.data += to.pitch, from.data += from.pitch) {
    for_each_vector<kCount>(columns, [&](int64_t i, auto count) BTEN_LAMBDA {
      const auto sums = load<Vec<Sum>>(from.data + i * sizeof(Sum));
      store_values<T, kCount>(to.data + i * sizeof(T), cast_value<T>(sums), count);
    });
  }
}

// Every instruction set adds the exact product with one rounding. A product of narrow floats is
// exact in float32 too, fused or not, unless it leaves float32's range: only bfloat16's can.
template <class Sum, bool ProductsLeaveRange = false>
struct Multiplier {
  using V = Vec<Sum>;
  static constexpr int kWidestTile = BTEN_AVX512 ? 4 : 2;  // in vectors

  static BTEN_INLINE V add_product(V sum, V a, V b) {
    if constexpr (std::is_integral_v<Sum>) {
      return sum + a * b;
    } else if constexpr (ProductsLeaveRange) {
      using Wide = Like<double, V>;
      const Wide product = __builtin_convertvector(a, Wide) * __builtin_convertvector(b, Wide);
      return __builtin_convertvector(product + __builtin_convertvector(sum, Wide), V);
    } else {
      return multiply_add(a, b, sum);
    }
  }

  // Keeps Rows by Vectors sums in registers, and adds to each in the order of the depth.
  template <int Rows, int Vectors>
  static BTEN_INLINE void tile(const BlockProduct& p, int64_t row, int64_t vector) {
    const int64_t sums_pitch = p.sums.pitch;
    char* const out = p.sums.data + row * sums_pitch + vector * kVectorBytes;
    const char* a = p.a.data + row * p.a.pitch;
    const char* b = p.b.data + vector * kVectorBytes;
    V sums[Rows * Vectors];
    const auto place = [&](int i) BTEN_LAMBDA {
      return out + i / Vectors * sums_pitch + int64_t{i % Vectors} * kVectorBytes;
    };
    BTEN_UNROLL
    for (int i = 0; i < Rows * Vectors; ++i) sums[i] = p.adds ? load<V>(place(i)) : V{};
    for (int64_t k = 0; k < p.depth; ++k, a += sizeof(Sum), b += p.b.pitch) {
      BTEN_UNROLL
      for (int i = 0; i < Rows * Vectors; ++i) {
        sums[i] = add_product(sums[i], splat<V>(load<Sum>(a + i / Vectors * p.a.pitch)),
                              load<V>(b + int64_t{i % Vectors} * kVectorBytes));
      }
    }
    BTEN_UNROLL
    for (int i = 0; i < Rows * Vectors; ++i) store(place(i), sums[i]);
  }

  // Tiles the rows from `row` on, and what is left over with lower tiles.
  template <int Rows, int Vectors>
  static void panel(const BlockProduct& p, int64_t row, int64_t vector) {
    for (; row + Rows <= p.rows; row += Rows) tile<Rows, Vectors>(p, row, vector);
    if constexpr (Rows > 1) {
      if (row < p.rows) panel<(Rows + 1) / 2, Vectors>(p, row, vector);
    }
  }

  template <int Vectors>
  static BTEN_INLINE void panels(const BlockProduct& p, int64_t vector, int64_t end) {
    constexpr int kRows = Vectors == 1 ? 8 : 6;
    for (; vector + Vectors <= end; vector += Vectors) panel<kRows, Vectors>(p, 0, vector);
    if constexpr (Vectors > 1) panels<Vectors / 2>(p, vector, end);
  }

  static void multiply(const BlockProduct& p) {
    panels<kWidestTile>(p, 0, divide_up(p.columns, kLanes<V>));
  }
};

// Calls visit(T{}) with the type whose loops serve `dtype`.
template <class Result, class Visit>
Result with_gemm_type(Dtype dtype, const Visit& visit) {
  return with_type(dtype, [&]<class T>(T) -> Result {
    if constexpr (std::is_integral_v<T>) {
      return visit(std::make_unsigned_t<T>{});  // the sign changes no bit of a wrapped sum
    } else if constexpr (kIsBool<T> || kIsNarrow<T>) {
      return visit(T{});
    } else {
      __builtin_unreachable();
    }
  });
}

// The loops for one dtype.
struct GemmLoops {
  using Convert = void (*)(Block<char> to, Block<const char> from, int64_t rows, int64_t columns);
  int64_t width, sum_width;
  Dtype sum_dtype;
  Convert widen, round, keep;
  void (*multiply)(const BlockProduct&);
};

template <class T>
using MultiplierOf = Multiplier<GemmSum<T>, !kHasFma && std::is_same_v<T, BFloat16>>;

template <class T>
constexpr GemmLoops gemm_loops() {
  using Sum = GemmSum<T>;
  return {sizeof(T),
          sizeof(Sum),
          kDtypeOf<Sum>,
          widen_block<T>,
          round_block<T>,
          round_block<Sum>,
          MultiplierOf<T>::multiply};
}

}  // namespace bten::cpu::BTEN_ISA
