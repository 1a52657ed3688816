// Turns offsets into an index.
#include "cpu/kernels.h"
#include "cpu/vec/simd.h"

namespace bten::cpu::BTEN_ISA {

namespace {

template <class I>
void write_ids(const SegmentIdsPlan& plan, int64_t begin, int64_t end) {
  using Line = std::array<Vec<I>, kCacheLine / kVectorBytes>;
  constexpr int64_t kLine = kCacheLine / sizeof(I);
  I* ids = reinterpret_cast<I*>(plan.ids.data);
  const IndexArray offsets = plan.offsets;
  const int64_t segments = plan.segments;
  int64_t i = std::clamp(offsets[0], begin, end), s = 0;
  std::fill(ids + begin, ids + i, static_cast<I>(segments));
  for (int64_t step = int64_t{1} << 62; step > 0; step /= 2) {
    if (step <= segments - s && offsets[s + step] <= i) s += step;
  }
  for (; s < segments && i < end; ++s) {
    const int64_t stop = std::min(offsets[s + 1], end);
    if (stop + kLine > end) {
      std::fill(ids + i, ids + stop, static_cast<I>(s));
    } else {
      // Whole lines, whose excess later segments overwrite, so that short ones need no branch.
      Line line;
      line.fill(splat<Vec<I>>(static_cast<I>(s)));
      prefetch_stream(reinterpret_cast<char*>(ids + i));
      store(ids + i, line);
      if (stop - i > kLine) {
        i += kLine -
             static_cast<int64_t>(reinterpret_cast<uintptr_t>(ids + i) % kCacheLine / sizeof(I));
        for (; i < stop; i += kLine) store(ids + i, line);
      }
    }
    i = stop;
  }
  std::fill(ids + i, ids + end, static_cast<I>(segments));
}

}  // namespace

void segment_ids(const SegmentIdsPlan& plan, Context&) {
  const int threads = threads_for(plan.count * plan.ids.width + plan.segments * 8, plan.count);
  parallel_ranges(plan.count, threads, [&](int64_t begin, int64_t end) {
    plan.ids.width == 8 ? write_ids<int64_t>(plan, begin, end)
                        : write_ids<int32_t>(plan, begin, end);
  });
}

}  // namespace bten::cpu::BTEN_ISA
