#include "runtime/same_indices.h"

#include <atomic>
#include <cstring>

#include "runtime/threads.h"

namespace bten::cpu {

namespace {

// Whether `is_same(begin, end)` holds for all of [0, count), whose items take `bytes` to compare.
template <class IsSame>
bool is_same_throughout(int64_t count, int64_t bytes, const IsSame& is_same) {
  // Most other arrays differ at once.
  constexpr int64_t kGlance = 64, kBlock = 16384;
  if (!is_same(0, std::min(count, kGlance))) return false;
  std::atomic<bool> same = true;
  parallel_ranges(count, threads_for(count * bytes, count), [&](int64_t begin, int64_t end) {
    for (; begin < end && same; begin += kBlock) {
      if (!is_same(begin, std::min(begin + kBlock, end))) same = false;
    }
  });
  return same;
}

}  // namespace

bool same_bytes(const char* a, const char* b, int64_t count) {
  return is_same_throughout(count, 2, [=](int64_t begin, int64_t end) {
    return std::memcmp(a + begin, b + begin, end - begin) == 0;
  });
}

bool same_indices(IndexArray index, const int32_t* copy, int64_t count) {
  if (index.width == 4)
    return same_bytes(index.data, reinterpret_cast<const char*>(copy), 4 * count);
  const Unaligned<uint64_t> values{index.data};
  return is_same_throughout(count, 12, [=](int64_t begin, int64_t end) {
    uint64_t differences = 0;
#pragma omp simd simdlen(8) reduction(| : differences)
    for (int64_t i = begin; i < end; ++i) differences |= values[i] ^ static_cast<uint32_t>(copy[i]);
    return differences == 0;
  });
}

}  // namespace bten::cpu
