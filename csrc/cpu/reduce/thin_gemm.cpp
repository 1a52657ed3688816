// Each result is a dot product, so the large operand is read once, where it lies, and is converted
// in registers. Term i goes to lane i modulo a cache line of sums, on every instruction set.
#include "cpu/reduce/thin_gemm.h"

#include "cpu/reduce/gemm_packing.h"
#include "cpu/vec/across_lanes.h"

namespace bten::cpu::BTEN_ISA {

namespace {

constexpr int64_t kColumnsTogether = 4;

// out[i][j] = the dot product of row i of `few` and row j of `many`.
struct DotProducts {
  char* out;
  int64_t out_row_step, out_column_step;
  bool keeps_sums;
  Block<const char> few, many;  // the first is widened
  int64_t rows, columns, depth;
};

template <class T>
class ThinKernel {
 public:
  static void run(const DotProducts& given) {
    const DotProducts p = given;  // a copy, which no store can alias
    for (int64_t column = 0; column < leap_of(p); ++column) {
      for (int64_t row = 0; row < p.rows; row += 4) {
        const int64_t left = p.rows - row;
        (left == 1   ? tiles<1>
         : left == 2 ? tiles<2>
         : left == 3 ? tiles<3>
                     : tiles<4>)(p, row, column);
      }
    }
  }

 private:
  using Sum = GemmSum<T>;
  using V = Vec<Sum>;
  static constexpr int kCount = kLanes<V>, kRegisters = kCacheLine / kVectorBytes;

  // The columns of a tile are this far apart, so that memory sees a few long streams.
  static BTEN_INLINE int64_t leap_of(const DotProducts& p) {
    return divide_up(p.columns, kColumnsTogether);
  }

  template <int Rows>
  static void tiles(const DotProducts& p, int64_t row, int64_t column) {
    constexpr int kColumns =
        std::clamp<int>((BTEN_AVX512 ? 16 : 8) / (Rows * kRegisters), 1, kColumnsTogether);
    for (; column < p.columns; column += kColumns * leap_of(p))
      tile<Rows, kColumns>(p, row, column);
  }

  // A tile that overhangs repeats the last column.
  template <int Rows, int Columns>
  static BTEN_INLINE void tile(const DotProducts& p, int64_t row, int64_t column) {
    const char *few[Rows], *many[Columns];
    BTEN_UNROLL
    for (int r = 0; r < Rows; ++r) few[r] = p.few.data + (row + r) * p.few.pitch;
    BTEN_UNROLL
    for (int c = 0; c < Columns; ++c)
      many[c] = p.many.data + std::min(column + c * leap_of(p), p.columns - 1) * p.many.pitch;
    V sums[kRegisters][Rows * Columns] = {};
    const auto add = [&](V* some, int64_t k, auto lanes) BTEN_LAMBDA {
      BTEN_UNROLL
      for (int c = 0; c < Columns; ++c) {
        const V term = convert<Sum>(load_values<T, kCount>(many[c] + k * sizeof(T), lanes));
        BTEN_UNROLL
        for (int r = 0; r < Rows; ++r) {
          V& sum = some[r * Columns + c];
          sum = MultiplierOf<T>::add_product(sum, load<V>(few[r] + k * sizeof(Sum)), term);
        }
      }
    };
    int64_t k = 0;
    for (; k + kRegisters * kCount <= p.depth; k += kRegisters * kCount) {
      BTEN_UNROLL
      for (int c = 0; c < Columns; ++c) __builtin_prefetch(many[c] + k * sizeof(T) + kRowAhead);
      BTEN_UNROLL
      for (int v = 0; v < kRegisters; ++v) add(sums[v], k + v * kCount, Whole{});
    }
    BTEN_UNROLL
    for (int v = 0; v < kRegisters; ++v, k += kCount) {
      if (k < p.depth) add(sums[v], k, std::min<int64_t>(p.depth - k, kCount));
    }

    Sum totals[Rows * Columns];
    BTEN_UNROLL
    for (int i = 0; i < Rows * Columns; ++i) {
      BTEN_UNROLL
      for (int half = kRegisters / 2; half > 0; half /= 2) {
        BTEN_UNROLL
        for (int v = 0; v < half; ++v) sums[v][i] += sums[v + half][i];
      }
      totals[i] = sum_of_lanes(sums[0][i]);
    }
    write(p, totals, row, column, Rows, Columns);
  }

  [[gnu::noinline]] static void write(const DotProducts& p, const Sum* totals, int64_t row,
                                      int64_t column, int64_t rows, int64_t columns) {
    for (int64_t r = 0; r < rows; ++r) {
      for (int64_t c = 0; c < columns && column + c * leap_of(p) < p.columns; ++c) {
        char* to =
            p.out + (row + r) * p.out_row_step + (column + c * leap_of(p)) * p.out_column_step;
        const Sum total = totals[r * columns + c];
        p.keeps_sums ? store(to, total) : store_value<T>(to, cast_value<T>(total));
      }
    }
  }
};

GemmPlan::Matrix transposed(GemmPlan::Matrix matrix) {
  return {matrix.data, matrix.column_stride, matrix.row_stride};
}

}  // namespace

bool multiply_thin(const GemmPlan& plan, const GemmLoops& loops, Context& context) {
  const bool a_suits = plan.dots_rows_of_a(), b_suits = plan.dots_columns_of_b();
  if (!a_suits && !b_suits) return false;
  const bool turned = a_suits && (!b_suits || plan.n < plan.m);
  const GemmPlan::Matrix few = turned ? transposed(plan.b) : plan.a,
                         many = turned ? plan.a : transposed(plan.b);
  const int64_t rows = turned ? plan.n : plan.m, columns = turned ? plan.m : plan.n;
  const int64_t width = plan.keeps_sums ? loops.sum_width : loops.width;
  const int64_t row_step = turned ? width : plan.n * width,
                column_step = turned ? plan.n * width : width;

  const int64_t batches = plan.batch.count(), groups = divide_up(columns, kColumnsTogether);
  const int threads =
      threads_for(batches * columns * plan.k * (loops.width + rows * loops.sum_width / 4) +
                      batches * rows * plan.k * 2 * loops.sum_width,
                  batches * groups);
  const OperandPacker packer(loops, few, Cut(rows, 1, 1), Cut(plan.k, 1, 1), batches);
  char* const scratch = context.scratch(threads * packer.scratch_bytes());
  const auto kernel = with_gemm_type<void (*)(const DotProducts&)>(
      plan.dtype, []<class T>(T) { return ThinKernel<T>::run; });
  parallel_tasks(threads, [&](int part) {
    const int64_t end = part_start(batches * groups, part + 1, threads);
    for (int64_t task = part_start(batches * groups, part, threads), count = 0; task < end;
         task += count) {
      count = std::min(end - task, groups - task % groups);
      const int64_t column = task % groups * kColumnsTogether;
      const auto at = plan.batch.offsets_at(task / groups);
      kernel({.out = plan.out + at[0] + column * column_step,
              .out_row_step = row_step,
              .out_column_step = column_step,
              .keeps_sums = plan.keeps_sums,
              .few = packer.pack(scratch + part * packer.scratch_bytes(), at[turned ? 2 : 1], 0, 0,
                                 rows, plan.k),
              .many = {many.data + at[turned ? 1 : 2] + column * many.row_stride, many.row_stride},
              .rows = rows,
              .columns = std::min(count * kColumnsTogether, columns - column),
              .depth = plan.k});
    }
  });
  return true;
}

}  // namespace bten::cpu::BTEN_ISA
