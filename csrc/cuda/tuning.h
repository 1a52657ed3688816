// The numbers that choose a path or a grid. None depends on the GPU, so neither does a result.
// The host executor lowers them, to reach every path with small inputs.
#pragma once

#include <cstdint>

namespace bten::cuda {

struct Tuning {
  // Positions, offsets and sort keys up to this use 32-bit arithmetic.
  int64_t narrow_limit = INT32_MAX;
  // Past this many blocks, each takes several tiles.
  int64_t max_blocks = 1 << 20;
  // For kernels whose blocks have a fixed cost: about two waves on an H100.
  int64_t resident_blocks = 2048;
  // A reduction spreads over more blocks while each thread keeps this many loads: at least 2.
  int64_t loads_per_split = 8;
  // A block of a mask kernel moves about this many words of each tile.
  int64_t words_per_share = 8192;
  // Runs of duplicate indices are added in chunks of 2**chunk_bits, and chunks of those.
  int chunk_bits = 5;
};

}  // namespace bten::cuda
