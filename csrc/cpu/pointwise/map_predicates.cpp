#include "cpu/pointwise/map_kernels.h"

#include "core/predicates.h"

namespace bten::cpu::BTEN_ISA {

namespace {

// A 0 or 1 for each of `Count` elements, in one register.
template <Class Kind, class T, int Count>
BTEN_INLINE auto classify(const char* from) {
  using Part = Real<T>;
  using Bits = Vec<UnsignedOfWidth<sizeof(Part)>>;
  if constexpr (Count > kLanes<Bits>) {
    return narrow_together(classify<Kind, T, Count / 2>(from),
                           classify<Kind, T, Count / 2>(from + Count / 2 * sizeof(T)));
  } else if constexpr (kIsComplex<T>) {
    const auto low = load<Bits>(from), high = load<Bits>(from + sizeof(Bits));
    const auto either = of_both_parts<Kind>(bits_are<Kind, Part>(unzip<0>(low, high)),
                                            bits_are<Kind, Part>(unzip<1>(low, high)));
    return reinterpret<Bits>(either) & 1;
  } else {
    return reinterpret<Bits>(bits_are<Kind, Part>(load<Bits>(from))) & 1;
  }
}

template <Class Kind, class T>
void classify_rows(const RowsCall& call) {
  transform_rows<kVectorBytes, Widths{1, sizeof(T)}>(
      classify_rows<Kind, T>, call,
      [](const char* in, auto...) BTEN_LAMBDA { return classify<Kind, T, kVectorBytes>(in); },
      kStoreBits);
}

}  // namespace

RowsKernel predicate_kernel(MapOp op, Dtype dtype) {
  return with_type(dtype, [op]<class T>(T) -> RowsKernel {
    if constexpr (kIsFloat<Real<T>>) {
      if (op == MapOp::IsNan) return classify_rows<Class::Nan, T>;
      if (op == MapOp::IsInf) return classify_rows<Class::Infinite, T>;
      if (op == MapOp::IsFinite) return classify_rows<Class::Finite, T>;
    }
    return nullptr;
  });
}

}  // namespace bten::cpu::BTEN_ISA
