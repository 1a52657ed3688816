// Casts between any two dtypes.
#include "cpu/rows.h"

namespace bten::cpu::BTEN_ISA {

namespace {

template <class To, class From>
void cast_rows(const RowsCall& call) {
  constexpr int kCount = kFullLanes<To, From>;
  const int64_t columns = call.columns;
  for_each_row(call, [=](char* out, const char* in, const char*) BTEN_LAMBDA {
    for_each_vector<kCount>(columns, [=](int64_t i, auto lanes) BTEN_LAMBDA {
      const auto value = load_values<From, kCount>(in + i * int64_t{sizeof(From)}, lanes);
      store_values<To, kCount>(out + i * int64_t{sizeof(To)}, cast_value<To>(value), lanes);
    });
  });
}

}  // namespace

RowsKernel cast_kernel(Dtype to, Dtype from) {
  return with_type(to, [from]<class To>(To) {
    return with_type(from, []<class From>(From) -> RowsKernel {
      if constexpr (std::is_integral_v<To> && !kIsFloat<Real<From>>) {
        return cast_rows<UnsignedOfWidth<sizeof(To)>, From>;  // wrapping ignores the sign
      } else {
        return cast_rows<To, From>;
      }
    });
  });
}

}  // namespace bten::cpu::BTEN_ISA
