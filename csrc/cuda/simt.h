// Everything that the kernels use of CUDA. The host executor under test/ replaces this header,
// runtime.cpp and sort/sort.cu, has no use for uncovered_gpu.cpp, and compiles the rest of this
// folder as it stands.
#pragma once

#include <cuda_runtime.h>

#include "core/backend.h"
#include "core/narrow_float.h"
#include "cuda/launch_shape.h"
#include "cuda/runtime.h"

// assert() would vanish under NDEBUG, and with it this declaration.
extern "C" __host__ __device__ void __assert_fail(const char*, const char*, unsigned,
                                                  const char*) noexcept __attribute__((noreturn));

#define BTEN_DEVICE __device__ __forceinline__
// For long or rarely taken paths, which would otherwise be copied into every unrolled step.
#define BTEN_DEVICE_CALL __device__ __noinline__
#define BTEN_SHARED __shared__

namespace bten::cuda {

// A kernel is a struct: its members are the parameters, and operator() is one thread's work.
template <class Kernel>
__global__ void __launch_bounds__(kBlockSize, kMinBlocksOf<Kernel>)
    run(const __grid_constant__ Kernel kernel) {
  kernel();
}

template <class Kernel>
void launch(Grid grid, const Kernel& kernel) {
  static_assert(sizeof(Kernel) <= kMaxParameterBytes);
  const dim3 blocks(static_cast<unsigned>(grid.x), static_cast<unsigned>(grid.y));
  run<<<blocks, kBlockSize, 0, current_stream()>>>(kernel);
  check_launch();
}

BTEN_DEVICE int thread_index() {
  return static_cast<int>(threadIdx.x);
}
BTEN_DEVICE Grid block_index() {
  return {blockIdx.x, blockIdx.y};
}
BTEN_DEVICE Grid grid_size() {
  return {gridDim.x, gridDim.y};
}

// Every thread of the block must reach it.
BTEN_DEVICE void block_barrier() {
  __syncthreads();
}

// Every lane of the warp must reach these five.
inline constexpr unsigned kWholeWarp = 0xffffffff;
BTEN_DEVICE uint32_t shuffle(uint32_t value, int lane) {
  return __shfl_sync(kWholeWarp, value, lane);
}
BTEN_DEVICE uint32_t shuffle_xor(uint32_t value, int distance) {
  return __shfl_xor_sync(kWholeWarp, value, distance);
}
BTEN_DEVICE uint32_t shuffle_up(uint32_t value, int distance) {
  return __shfl_up_sync(kWholeWarp, value, distance);
}
BTEN_DEVICE bool any_in_warp(bool condition) {
  return __any_sync(kWholeWarp, condition) != 0;
}
BTEN_DEVICE uint32_t lanes_with_same(uint32_t value) {
  return __match_any_sync(kWholeWarp, value);
}

// A `T` as the fewest memory accesses.
template <class T>
struct Accesses {
  static constexpr int kBytes = access_bytes(sizeof(T));
  using Unit = std::conditional_t<kBytes == 16, uint4,
                                  std::conditional_t<kBytes == 8, uint2, UnsignedOfWidth<kBytes>>>;
  Unit units[sizeof(T) / kBytes];
};

// Global memory, at a multiple of access_bytes(sizeof(T)).
template <class T>
BTEN_DEVICE T load(const void* from) {
  __builtin_assume(__isGlobal(from));
  return reinterpret<T>(*static_cast<const Accesses<T>*>(from));
}
template <class T>
BTEN_DEVICE void store(void* to, T value) {
  __builtin_assume(__isGlobal(to));
  *static_cast<Accesses<T>*>(to) = reinterpret<Accesses<T>>(value);
}

// In global memory. Those that return anything return the old value.
BTEN_DEVICE uint32_t atomic_exchange(uint32_t* to, uint32_t value) {
  return atomicExch(to, value);
}
BTEN_DEVICE uint32_t atomic_compare_and_swap(uint32_t* to, uint32_t expected, uint32_t value) {
  return atomicCAS(to, expected, value);
}
BTEN_DEVICE uint32_t atomic_add(void* to, uint32_t value) {
  return atomicAdd(static_cast<unsigned*>(to), value);
}
BTEN_DEVICE void atomic_add(void* to, uint64_t value) {
  atomicAdd(static_cast<unsigned long long*>(to), value);
}

// CUDA has these for `long long`, which is not int64_t.
template <class I>
using AtomicInteger =
    std::conditional_t<sizeof(I) == 4, I,
                       std::conditional_t<std::is_signed_v<I>, long long, unsigned long long>>;
template <class I>
BTEN_DEVICE void atomic_max(void* to, I value) {
  atomicMax(static_cast<AtomicInteger<I>*>(to), AtomicInteger<I>{value});
}
template <class I>
BTEN_DEVICE void atomic_min(void* to, I value) {
  atomicMin(static_cast<AtomicInteger<I>*>(to), AtomicInteger<I>{value});
}

// Declare it BTEN_SHARED. It starts uninitialised.
template <class T, int Count>
class SharedArray {
 public:
  BTEN_DEVICE T get(int i) const { return items_[i]; }
  BTEN_DEVICE void set(int i, T value) { items_[i] = value; }

  // Both return the old value.
  BTEN_DEVICE T atomic_add(int i, T value) { return atomicAdd(&items_[i], value); }
  BTEN_DEVICE T compare_and_swap(int i, T expected, T value) {
    return atomicCAS(&items_[i], expected, value);
  }

 private:
  alignas(16) T items_[Count];
};

// A device-side assert, as in aten: the thread stops, and so does all later work on the device.
BTEN_DEVICE void fail(const Fault& fault) {
  const char* message = "index out of bounds";
  if (fault.kind == Fault::IndexFalls) message = "an offset is less than the one before it";
  if (fault.kind == Fault::SourceTooShort) {
    message = "the mask selects more elements than the source has";
  }
  __assert_fail(message, __FILE__, __LINE__, "bten");
}

BTEN_DEVICE int count_ones(uint32_t bits) {
  return __popc(bits);
}
BTEN_DEVICE int lowest_one(uint32_t bits) {
  return __ffs(static_cast<int>(bits)) - 1;
}
BTEN_DEVICE uint32_t high_product(uint32_t a, uint32_t b) {
  return __umulhi(a, b);
}
BTEN_DEVICE uint64_t high_product(uint64_t a, uint64_t b) {
  return __umul64hi(a, b);
}

// Conversion instructions. They round as core/narrow_float.h does; only NaN payloads differ.
BTEN_DEVICE float from_float16(Float16 stored) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(stored.bits));
  return value;
}
BTEN_DEVICE Float16 to_float16(float value) {
  uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return {bits};
}
BTEN_DEVICE BFloat16 to_bfloat16(float value) {
  uint16_t bits;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
  bits = static_cast<uint16_t>(encode<BFloat16>(value));
#endif
  return {bits};
}

// The special-function unit's approximations.
BTEN_DEVICE float approximate_exp(float x) {
  return __expf(x);
}
BTEN_DEVICE float approximate_log(float x) {
  return __logf(x);
}
BTEN_DEVICE float approximate_tan(float x) {
  return __tanf(x);
}
BTEN_DEVICE float approximate_quotient(float a, float b) {
  return __fdividef(a, b);
}

}  // namespace bten::cuda
