#pragma once

// Code marked BTEN_INLINE runs on the host and on the device. It is never emitted on its own, so a
// copy compiled for AVX-512 cannot be linked into a baseline caller.
#ifdef __CUDACC__
#define BTEN_INLINE __host__ __device__ __forceinline__
#else
#define BTEN_INLINE inline __attribute__((always_inline))
#endif
