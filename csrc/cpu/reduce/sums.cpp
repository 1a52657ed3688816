// Sums in blocks whose bounds depend on the loops alone, so that threads change only who
// adds each block. Where an output has several blocks, their totals are reduced in turn.
#include "cpu/kernels.h"
#include "cpu/pointwise/staging.h"
#include "cpu/reduce/extrema.h"
#include "cpu/reduce/sum_kernels.h"
#include "cpu/shape/moves.h"
#include "cpu/shape/sequence.h"

namespace bten::cpu::BTEN_ISA {

namespace {

constexpr int64_t kLongRun = 32;      // enough to repay folding the lanes
constexpr int64_t kLongLoneRun = 5;   // the same, if a run is all that an output adds
constexpr int64_t kManyColumns = 16;  // enough to fill vectors
constexpr int64_t kTotalsBytes = int64_t{16} * 1024, kBlockBytes = int64_t{128} * 1024;

class Reduction {
 public:
  // `divisor` is 1 for a sum.
  Reduction(const ReducePlan& plan, int64_t divisor, Context& context)
      : plan_(plan), divisor_(divisor), context_(context), outputs_(plan.kept.count()) {}

  void run() {
    const int64_t step = plan_.reduced.stride[0][0], kept_step = plan_.kept.stride[0][0];
    const bool is_one_run = plan_.reduced.is_run(0, width_of(plan_.in_dtype));
    const bool has_long_runs = plan_.reduced.size[0] >= (is_one_run ? kLongLoneRun : kLongRun) &&
                               (step < kept_step || kept_step == 0);
    if (has_long_runs ||
        (plan_.kept.size[0] < kManyColumns && plan_.reduced.count() > plan_.kept.size[0])) {
      along_rows();
    } else {
      down_columns();
    }
    if (partials_ != nullptr) reduce_partials();
  }

 private:
  void choose_kernels(bool b_is_splat) {
    const Term product = b_is_splat ? Term::ProductWithSplat : Term::Product;
    kernels_ = sum_kernels(plan_.dtype, plan_.b == nullptr ? Term::Plain : product);
    casts_ = {plan_.in_dtype, plan_.dtype, kernels_.input};
    total_width_ = width_of(kernels_.total);
  }

  void expect_blocks(int64_t blocks) {
    blocks_ = blocks;
    if (blocks > 1) partials_ = context_.scratch(blocks * outputs_ * total_width_);
  }

  int64_t term_bytes() const { return std::max(casts_.widest(), 2) * (plan_.b != nullptr ? 2 : 1); }

  int threads(int64_t tasks) const {
    return threads_for(outputs_ * (plan_.reduced.count() * term_bytes() + 2 * total_width_), tasks);
  }

  // Each row of a tile is a stretch of one reduced dimension, and gives one total.
  void along_rows() {
    choose_kernels(false);
    const Loop<2>& reduced = plan_.reduced;
    const int64_t* sizes = reduced.size;
    const auto along =
        sizes[0] >= kLongRun ? 0 : std::max_element(sizes, sizes + reduced.rank) - sizes;
    Loop<2> rows;
    for (int d = 0; d < plan_.kept.rank; ++d) {
      rows.add_outer(plan_.kept.size[d], {plan_.kept.stride[d][0], plan_.kept.stride[d][1]});
    }
    for (int d = 0; d < reduced.rank; ++d) {
      if (d != along) rows.add_outer(sizes[d], reduced.stride[d]);
    }
    const auto step = reduced.stride[along];
    const bool stages = casts_.converts() || step[0] != width_of(casts_.stored) ||
                        (plan_.b != nullptr && step[1] != step[0]);
    const int64_t longest = (stages ? kStageBytes : kBlockBytes) / casts_.widest();
    const int64_t length = std::min(sizes[along], longest), row_count = rows.count();
    const int64_t stretches = divide_up(sizes[along], length);
    const int64_t height = std::min(
        {stages ? longest / length : row_count, kTotalsBytes / total_width_, rows.size[0]});
    const int64_t tasks = stretches * row_count;
    const int64_t ahead = ahead_for(row_count * sizes[along] * term_bytes());
    expect_blocks(tasks / outputs_);

    parallel_ranges(tasks, threads(tasks), [&](int64_t begin, int64_t end) {
      const auto form = [&](int k) {
        return TileForm{step[k], rows.stride[0][k], length, height, tasks / height};
      };
      Stage a(Stage::In, casts_, form(0));
      Stage b(Stage::In, plan_.b != nullptr ? casts_ : CastChain{},
              plan_.b != nullptr ? form(1) : TileForm{});
      alignas(kCacheLine) char totals[kTotalsBytes];
      int64_t start = begin / row_count * length, row = begin % row_count;
      for (int64_t task = begin, count = 0; task < end; task += count) {
        count = std::min({height, end - task, rows.size[0] - row % rows.size[0]});
        const int64_t columns = std::min(length, sizes[along] - start);
        const auto at = rows.offsets_at(row);
        char* out = partials_ != nullptr ? partials_ + task * total_width_ : totals;
        kernels_.along_rows({{out, total_width_},
                             a.read(plan_.a + at[0] + start * step[0], columns, count),
                             plan_.b != nullptr
                                 ? b.read(plan_.b + at[1] + start * step[1], columns, count)
                                 : Rows{},
                             columns,
                             count,
                             nullptr,
                             ahead});
        if (partials_ == nullptr) finish(totals, task, count);
        if ((row += count) < row_count) continue;
        row = 0;
        start += length;
      }
    });
  }

  // Each column of a tile belongs to one output, and its rows are added in order.
  void down_columns() {
    constexpr int64_t kLeastRows = 4, kLeastBlockRows = 512,
                      kLeastBlockElements = int64_t{32} * 1024;
    const Loop<3>& kept = plan_.kept;
    const bool b_is_splat = kept.stride[0][1] == 0;
    choose_kernels(b_is_splat);
    const int64_t staged = kStageBytes / casts_.widest(), terms = plan_.reduced.count();
    // A tile that is staged by transposing has to take whole cache lines of each column.
    const bool crossed = plan_.reduced.stride[0][0] < kept.stride[0][0];
    const int64_t least_rows =
        crossed ? std::clamp(plan_.reduced.size[0], kLeastRows, kLongRun) : kLeastRows;
    const int64_t width =
        std::min({kept.size[0], static_cast<int64_t>(std::bit_floor<uint64_t>(staged / least_rows)),
                  kTotalsBytes / total_width_});
    const int64_t height = std::min(staged / width, plan_.reduced.size[0]);
    const int64_t block_rows = std::max(kLeastBlockRows, kLeastBlockElements / outputs_);
    expect_blocks(divide_up(terms, block_rows));
    const int64_t across = divide_up(kept.size[0], width), planes = kept.count(1);
    const int64_t tasks = blocks_ * planes * across;

    parallel_ranges(tasks, threads(tasks), [&](int64_t begin, int64_t end) {
      const auto row_step = plan_.reduced.stride[0];
      Stage a(Stage::In, casts_, {kept.stride[0][0], row_step[0], width, height, tasks});
      Stage b(Stage::In, plan_.b != nullptr ? casts_ : CastChain{},
              {kept.stride[0][1], row_step[1], b_is_splat ? 1 : width, height, tasks});
      alignas(kCacheLine) char totals[kTotalsBytes];
      for (int64_t task = begin; task < end; ++task) {
        const int64_t column = task % across * width, block = task / across / planes;
        const int64_t output = task / across % planes * kept.size[0] + column;
        const int64_t columns = std::min(width, kept.size[0] - column), first = block * block_rows;
        const auto base = kept.offsets_at(output);
        char* out =
            partials_ != nullptr ? partials_ + (block * outputs_ + output) * total_width_ : totals;
        std::memset(out, 0, columns * total_width_);
        for_each_run(
            plan_.reduced, first, std::min(block_rows, terms - first),
            [&](auto at, int64_t, int64_t length) {
              for (int64_t row = 0; row < length; row += height) {
                const int64_t rows = std::min(height, length - row);
                const auto offset = [&](int k) { return base[k] + at[k] + row * row_step[k]; };
                kernels_.down_columns({{out, 0},
                                       a.read(plan_.a + offset(0), columns, rows),
                                       plan_.b != nullptr ? b.read(plan_.b + offset(1),
                                                                   b_is_splat ? 1 : columns, rows)
                                                          : Rows{},
                                       columns,
                                       rows,
                                       nullptr});
              }
            });
        if (partials_ == nullptr) finish(totals, output, columns);
      }
    });
  }

  void reduce_partials() const {
    ReducePlan next{.out = plan_.out,
                    .a = partials_,
                    .in_dtype = kernels_.total,
                    .dtype = kernels_.total,
                    .out_dtype = plan_.out_dtype};
    int64_t stride = total_width_;
    for (int d = 0; d < plan_.kept.rank; ++d) {
      next.kept.add_outer(plan_.kept.size[d], {stride, 0, plan_.kept.stride[d][2]});
      stride *= plan_.kept.size[d];
    }
    next.reduced.add_outer(blocks_, {stride, 0});
    Reduction(next, divisor_, context_).run();
  }

  template <class T>
  void divide(char* totals, int64_t bytes) const {
    const T divisor = static_cast<T>(divisor_);
    for_each_vector<kFullLanes<T>>(
        bytes / int64_t{sizeof(T)}, [=](int64_t i, auto lanes) BTEN_LAMBDA {
          char* at = totals + i * int64_t{sizeof(T)};
          store_lanes(at, load_lanes<Vec<T>>(at, lanes) / divisor, lanes);
        });
  }

  // Turns the totals of outputs [first, first + count) into results.
  void finish(char* totals, int64_t first, int64_t count) const {
    if (divisor_ != 1 && real_dtype(kernels_.total) == Dtype::Float32) {
      divide<float>(totals, count * total_width_);
    } else if (divisor_ != 1) {
      divide<double>(totals, count * total_width_);
    }
    const int width = width_of(plan_.out_dtype);
    const RowsKernel cast = cast_kernel(plan_.out_dtype, kernels_.total);
    const int64_t step = plan_.kept.stride[0][2];
    for_each_run(plan_.kept, first, count, [&](auto at, int64_t done, int64_t length) {
      const Rows to{plan_.out + at[2], step}, from{totals + done * total_width_, total_width_};
      cast({to, from, {}, step == width ? length : 1, step == width ? 1 : length, nullptr});
    });
  }

  const ReducePlan& plan_;
  int64_t divisor_;
  Context& context_;
  int64_t outputs_;
  SumKernels kernels_{};
  CastChain casts_{};
  int64_t total_width_ = 0;
  int64_t blocks_ = 1;
  char* partials_ = nullptr;  // blocks_ by outputs_
};

// A sum of one term needs no accumulator, but a negative zero still becomes +0.
void add_to_zero(const ReducePlan& plan, Context& context) {
  const Element zero{};
  MapPlan sum{.op = MapOp::Add,
              .dtype = plan.dtype,
              .out = plan.out,
              .out_dtype = plan.out_dtype,
              .in = {{plan.a, plan.in_dtype}, {zero.bytes, plan.dtype, true, true}}};
  for (int d = 0; d < plan.kept.rank; ++d) {
    sum.loop.add_outer(plan.kept.size[d], {plan.kept.stride[d][2], plan.kept.stride[d][0], 0, 0});
  }
  sum.loop.order_by_stride();
  map(sum, context);
}

}  // namespace

void reduce(const ReducePlan& plan, Context& context) {
  if (plan.combine != Combine::Sum) return find_extrema(plan, context);
  if (plan.reduced.rank == 0 && plan.b == nullptr) return add_to_zero(plan, context);
  Reduction(plan, plan.mean ? plan.reduced.count() : 1, context).run();
}

}  // namespace bten::cpu::BTEN_ISA
