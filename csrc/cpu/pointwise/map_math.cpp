#include "cpu/pointwise/map_kernels.h"
#include "cpu/vec/math.h"

namespace bten::cpu::BTEN_ISA {

RowsKernel math_kernel(MapOp op, Dtype dtype) {
  switch (op) {
    // On the CPU the fast_ forms are the accurate ones.
#define BTEN_CASE(name, ...) \
  case MapOp::Fast##name:    \
  case MapOp::name: return kernel_for<functor::name, Math>(dtype);
    BTEN_FOR_EACH_MATH_OP(BTEN_CASE)
#undef BTEN_CASE
    default: return nullptr;
  }
}

}  // namespace bten::cpu::BTEN_ISA
