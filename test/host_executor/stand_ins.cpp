// Stands in for csrc/cuda/runtime.cpp, csrc/cuda/sort/sort.cu and the conversion instructions.
#include <numeric>
#include <vector>

#include "core/values.h"
#include "cuda/simt.h"
#include "cuda/sort/sort.h"
#include "executor.h"

namespace bten::cuda {
namespace {

void require(const void* data, int64_t bytes, executor::Access access) {
  if (!is_allowed(data, bytes, access)) throw executor::Violation("a library call out of bounds");
}

}  // namespace

void copy_to_host(void* to, const void* from, int64_t bytes) {
  require(from, bytes, executor::Access::Read);
  ++executor::waits;
  std::memcpy(to, from, bytes);
}

const Tuning& tuning() {
  return executor::tuning;
}

template <class U>
Pairs<U> sort_pairs(Pairs<U> pairs, Pairs<U> spare, int64_t count, int key_bits, Context&) {
  const int64_t bytes = count * int64_t{sizeof(U)};
  for (const U* array : {pairs.keys, pairs.values, spare.keys, spare.values}) {
    require(array, bytes, executor::Access::Write);
  }
  executor::log_work("sort");
  if (!executor::executes) return spare;
  const U mask = ~U{0} >> (8 * sizeof(U) - key_bits);
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int64_t i) { return pairs.keys[i] & mask; });
  for (int64_t i = 0; i < count; ++i) {
    spare.keys[i] = pairs.keys[order[i]];
    spare.values[i] = pairs.values[order[i]];
  }
  std::memset(pairs.keys, executor::kPoison, bytes);
  std::memset(pairs.values, executor::kPoison, bytes);
  return spare;
}

template Pairs<uint32_t> sort_pairs(Pairs<uint32_t>, Pairs<uint32_t>, int64_t, int, Context&);
template Pairs<uint64_t> sort_pairs(Pairs<uint64_t>, Pairs<uint64_t>, int64_t, int, Context&);

float from_float16(Float16 stored) {
  return to_value(stored);
}
Float16 to_float16(float value) {
  return to_stored<Float16>(value);
}
BFloat16 to_bfloat16(float value) {
  return to_stored<BFloat16>(value);
}

}  // namespace bten::cuda
