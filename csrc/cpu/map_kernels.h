// The loops that apply a functor (core/functors.h) to rows.
#pragma once

#include "cpu/rows.h"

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
  constexpr int kCount = kFullLanes<T>;
  constexpr int64_t kWidth = sizeof(T);
  using V = Values<T, kCount>;
  const auto one_value = [](const void* from) BTEN_LAMBDA {
    return splat_value<T, kCount>(to_value(load<Compute<T>>(from)));
  };
  const Constants<V> constants{one_value(call.constants), one_value(call.constants + 1)};
  const int64_t columns = call.columns;
  for_each_row(call, [&](char* out, const char* a, const char* b) BTEN_LAMBDA {
    const V same = Which == Splat::None ? V{} : one_value(Which == Splat::First ? a : b);
    for_each_vector<kCount>(columns, [&](int64_t i, auto lanes) BTEN_LAMBDA {
      V x = Which == Splat::First ? same : load_values<T, kCount>(a + i * kWidth, lanes);
      if constexpr (Op::kInputs == 1) {
        x = Op::template apply<T, Math>(x, constants);
      } else {
        const V y = Which == Splat::Second ? same : load_values<T, kCount>(b + i * kWidth, lanes);
        x = Op::template apply<T, Math>(x, y, constants);
      }
      store_values<T, kCount>(out + i * kWidth, x, lanes);
    });
  });
}

// Null if `Op` does not take the dtype. If `Wraps`, signed integers share the unsigned kernels.
template <class Op, class Math = void, bool Wraps = false>
RowsKernel kernel_for(Dtype dtype, Splat splat = Splat::None) {
  return with_type(dtype, [splat]<class Given>(Given) -> RowsKernel {
    using T = std::conditional_t<Wraps && std::is_integral_v<Given>, UnsignedOfWidth<sizeof(Given)>,
                                 Given>;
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
