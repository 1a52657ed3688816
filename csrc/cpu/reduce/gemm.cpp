// Matrix products of bools, integers and narrow floats.
//
// A thread takes a block of the output at a time, and walks the whole depth in order. So neither
// the block sizes nor the thread count can change a bit of the result.
#include "cpu/kernels.h"
#include "cpu/reduce/gemm_loops.h"
#include "cpu/shape/tile_copier.h"

namespace bten::cpu::BTEN_ISA {
namespace {

// Together, the three widened blocks fit a level 2 cache, and a panel of `b` the level 1.
constexpr int64_t kMostRows = 264;
constexpr int64_t kMostRowBytes = 1024;
constexpr int64_t kMostDepth = 128;
constexpr int64_t kPanelBytes = 256;

GemmLoops loops_for(Dtype dtype) {
  return with_type(dtype, []<class T>(T) -> GemmLoops {
    if constexpr (std::is_integral_v<T>) {
      return gemm_loops<std::make_unsigned_t<T>>();  // the sign changes no bit of a wrapped sum
    } else if constexpr (kIsBool<T> || kIsNarrow<T>) {
      return gemm_loops<T>();
    } else {
      __builtin_unreachable();
    }
  });
}

// A length cut into blocks of about equal size.
struct Cut {
  int64_t size, count;

  Cut(int64_t length, int64_t parts, int64_t multiple)
      : size(std::min(length, divide_up(divide_up(length, parts), multiple) * multiple)),
        count(divide_up(length, size)) {}
};

struct Blocking {
  Cut rows, columns, depth;
};

Blocking choose_blocks(const GemmPlan& plan, int64_t sum_width, int threads) {
  int64_t down = divide_up(plan.m, kMostRows);
  int64_t across = divide_up(plan.n * sum_width, kMostRowBytes);
  // Splits further until the threads get even shares, or so many that it hardly matters.
  const auto blocks = [&] { return down * across * plan.batch.count(); };
  while (blocks() % threads != 0 && blocks() < int64_t{8} * threads) {
    const int64_t columns = plan.n / across;
    ++(columns > plan.m / down && columns * sum_width >= 2 * kPanelBytes ? across : down);
  }
  return {Cut(plan.m, down, 6), Cut(plan.n, across, kPanelBytes / sum_width),
          Cut(plan.k, divide_up(plan.k, kMostDepth), kCacheLine / sum_width)};
}

// An odd number of cache lines, so that a column spreads over all the sets of the cache.
int64_t padded_pitch(int64_t row_bytes) {
  return (divide_up(row_bytes, kCacheLine) | 1) * kCacheLine;
}

// Rows shorter than a vector lie end to end, so that they are converted as one run.
int64_t pitch_for(int64_t row_bytes) {
  return row_bytes < kVectorBytes ? row_bytes : padded_pitch(row_bytes);
}

// With room for a vector that starts at the last element.
int64_t buffer_bytes(int64_t rows, int64_t pitch) {
  return (divide_up(rows * pitch, kCacheLine) + 1) * kCacheLine;
}

BTEN_INLINE void convert_block(GemmLoops::Convert convert, Block<char> to, int64_t to_width,
                               Block<const char> from, int64_t from_width, int64_t rows,
                               int64_t columns) {
  const bool one_run = to.pitch == columns * to_width && from.pitch == columns * from_width;
  convert(to, from, one_run ? 1 : rows, one_run ? rows * columns : columns);
}

// Widens blocks of one operand, first copying them to row-major order if they are not in it.
class OperandPacker {
 public:
  OperandPacker(const GemmLoops& loops, GemmPlan::Matrix matrix, Cut rows, Cut columns,
                int64_t batches)
      : loops_(loops),
        matrix_(matrix),
        pitch_(pitch_for(columns.size * loops.sum_width)),
        bytes_(buffer_bytes(rows.size, pitch_)),
        staged_pitch_(pitch_ / loops.sum_width * loops.width) {
    if (matrix.column_stride == loops.width || columns.size == 1) return;
    stage_.emplace(loops.width, Step{loops.width, matrix.column_stride},
                   Step{staged_pitch_, matrix.row_stride}, columns.size, rows.size,
                   rows.count * columns.count * batches);
  }

  int64_t scratch_bytes() const { return stage_ ? 2 * bytes_ : bytes_; }

  BTEN_INLINE Block<const char> pack(char* scratch, int64_t offset, int64_t row, int64_t column,
                                     int64_t rows, int64_t columns) const {
    Block<const char> from{
        matrix_.data + offset + row * matrix_.row_stride + column * matrix_.column_stride,
        matrix_.row_stride};
    if (stage_) {
      (*stage_)(scratch + bytes_, from.data, columns, rows);
      from = {scratch + bytes_, staged_pitch_};
    }
    convert_block(loops_.widen, {scratch, pitch_}, loops_.sum_width, from, loops_.width, rows,
                  columns);
    return {scratch, pitch_};
  }

 private:
  GemmLoops loops_;
  GemmPlan::Matrix matrix_;
  int64_t pitch_, bytes_, staged_pitch_;
  std::optional<TileCopier> stage_;
};

class BlockedProduct {
 public:
  BlockedProduct(const GemmPlan& plan, const GemmLoops& loops, const Blocking& blocks)
      : plan_(plan),
        loops_(loops),
        blocks_(blocks),
        a_(loops, plan.a, blocks.rows, blocks.depth, plan.batch.count()),
        b_(loops, plan.b, blocks.depth, blocks.columns, plan.batch.count()),
        // Storing a short row spills into the next, which matters if that holds partial sums.
        sums_pitch_((blocks.depth.count == 1 ? pitch_for : padded_pitch)(blocks.columns.size *
                                                                         loops.sum_width)) {}

  int64_t count() const { return plan_.batch.count() * blocks_.rows.count * blocks_.columns.count; }

  int64_t scratch_bytes() const {
    return a_.scratch_bytes() + b_.scratch_bytes() + buffer_bytes(blocks_.rows.size, sums_pitch_);
  }

  void compute(int64_t begin, int64_t end, char* scratch) const {
    const int64_t across = blocks_.columns.count, down = blocks_.rows.count;
    int64_t column = begin % across, row = begin / across % down, batch = begin / across / down;
    for (int64_t block = begin; block < end; ++block) {
      compute_block(plan_.batch.offsets_at(batch), row * blocks_.rows.size,
                    column * blocks_.columns.size, scratch);
      if (++column < across) continue;
      column = 0;
      if (++row < down) continue;
      row = 0;
      ++batch;
    }
  }

 private:
  BTEN_INLINE void compute_block(const Loop<3>::Offsets& at, int64_t row, int64_t column,
                                 char* scratch) const {
    const int64_t rows = std::min(blocks_.rows.size, plan_.m - row);
    const int64_t columns = std::min(blocks_.columns.size, plan_.n - column);
    char* const b_scratch = scratch + a_.scratch_bytes();
    const Block<char> sums{b_scratch + b_.scratch_bytes(), sums_pitch_};
    for (int64_t k = 0; k < plan_.k; k += blocks_.depth.size) {
      const int64_t depth = std::min(blocks_.depth.size, plan_.k - k);
      const Block<const char> b = b_.pack(b_scratch, at[2], k, column, depth, columns);
      const Block<const char> a = a_.pack(scratch, at[1], row, k, rows, depth);
      loops_.multiply({sums, a, b, rows, columns, depth, k > 0});
    }
    const Block<char> out{plan_.out + at[0] + (row * plan_.n + column) * loops_.width,
                          plan_.n * loops_.width};
    convert_block(loops_.round, out, loops_.width, {sums.data, sums.pitch}, loops_.sum_width, rows,
                  columns);
  }

  const GemmPlan& plan_;
  GemmLoops loops_;
  Blocking blocks_;
  OperandPacker a_, b_;
  int64_t sums_pitch_;
};

}  // namespace

void gemm(const GemmPlan& plan, Context& context) {
  const GemmLoops loops = loops_for(plan.dtype);
  // A vector multiply-add takes about as long as streaming eight bytes.
  const int64_t vectors = divide_up(plan.n * loops.sum_width, kVectorBytes);
  const double cost =
      8 * static_cast<double>(plan.batch.count() * plan.m * vectors) * static_cast<double>(plan.k);
  int threads = threads_for(static_cast<int64_t>(std::min(cost, 0x1p62)), available_threads());

  const BlockedProduct product(plan, loops, choose_blocks(plan, loops.sum_width, threads));
  const int64_t blocks = product.count(), bytes = product.scratch_bytes();
  threads = static_cast<int>(std::min<int64_t>(threads, blocks));
  char* const scratch = context.scratch(threads * bytes);
  parallel_tasks(threads, [&](int part) {
    product.compute(part_start(blocks, part, threads), part_start(blocks, part + 1, threads),
                    scratch + part * bytes);
  });
}

}  // namespace bten::cpu::BTEN_ISA
