// The last include of a source that holds kernel files. It closes what cpu/target.h opens.
#pragma once

#if defined(__clang__) && BTEN_ISA_LEVEL > 0
#pragma clang attribute pop
#endif
