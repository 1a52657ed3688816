// What a processor is good at, beyond its instruction set. None of it changes a result of bten's
// own kernels.
#pragma once

#include <cstdint>

namespace bten::cpu {

// Whether to prefetch plain streams from memory. On Zen 4 that only disturbs the hardware's own.
bool streams_gain_from_prefetch();

// Zen 4 converts float32 to float64 in 256-bit vectors 1.6 times as fast as in 512-bit ones.
bool widens_faster_with_avx2();

// Whether `rep movsb` is quick wherever its two sides lie.
bool string_moves_are_steady();

// The largest table in which one core scatters single elements sooner than several would.
int64_t quick_table_bytes();

// Whether oneDNN, if it takes bfloat16 here, has to multiply it as float32.
bool onednn_emulates_bfloat16();

}  // namespace bten::cpu
