#include "cpu/segment/entry_block.h"

#include "cpu/vec/simd.h"

namespace bten::cpu::BTEN_ISA {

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
    const Wide numbers = lane_numbers<Wide>() + first;
    for (; i + kLanes<Wide> <= real; i += kLanes<Wide>) store(at + i, numbers + i);
  }
  for (; i < real; ++i) at[i] = array[first + i];
  std::fill(at + real, at + count + kMostAhead, at[0]);
}

}  // namespace bten::cpu::BTEN_ISA
