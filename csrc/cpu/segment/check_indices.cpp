// Checks that indices are in range, and that offsets rise.
#include "cpu/kernels.h"
#include "cpu/vec/across_lanes.h"

namespace bten::cpu::BTEN_ISA {

namespace {

template <class I>
bool are_in_range(const IndexCheckPlan& plan, int64_t begin, int64_t end) {
  const Unaligned<I> values{plan.values.data};
  Vec<I> low = splat<Vec<I>>(values[begin]), high = low;
  int64_t i = begin;
  for (; i + kLanes<Vec<I>> <= end; i += kLanes<Vec<I>>) {
    const auto some = load<Vec<I>>(plan.values.data + i * int64_t{sizeof(I)});
    low = minimum(some, low), high = maximum(some, high);
  }
  I lowest = smallest_lane(low)[0], highest = largest_lane(high)[0];
  for (; i < end; ++i) lowest = std::min(lowest, values[i]), highest = std::max(highest, values[i]);
  return lowest >= plan.lowest && highest < plan.bound;
}

bool are_rising(IndexArray values, int64_t begin, int64_t end) {
  bool rising = true;
  for (int64_t i = std::max<int64_t>(begin, 1); i < end; ++i) rising &= values[i - 1] <= values[i];
  return rising;
}

}  // namespace

void check_indices(const IndexCheckPlan& plan, Context& context) {
  const IndexArray values = plan.values;
  std::atomic<bool> bad = false;
  const int threads = threads_for(plan.count * values.width, plan.count);
  parallel_ranges(plan.count, threads, [&](int64_t begin, int64_t end) {
    const bool in_range = values.width == 8 ? are_in_range<int64_t>(plan, begin, end)
                                            : are_in_range<int32_t>(plan, begin, end);
    if (!in_range || (plan.rising && !are_rising(values, begin, end))) bad = true;
  });
  for (int64_t i = 0; bad && i < plan.count; ++i) {
    if (values[i] < plan.lowest || values[i] >= plan.bound) {
      context.raise({Fault::IndexOutOfRange, values[i], plan.bound, 0, i});
    }
    if (plan.rising && i > 0 && values[i] < values[i - 1]) {
      context.raise({Fault::IndexFalls, values[i], values[i - 1], 0, i});
    }
  }
}

}  // namespace bten::cpu::BTEN_ISA
