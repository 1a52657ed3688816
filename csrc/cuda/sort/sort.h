// The one library call: CUB's radix sort. The host executor supplies its own.
#pragma once

#include "core/backend.h"

namespace bten::cuda {

template <class U>
struct Pairs {
  U* keys;
  U* values;
};

// A stable sort by the low `key_bits` of the keys, for uint32_t and uint64_t. It overwrites both
// `pairs` and `spare`, and returns whichever holds the result.
template <class U>
Pairs<U> sort_pairs(Pairs<U> pairs, Pairs<U> spare, int64_t count, int key_bits, Context& context);

}  // namespace bten::cuda
