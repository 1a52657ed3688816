#include "cuda/sort/sort.h"

// Keeps these kernels' symbols apart from those of any other CUB in the process.
#define CUB_WRAPPED_NAMESPACE bten_private
#include <cub/device/device_radix_sort.cuh>

#include "cuda/runtime.h"

namespace bten::cuda {

template <class U>
Pairs<U> sort_pairs(Pairs<U> pairs, Pairs<U> spare, int64_t count, int key_bits, Context& context) {
  namespace cub = bten_private::cub;
  cub::DoubleBuffer<U> keys(pairs.keys, spare.keys), values(pairs.values, spare.values);
  size_t bytes = 0;
  const auto sort = [&](void* scratch) {
    check_status(cub::DeviceRadixSort::SortPairs(
        scratch, bytes, keys, values, static_cast<U>(count), 0, key_bits, current_stream()));
  };
  sort(nullptr);  // only sets `bytes`
  sort(context.scratch(static_cast<int64_t>(bytes)));
  return {keys.Current(), values.Current()};
}

template Pairs<uint32_t> sort_pairs(Pairs<uint32_t>, Pairs<uint32_t>, int64_t, int, Context&);
template Pairs<uint64_t> sort_pairs(Pairs<uint64_t>, Pairs<uint64_t>, int64_t, int, Context&);

}  // namespace bten::cuda
