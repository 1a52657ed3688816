// What a processor is good at, beyond its instruction set. None of it changes a result of bten's
// own kernels.
#pragma once

namespace bten::cpu {

// Whether to prefetch plain streams from memory. On Zen 4 that only disturbs the hardware's own.
bool streams_gain_from_prefetch();

// Whether it multiplies bfloat16 natively. bten's own kernels do not use that.
bool has_bfloat16_instructions();

}  // namespace bten::cpu
