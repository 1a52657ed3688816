// Cuts a SegmentPlan into tasks and tiles. One thread takes all the terms of an element, in order,
// so no cut changes a bit.
#include "cpu/kernels.h"
#include "cpu/segment/tile_kernels.h"
#include "cpu/vec/simd.h"

namespace bten::cpu::BTEN_ISA {

namespace {

class SegmentReduction {
 public:
  explicit SegmentReduction(const SegmentPlan& plan)
      : plan_(plan),
        kernels_(tile_kernels_for(plan)),
        row_bytes_(plan.columns * width_of(plan.dtype)),
        has_heads_(plan.span > 1 && plan.span < plan.columns &&
                   (plan.weights.data != nullptr || plan.ties.scale.data != nullptr)),
        cost_(cost_before(plan.segments)) {}

  void run(Context& context) {
    // A task's indices and rows should still be in the cache when its next tile comes.
    constexpr int64_t kMostTaskCost = 4096, kTasksPerThread = 8;
    // With few entries in a segment, wide rows are streams that only a small task keeps up.
    constexpr int64_t kOneTile = 512, kFewEntries = 4, kMostStreamedCost = 256;
    const bool streams = row_bytes_ > kOneTile && plan_.entries <= kFewEntries * plan_.segments;
    const int64_t most = streams ? kMostStreamedCost : kMostTaskCost;
    const int64_t bytes = cost_ * std::max<int64_t>(row_bytes_, kCacheLine);
    threads_ = threads_for(bytes, bytes);
    task_cost_ = std::clamp<int64_t>(cost_ / (threads_ * kTasksPerThread), 1, most);
    const int64_t tasks = divide_up(cost_, task_cost_);
    const std::span<const Piece> pieces =
        threads_ == 1 ? std::span<Piece>() : cut_hubs(tasks, context);
    const auto first_tasks = std::ssize(pieces);

    parallel_queue(first_tasks + tasks, threads_, [&](int, int64_t i) {
      if (i < first_tasks) {
        reduce(pieces[i].columns, pieces[i].segments);
      } else if (const Range segments = task(i - first_tasks); !holds_hub(segments)) {
        reduce({0, plan_.columns}, segments);
      }
    });
  }

 private:
  struct Piece {
    Range columns, segments;
  };

  // In entries. A segment costs about two, for its result and its mispredicted end.
  int64_t cost_before(int64_t segment) const {
    return plan_.offsets[segment] - plan_.offsets[0] + 2 * segment;
  }
  int64_t cost_of(Range segments) const {
    return cost_before(segments.end) - cost_before(segments.begin);
  }

  int64_t first_segment(int64_t task) const {
    const int64_t cost = task * task_cost_;
    int64_t low = 0, high = plan_.segments;
    while (low < high) {
      const int64_t middle = low + (high - low) / 2;
      cost_before(middle) < cost ? low = middle + 1 : high = middle;
    }
    return low;
  }
  Range task(int64_t number) const { return {first_segment(number), first_segment(number + 1)}; }

  bool holds_hub(Range segments) const {
    return threads_ > 1 && cost_of(segments) * 2 * threads_ > cost_;
  }

  // A task with a hub runs first. If it is more than one thread's share, it is cut by columns.
  std::span<Piece> cut_hubs(int64_t tasks, Context& context) const {
    const int64_t lines = std::max<int64_t>(row_bytes_ / kCacheLine, 1);
    const int64_t line_columns = kCacheLine / width_of(plan_.dtype);
    Piece* pieces = nullptr;
    size_t count = 0;
    for (int64_t number = 0, begin = 0; number < tasks; ++number) {
      const Range segments{begin, first_segment(number + 1)};
      begin = segments.end;
      if (!holds_hub(segments)) continue;
      // There are fewer than two hubs to a thread, and rounding adds at most a piece to each.
      if (pieces == nullptr) pieces = context.scratch_array<Piece>(3 * int64_t{threads_});
      const int64_t parts =
          std::min((4 * cost_of(segments) * threads_ + 3 * cost_) / (4 * cost_), lines);
      const auto start = [&](int64_t part) {
        return part == parts ? plan_.columns : part_start(lines, part, parts) * line_columns;
      };
      for (int64_t part = 0; part < parts; ++part)
        pieces[count++] = {{start(part), start(part + 1)}, segments};
    }
    return {pieces, count};
  }

  void reduce(Range columns, Range segments) const {
    if (segments.size() == 0) return;
    while (columns.size() > 0) {
      const auto [kernel, count] = next_tile(columns);
      kernel->run(plan_, {columns.begin, columns.begin + count}, segments);
      columns.begin += count;
    }
  }

  // The kernel for the first of these columns, and how many it takes.
  std::pair<const TileKernel*, int64_t> next_tile(Range columns) const {
    const int64_t span = plan_.span;
    int64_t count = columns.size();
    if (has_heads_) {
      for (auto kernel = kernels_.by_head.rbegin(); kernel != kernels_.by_head.rend(); ++kernel) {
        if (kernel->lanes > span || columns.begin % span != 0) continue;
        const int64_t heads =
            std::min(count / span, kernel->strips / divide_up(span, kernel->lanes));
        if (heads > 1) return {&*kernel, heads * span};
      }
      count = std::min(count, span - columns.begin % span);
    }
    const TileKernel* best = kernels_.plain.data();
    for (const TileKernel& kernel : kernels_.plain) {
      const bool is_one_strip = kernel.strips == 1 && kernel.lanes == count;
      if (is_one_strip || (best->most_columns() < count && kernel.fewest_columns() <= count))
        best = &kernel;
    }
    return {best, std::min(count, best->most_columns())};
  }

  const SegmentPlan& plan_;
  TileKernels kernels_;
  int64_t row_bytes_;
  bool has_heads_;
  int64_t cost_;
  int threads_ = 1;
  int64_t task_cost_ = 0;
};

}  // namespace

void reduce_segments(const SegmentPlan& plan, Context& context) {
  SegmentReduction(plan).run(context);
}

}  // namespace bten::cpu::BTEN_ISA
