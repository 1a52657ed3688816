// The inner loops of reductions. Their order of additions is the same on every instruction set.
#pragma once

#include "cpu/pointwise/rows.h"

namespace bten::cpu::BTEN_ISA {

// What is added: a, a * b, or a * b with one element of b for each row.
enum class Term { Plain, Product, ProductWithSplat };

struct SumKernels {
  Dtype input;  // what the operands must be staged as
  Dtype total;
  RowsKernel along_rows;    // out[row] = its sum, contiguously; not for ProductWithSplat
  RowsKernel down_columns;  // out[column] += the sum of that column, in order
};

SumKernels sum_kernels(Dtype dtype, Term term);

}  // namespace bten::cpu::BTEN_ISA
