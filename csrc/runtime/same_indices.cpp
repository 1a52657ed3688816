#include "runtime/same_indices.h"

#include <atomic>
#include <cstring>

#include "runtime/threads.h"

namespace bten::cpu {

namespace {

bool same_part(IndexArray index, const int32_t* copy, int64_t begin, int64_t end) {
  if (index.width == 4)
    return std::memcmp(index.data + 4 * begin, copy + begin, 4 * (end - begin)) == 0;
  const auto* values = reinterpret_cast<const uint64_t*>(index.data);
  uint64_t differences = 0;
#pragma omp simd reduction(| : differences)
  for (int64_t i = begin; i < end; ++i) differences |= values[i] ^ static_cast<uint32_t>(copy[i]);
  return differences == 0;
}

}  // namespace

bool same_indices(IndexArray index, const int32_t* copy, int64_t count) {
  // Most other indices differ at once.
  constexpr int64_t kGlance = 64, kBlock = 16384;
  if (!same_part(index, copy, 0, std::min(count, kGlance))) return false;
  std::atomic<bool> same = true;
  parallel_ranges(count, threads_for(count * (index.width + 4), count),
                  [&](int64_t begin, int64_t end) {
                    for (; begin < end && same; begin += kBlock) {
                      if (!same_part(index, copy, begin, std::min(begin + kBlock, end)))
                        same = false;
                    }
                  });
  return same;
}

}  // namespace bten::cpu
