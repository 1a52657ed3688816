// The loops that apply a functor (core/functors.h) to rows.
#pragma once

#include "cpu/pointwise/transform.h"
#include "cpu/vec/unordered.h"

#include "core/functors.h"

namespace bten::cpu::BTEN_ISA {

// The input, if any, of which a kernel reads one element for each row, in the compute dtype.
enum class Splat { None, First, Second };

// Kernels exist for all but the rarer narrow dtypes, which are staged as their compute dtype.
template <class T>
inline constexpr bool kHasKernels = !kIsNarrow<Real<T>> || (kIsNarrow<T> && sizeof(T) == 2);

RowsKernel predicate_kernel(MapOp op, Dtype dtype);
RowsKernel math_kernel(MapOp op, Dtype dtype);
RowsKernel arithmetic_kernel(MapOp op, Dtype dtype, Splat splat);

template <class Op, class T, class Math, Splat Which>
void map_rows(const RowsCall& call) {
  using Elements = Unordered<T>;
  using V = typename Elements::V;
  using Vectors = typename Elements::Vectors;
  constexpr int kVectors = std::tuple_size_v<Vectors>, kWidth = sizeof(T);
  constexpr Widths kWidths{kWidth, Which == Splat::First ? 0 : kWidth,
                           Op::kInputs == 1 || Which == Splat::Second ? 0 : kWidth};
  const auto one_value = [](const void* from) BTEN_LAMBDA {
    return splat_value<T, kFullLanes<T>>(to_value(load<Compute<T>>(from)));
  };
  const Constants<V> constants{one_value(call.constants), one_value(call.constants + 1)};
  const auto apply = [&](const char* a, const char* b, int v) BTEN_LAMBDA {
    const V x = Which == Splat::First ? one_value(a) : Elements::read(a)[v];
    const V y = Op::kInputs == 1 ? x : Which == Splat::Second ? one_value(b) : Elements::read(b)[v];
    return Op::template apply<T, Math>(x, y, constants);
  };
  transform_rows<kVectors * kFullLanes<T>, kWidths, !std::is_void_v<Math>>(
      map_rows<Op, T, Math, Which>, call,
      [&](const char* a, const char* b) BTEN_LAMBDA {
        Vectors result;
        BTEN_UNROLL
        for (int v = 0; v < kVectors; ++v) result[v] = apply(a, b, v);
        return result;
      },
      [](char* out, Vectors result) BTEN_LAMBDA { Elements::write(out, result); });
}

// Null if `Op` does not take the dtype.
template <class Op, class Math>
RowsKernel kernel_for(Dtype dtype, Splat splat = Splat::None) {
  return with_type(dtype, [splat]<class Given>(Given) -> RowsKernel {
    using T = std::conditional_t<!Op::kSeesSign && std::is_integral_v<Given>,
                                 UnsignedOfWidth<sizeof(Given)>, Given>;
    if constexpr (!Op::template kTakes<T> || !kHasKernels<T>) {
      return nullptr;
    } else {
      if constexpr (Op::kInputs == 2) {
        if (splat == Splat::First) return map_rows<Op, T, Math, Splat::First>;
        if (splat == Splat::Second) return map_rows<Op, T, Math, Splat::Second>;
      }
      return map_rows<Op, T, Math, Splat::None>;
    }
  });
}

}  // namespace bten::cpu::BTEN_ISA
