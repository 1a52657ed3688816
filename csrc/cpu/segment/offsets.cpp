// Reads and checks indices and offsets, and turns offsets into an index.
#include "cpu/kernels.h"
#include "cpu/segment/entry_block.h"
#include "cpu/vec/simd.h"

namespace bten::cpu::BTEN_ISA {

namespace {

template <class I>
bool are_in_range(const IndexCheckPlan& plan, int64_t begin, int64_t end) {
  const I* values = reinterpret_cast<const I*>(plan.values.data);
  I lowest = values[begin], highest = lowest;
  Vec<I> low = splat<Vec<I>>(lowest), high = low;
  int64_t i = begin;
  for (; i + kLanes<Vec<I>> <= end; i += kLanes<Vec<I>>) {
    const auto some = load<Vec<I>>(values + i);
    low = some < low ? some : low;
    high = some > high ? some : high;
  }
  for (; i < end; ++i) lowest = std::min(lowest, values[i]), highest = std::max(highest, values[i]);
  for (int lane = 0; lane < kLanes<Vec<I>>; ++lane) {
    lowest = std::min<I>(lowest, low[lane]), highest = std::max<I>(highest, high[lane]);
  }
  return lowest >= plan.lowest && highest < plan.bound;
}

bool are_rising(IndexArray values, int64_t begin, int64_t end) {
  bool rising = true;
  for (int64_t i = std::max<int64_t>(begin, 1); i < end; ++i) rising &= values[i - 1] <= values[i];
  return rising;
}

}  // namespace

void EntryBlock::list(IndexArray array, int64_t first, int64_t count, int64_t end) {
  using Wide = Vec<int64_t>;
  const int64_t real = std::min(count + kMostAhead, end - first);
  int64_t i = 0;
  if (array.data != nullptr && array.width == 4) {
    for (; i + kLanes<Wide> <= real; i += kLanes<Wide>) {
      store(at + i,
            convert<int64_t>(load<Vec<int32_t, kLanes<Wide>>>(array.data + (first + i) * 4)));
    }
  } else if (array.data != nullptr) {
    std::memcpy(at, array.data + first * 8, (i = real) * 8);
  } else {
    Wide numbers;
    for (int lane = 0; lane < kLanes<Wide>; ++lane) numbers[lane] = first + lane;
    for (; i + kLanes<Wide> <= real; i += kLanes<Wide>) store(at + i, numbers + i);
  }
  for (; i < real; ++i) at[i] = array[first + i];
  std::fill(at + real, at + count + kMostAhead, at[0]);
}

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

void segment_ids(const SegmentIdsPlan& plan, Context&) {
  const auto fill = [ids = plan.ids](int64_t begin, int64_t end, int64_t id) {
    if (ids.width == 8)
      return void(std::fill_n(reinterpret_cast<int64_t*>(ids.data) + begin, end - begin, id));
    std::fill_n(reinterpret_cast<int32_t*>(ids.data) + begin, end - begin,
                static_cast<int32_t>(id));
  };
  fill(0, plan.offsets[0], plan.segments);
  fill(plan.offsets[plan.segments], plan.count, plan.segments);
  const int threads = threads_for(plan.count * plan.ids.width, plan.segments);
  parallel_ranges(plan.segments, threads, [&](int64_t begin, int64_t end) {
    for (int64_t s = begin; s < end; ++s) fill(plan.offsets[s], plan.offsets[s + 1], s);
  });
}

}  // namespace bten::cpu::BTEN_ISA
