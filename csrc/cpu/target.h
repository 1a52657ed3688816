// The first include of every kernel file. setup.py compiles each once per instruction set, with
// BTEN_ISA naming the namespace and BTEN_ISA_LEVEL the set.
//
// Whatever other files may share (the standard library, plans, threads) is included before the
// target changes, so that it stays baseline code. Kernel files include nothing else of that kind.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <complex>
#include <cstdint>
#include <cstring>
#include <limits>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>

#include "core/backend.h"
#include "runtime/processor.h"
#include "runtime/threads.h"

#ifndef BTEN_ISA
#define BTEN_ISA baseline
#define BTEN_ISA_LEVEL 0
#endif

#define BTEN_AVX2 (BTEN_ISA_LEVEL == 1)
#define BTEN_AVX512 (BTEN_ISA_LEVEL == 2)

#ifdef __x86_64__
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

// runtime/instruction_sets.cpp checks for the same features.
#if BTEN_AVX2
#define BTEN_FEATURES "avx2,fma,f16c,bmi,bmi2,popcnt"
#elif BTEN_AVX512
#define BTEN_FEATURES "avx2,fma,f16c,bmi,bmi2,popcnt,avx512f,avx512bw,avx512dq,avx512vl"
#endif

#define BTEN_QUOTED_PRAGMA(text) _Pragma(#text)
#define BTEN_PRAGMA(text) BTEN_QUOTED_PRAGMA(text)
#if defined(BTEN_FEATURES) && defined(__clang__)
#pragma clang attribute push(__attribute__((target(BTEN_FEATURES))), apply_to = function)
#elif defined(BTEN_FEATURES)
BTEN_PRAGMA(GCC target(BTEN_FEATURES))
#endif

// A lambda in a hot loop.
#define BTEN_LAMBDA __attribute__((always_inline))

// Before a short loop over registers.
#define BTEN_UNROLL _Pragma("GCC unroll 32")
