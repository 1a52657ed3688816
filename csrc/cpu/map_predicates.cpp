#include "cpu/map_kernels.h"

#include "core/predicates.h"

namespace bten::cpu::BTEN_ISA {

namespace {

template <Class Kind, class T>
void classify_rows(const RowsCall& call) {
  using Part = Real<T>;
  using Bits = Vec<UnsignedOfWidth<sizeof(Part)>>;
  constexpr int kCount = kLanes<Bits>;
  const auto classify = [](const char* from, auto lanes) BTEN_LAMBDA {
    if constexpr (kIsComplex<T>) {
      const auto low = load_lanes<Bits>(from, lanes_of_pairs<0, kCount>(lanes));
      const auto high = load_lanes<Bits>(from + sizeof(Bits), lanes_of_pairs<1, kCount>(lanes));
      return of_both_parts<Kind>(bits_are<Kind, Part>(unzip<0>(low, high)),
                                 bits_are<Kind, Part>(unzip<1>(low, high)));
    } else {
      return bits_are<Kind, Part>(load_lanes<Bits>(from, lanes));
    }
  };
  const int64_t columns = call.columns;
  for_each_row(call, [&](char* out, const char* in, const char*) BTEN_LAMBDA {
    for_each_vector<kCount>(columns, [&](int64_t i, auto lanes) BTEN_LAMBDA {
      const Bits truth = classify(in + i * int64_t{sizeof(T)}, lanes) ? splat<Bits>(1) : Bits{};
      store_lanes(out + i, convert<uint8_t>(truth), lanes);
    });
  });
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
