// The shape and limits of a launch, the same on every supported GPU.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/portability.h"

namespace bten::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr int kBlockSize = 256;
inline constexpr int kWarpsPerBlock = kBlockSize / kWarpSize;
inline constexpr int kMaxParameterBytes = 4096;
inline constexpr int kWidestAccess = 16;

// The blocks of a kernel that must fit on one multiprocessor: four allow a thread 64 registers.
// Left to choose, with 0, ptxas aims higher and spills in all but the simplest kernels.
template <class Kernel>
inline constexpr int kMinBlocksOf = 4;
template <class Kernel>
requires(Kernel::kMinBlocks >= 0) inline constexpr int kMinBlocksOf<Kernel> = Kernel::kMinBlocks;

// A number of blocks, or the place of one. `x` is below 2**31 and `y` below 2**16.
struct Grid {
  int64_t x;
  int64_t y = 1;
};

// The widest access that divides every address, stride and length that was or-ed into `bits`.
BTEN_INLINE constexpr int access_bytes(uint64_t bits) {
  bits |= kWidestAccess;
  return static_cast<int>(bits & (~bits + 1));
}

}  // namespace bten::cuda
