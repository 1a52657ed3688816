// Sums in blocks whose bounds depend on the loops alone, so that threads change only who
// adds each block. Where an output has several blocks, their totals are reduced in turn.
#include "cpu/kernels.h"
#include "cpu/pointwise/staging.h"
#include "cpu/reduce/extrema.h"
#include "cpu/reduce/sum_kernels.h"
#include "cpu/shape/moves.h"
#include "cpu/shape/sequence.h"

namespace bten::cpu::avx2 {
void reduce(const ReducePlan& plan, Context& context);
}

namespace bten::cpu::BTEN_ISA {

namespace {

constexpr int64_t kLongRun = 32;      // enough to repay folding the lanes
constexpr int64_t kLongLoneRun = 5;   // the same, if a run is all that an output adds
constexpr int64_t kManyColumns = 16;  // enough to fill vectors
constexpr int64_t kTotalsBytes = int64_t{16} * 1024, kBlockBytes = int64_t{128} * 1024;

class Reduction {
 public:
  // Each total is multiplied by `repeats`, or else divided by `divisor`.
  struct Scale {
    int64_t repeats, divisor;
  };

  Reduction(const ReducePlan& plan, Scale scale, Context& context)
      : plan_(plan), scale_(scale), context_(context), outputs_(plan.kept.count()) {
    const int64_t step = plan_.reduced.stride[0][0], kept_step = plan_.kept.stride[0][0];
    const bool is_one_run = plan_.reduced.is_run(0, width_of(plan_.in_dtype));
    const bool has_long_runs = plan_.reduced.size[0] >= (is_one_run ? kLongLoneRun : kLongRun) &&
                               (step < kept_step || kept_step == 0);
    if (!has_long_runs && plan_.reduced.size[0] < kLongRun && columns().size[0] < kManyColumns) {
      plan_.kept.lengthen_innermost(kManyColumns);
    }
    const int64_t width = columns().size[0];
    runs_along_rows_ =
        has_long_runs || (width < kManyColumns && plan_.reduced.count() > width && fold() == 1);
  }

  bool runs_along_rows() const { return runs_along_rows_; }

  void run() {
    runs_along_rows_ ? along_rows() : down_columns();
    if (partials_ != nullptr) reduce_partials();
  }

 private:
  // The outputs as the inputs have them, which is often in fewer dimensions than the result.
  Loop<2> columns() const {
    Loop<2> loop;
    for (int d = 0; d < plan_.kept.rank; ++d) {
      loop.add_outer(plan_.kept.size[d], {plan_.kept.stride[d][0], plan_.kept.stride[d][1]});
    }
    return loop;
  }

  // How many short rows that lie end to end are added side by side, to fill several vectors.
  int64_t fold() const {
    constexpr int64_t kFoldedColumns = 128, kFewestFolds = 2, kManyFolds = 32;
    const Loop<2> kept = columns();
    const int64_t width = kept.size[0];
    if (plan_.b != nullptr || kept.rank == 0 || 2 * width >= kFoldedColumns ||
        plan_.reduced.stride[0][0] != width * kept.stride[0][0]) {
      return 1;
    }
    const int64_t multiple = width < kManyColumns ? kManyColumns : 1;
    const int64_t rows = divide_up(kFoldedColumns, width * multiple) * multiple;
    // Rows that fill vectors by themselves gain only if they are many.
    return plan_.reduced.size[0] >= (width < kManyColumns ? kFewestFolds : kManyFolds) * rows ? rows
                                                                                              : 1;
  }

  void choose_kernels() {
    const Term product = b_is_splat_ ? Term::ProductWithSplat : Term::Product;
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
    choose_kernels();
    const Loop<2>& reduced = plan_.reduced;
    const int64_t* sizes = reduced.size;
    const auto along =
        sizes[0] >= kLongRun ? 0 : std::max_element(sizes, sizes + reduced.rank) - sizes;
    Loop<2> rows = columns();
    for (int d = 0; d < reduced.rank; ++d) {
      if (d != along) rows.add_outer(sizes[d], reduced.stride[d]);
    }
    const auto step = reduced.stride[along];
    const bool stages = casts_.converts() || step[0] != width_of(casts_.stored) ||
                        (plan_.b != nullptr && step[1] != step[0]);
    const int64_t longest = (stages ? kStageBytes : kBlockBytes) / casts_.widest();
    // Rows that share their cache lines are staged together.
    const bool crossed = rows.stride[0][0] != 0 && rows.stride[0][0] < step[0];
    const int64_t together = crossed ? std::min(rows.size[0], kLongRun) : 1;
    const int64_t length =
        std::min<int64_t>(sizes[along], std::bit_floor<uint64_t>(longest / together));
    const int64_t row_count = rows.count();
    const int64_t stretches = divide_up(sizes[along], length);
    const int64_t height = std::min(
        {stages ? longest / length : row_count, kTotalsBytes / total_width_, rows.size[0]});
    const int64_t tasks = stretches * row_count;
    const bool is_stream =
        length * step[0] >= kStreamAhead || rows.stride[0][0] == length * step[0];
    const int64_t ahead = is_stream && !streams_gain_from_prefetch()
                              ? 0
                              : ahead_for(row_count * sizes[along] * term_bytes());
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
        const int64_t terms = std::min(length, sizes[along] - start);
        const auto at = rows.offsets_at(row);
        char* out = partials_ != nullptr ? partials_ + task * total_width_ : totals;
        kernels_.along_rows(
            {{out, total_width_},
             a.read(plan_.a + at[0] + start * step[0], terms, count),
             plan_.b != nullptr ? b.read(plan_.b + at[1] + start * step[1], terms, count) : Rows{},
             terms,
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

  // The widest tile that can be staged, and that leaves the threads enough tasks.
  int64_t tile_width(const Loop<2>& kept) const {
    constexpr int64_t kLeastRows = 4, kLeastRowBytes = 256, kTasksEach = 4;
    // A tile that is staged by transposing has to take whole cache lines of each column.
    const bool crossed = plan_.reduced.stride[0][0] < kept.stride[0][0];
    const int64_t least_rows =
        crossed ? std::clamp(plan_.reduced.size[0], kLeastRows, kLongRun) : kLeastRows;
    const int64_t most =
        std::min<int64_t>(std::bit_floor<uint64_t>(kStageBytes / casts_.widest() / least_rows),
                          kTotalsBytes / total_width_);
    const int team = threads(std::numeric_limits<int>::max());
    const int64_t others = blocks_ * kept.count(1), multiple = kLeastRowBytes / casts_.widest();
    int64_t across = divide_up(kept.size[0], most);
    while (others * across % team != 0 && others * across < kTasksEach * team) ++across;
    return std::min({kept.size[0], most, divide_up(kept.size[0], across * multiple) * multiple});
  }

  // Each column of a tile belongs to one output, and its rows are added in order.
  void down_columns() {
    constexpr int64_t kLeastBlockRows = 512, kLeastBlockElements = int64_t{32} * 1024;
    const Loop<2> kept = columns();
    b_is_splat_ = kept.stride[0][1] == 0;
    choose_kernels();
    const int64_t terms = plan_.reduced.count(), folds = fold();
    const int64_t block_rows =
        divide_up(std::max(kLeastBlockRows, kLeastBlockElements / outputs_), folds) * folds;
    expect_blocks(divide_up(terms, block_rows));
    const int64_t width = folds > 1 ? kept.size[0] : tile_width(kept);
    const int64_t height =
        std::min(kStageBytes / casts_.widest() / (width * folds), plan_.reduced.size[0]);
    const int64_t across = divide_up(kept.size[0], width), planes = kept.count(1);
    const int64_t tasks = blocks_ * planes * across;

    parallel_ranges(tasks, threads(tasks), [&](int64_t begin, int64_t end) {
      const auto row_step = plan_.reduced.stride[0];
      const int64_t tiles = tasks * divide_up(std::min(terms, block_rows), height * folds);
      Stage a(Stage::In, casts_,
              {kept.stride[0][0], row_step[0] * folds, width * folds, height, tiles});
      Stage b(Stage::In, plan_.b != nullptr ? casts_ : CastChain{},
              {kept.stride[0][1], row_step[1], b_is_splat_ ? 1 : width, height, tiles});
      if (tasks == planes && folds == 1 && terms == height)
        return add_planes(kept, begin, end, a, b);
      alignas(kCacheLine) char totals[kTotalsBytes];
      for (int64_t task = begin; task < end; ++task) {
        const int64_t column = task % across * width, block = task / across / planes;
        const int64_t output = task / across % planes * kept.size[0] + column;
        const int64_t count = std::min(width, kept.size[0] - column), first = block * block_rows;
        const int64_t bytes = count * total_width_;
        const auto base = kept.offsets_at(output);
        const auto add = [&](const auto& at, int64_t row, int64_t length, int64_t rows) {
          const auto offset = [&](int k) { return base[k] + at[k] + row * row_step[k]; };
          add_tile(totals, {offset(0), offset(1)}, length, rows, a, b);
        };
        std::memset(totals, 0, bytes * folds);
        for_each_run(plan_.reduced, first, std::min(block_rows, terms - first),
                     [&](auto at, int64_t, int64_t length) {
                       const int64_t whole = length / folds, rest = length - whole * folds;
                       for (int64_t row = 0; row < whole; row += height) {
                         add(at, row * folds, count * folds, std::min(height, whole - row));
                       }
                       if (rest > 0) add(at, whole * folds, count * rest, 1);
                     });
        for (int64_t left = folds; left > 1; left -= left / 2) {
          add_totals(totals, totals + (left - left / 2) * bytes, left / 2 * bytes);
        }
        if (partials_ == nullptr) {
          finish(totals, output, count);
        } else {
          std::memcpy(partials_ + (block * outputs_ + output) * total_width_, totals, bytes);
        }
      }
    });
  }

  // Adds the columns of the tile that lies at these offsets in a and b.
  BTEN_INLINE void add_tile(char* totals, Loop<2>::Offsets at, int64_t columns, int64_t rows,
                            Stage& a, Stage& b) const {
    const Rows in = a.read(plan_.a + at[0], columns, rows);
    const Rows factors =
        plan_.b != nullptr ? b.read(plan_.b + at[1], b_is_splat_ ? 1 : columns, rows) : Rows{};
    const int64_t ahead = ahead_down_columns(in, columns * width_of(kernels_.input), rows);
    kernels_.down_columns({{totals, 0}, in, factors, columns, rows, nullptr, ahead});
  }

  // Planes [begin, end) of `kept`, which are each one tile. Several are started and finished at
  // once.
  void add_planes(Loop<2> kept, int64_t begin, int64_t end, Stage& a, Stage& b) const {
    const int64_t count = kept.size[0], rows = plan_.reduced.size[0], bytes = count * total_width_;
    kept.rebuild_from(1);
    alignas(kCacheLine) char totals[kTotalsBytes];
    for (int64_t planes = 0; begin < end; begin += planes) {
      planes = std::min(kTotalsBytes / bytes, end - begin);
      std::memset(totals, 0, planes * bytes);
      char* next = totals;
      for_each_iteration(kept, begin, planes, [&](auto at) BTEN_LAMBDA {
        add_tile(std::exchange(next, next + bytes), at, count, rows, a, b);
      });
      finish(totals, begin * count, planes * count);
    }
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
    Reduction(next, scale_, context_).run();
  }

  // Replaces each vector of the totals' parts by change(that vector, its place, its lanes).
  template <class Change>
  void update(char* totals, int64_t bytes, const Change& change) const {
    const auto update_as = [&]<class T>(T) {
      for_each_vector<kFullLanes<T>>(bytes / int64_t{sizeof(T)}, [&](int64_t i,
                                                                     auto lanes) BTEN_LAMBDA {
        const int64_t at = i * int64_t{sizeof(T)};
        store_lanes(totals + at, change(load_lanes<Vec<T>>(totals + at, lanes), at, lanes), lanes);
      });
    };
    switch (real_dtype(kernels_.total)) {
      case Dtype::Float32: return update_as(float{});
      case Dtype::Float64: return update_as(double{});
      case Dtype::Int32: return update_as(uint32_t{});
      default: return update_as(uint64_t{});
    }
  }

  void add_totals(char* totals, const char* more, int64_t bytes) const {
    update(totals, bytes, [more]<class V>(V some, int64_t at, auto lanes) BTEN_LAMBDA {
      return some + load_lanes<V>(more + at, lanes);
    });
  }

  // Turns the totals of outputs [first, first + count) into results.
  void finish(char* totals, int64_t first, int64_t count) const {
    if (scale_.repeats != 1 || scale_.divisor != 1) {
      update(totals, count * total_width_,
             [scale = scale_, is_power_of_two = std::has_single_bit<uint64_t>(
                                  scale_.divisor)]<class V>(V some, int64_t, auto) BTEN_LAMBDA {
               const auto divisor = static_cast<Lane<V>>(scale.divisor);
               if (scale.divisor == 1) return some * static_cast<Lane<V>>(scale.repeats);
               // The reciprocal of a power of two is exact.
               return is_power_of_two && !kHasIntegerLanes<V> ? some * (1 / divisor)
                                                              : some / divisor;
             });
    }
    const int width = width_of(plan_.out_dtype);
    const RowsKernel cast = cast_kernel(plan_.out_dtype, kernels_.total);
    const Loop<3>& kept = plan_.kept;
    if (kept.is_run(2, width) || (kept.stride[0][2] == width && kept.size[0] >= kManyColumns)) {
      return for_each_run(kept, first, count, [&](auto at, int64_t done, int64_t length) {
        cast({{plan_.out + at[2], 0}, {totals + done * total_width_, 0}, {}, length, 1, nullptr});
      });
    }
    alignas(kCacheLine) char results[kTotalsBytes * sizeof(Element) / sizeof(float)];
    cast({{results, 0}, {totals, 0}, {}, count, 1, nullptr});
    const int64_t length = std::min(kept.size[0], count);
    const TileCopier copier(width, {kept.stride[0][2], width},
                            {kept.stride[1][2], kept.size[0] * width}, length, count / length, 1);
    for_each_rectangle(kept, first, count,
                       [&](auto at, int64_t done, int64_t across, int64_t down) {
                         copier(plan_.out + at[2], results + done * width, across, down);
                       });
  }

  ReducePlan plan_;
  Scale scale_;
  Context& context_;
  int64_t outputs_;
  bool runs_along_rows_;
  bool b_is_splat_ = false;  // going down columns, one element of b serves a whole row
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

// The parts of complex numbers add separately, and need not be taken apart where they are columns.
void take_parts_as_columns(ReducePlan& plan) {
  constexpr int64_t kFoldedRun = 512;
  const Dtype part = real_dtype(plan.dtype);
  const int64_t width = width_of(plan.dtype);
  if (part == plan.dtype || plan.b != nullptr || plan.in_dtype != plan.dtype ||
      plan.out_dtype != plan.dtype)
    return;
  const bool has_long_runs =
      plan.reduced.stride[0][0] == width && plan.reduced.size[0] >= kFoldedRun;
  if (plan.kept.stride[0][0] != width && !has_long_runs) return;
  Loop<3> kept;
  kept.add_outer(2, {width / 2, 0, width / 2});
  for (int d = 0; d < plan.kept.rank; ++d) kept.add_outer(plan.kept.size[d], plan.kept.stride[d]);
  plan.kept = kept;
  plan.in_dtype = plan.dtype = plan.out_dtype = part;
}

// Drops the reduced dimensions that only repeat the same terms, and returns how often they did.
int64_t drop_repeats(ReducePlan& plan) {
  Loop<2> distinct;
  for (int d = 0; d < plan.reduced.rank; ++d) {
    if (plan.reduced.stride[d] != Loop<2>::Offsets{})
      distinct.add_outer(plan.reduced.size[d], plan.reduced.stride[d]);
  }
  if (plan.positions != nullptr && distinct.rank > 0) return 1;  // they count the repeats too
  return std::exchange(plan.reduced, distinct).count() / distinct.count();
}

}  // namespace

void reduce(const ReducePlan& given, Context& context) {
  ReducePlan plan = given;
  const int64_t repeats = drop_repeats(plan);
  if (plan.combine != Combine::Sum) return find_extrema(plan, context);
  const Reduction::Scale scale{plan.mean ? 1 : repeats, plan.mean ? plan.reduced.count() : 1};
  if (plan.reduced.rank == 0 && plan.b == nullptr && scale.repeats == 1)
    return add_to_zero(plan, context);
  take_parts_as_columns(plan);
  Reduction reduction(plan, scale, context);
#if BTEN_AVX512
  if (given.dtype == Dtype::Float32 && reduction.runs_along_rows() && widens_faster_with_avx2()) {
    return avx2::reduce(given, context);
  }
#endif
  reduction.run();
}

}  // namespace bten::cpu::BTEN_ISA
