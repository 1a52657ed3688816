// Casts between any two dtypes.
#include "cpu/pointwise/transform.h"

namespace bten::cpu::BTEN_ISA {

namespace {

// One register of the codes of `Count` narrow floats.
template <class To, class From, int Count>
BTEN_INLINE auto encoded(const char* from) {
  if constexpr (Count > kFullLanes<float>) {
    return narrow_together(encoded<To, From, Count / 2>(from),
                           encoded<To, From, Count / 2>(from + Count / 2 * sizeof(From)));
  } else {
    return encode<To>(load_values<From, Count>(from));
  }
}

// For the common casts to a narrow float that has no instruction: whole registers are stored.
template <class To, class From>
void encode_rows(const RowsCall& call) {
  constexpr int kCount = kVectorBytes / sizeof(To);
  transform_rows<kCount, Widths{sizeof(To), sizeof(From)}>(
      encode_rows<To, From>, call,
      [](const char* in, auto...) BTEN_LAMBDA { return encoded<To, From, kCount>(in); },
      kStoreBits);
}

template <class To, class From>
void cast_rows(const RowsCall& call) {
  constexpr int kCount = kFullLanes<To, From>;
  transform_rows<kCount, Widths{sizeof(To), sizeof(From)}>(
      cast_rows<To, From>, call,
      [](const char* in, auto...)
          BTEN_LAMBDA { return cast_value<To>(load_values<From, kCount>(in)); },
      [](char* out, auto value) BTEN_LAMBDA { store_values<To, kCount>(out, value); });
}

}  // namespace

RowsKernel cast_kernel(Dtype to, Dtype from) {
  return with_type(to, [from]<class To>(To) {
    return with_type(from, []<class From>(From) -> RowsKernel {
      if constexpr (std::is_integral_v<To> && !kIsFloat<Real<From>>) {
        return cast_rows<UnsignedOfWidth<sizeof(To)>, From>;  // wrapping ignores the sign
      } else if constexpr (kIsNarrow<To> && !std::is_same_v<To, Float16> &&
                           std::is_same_v<Number<From>, float> && sizeof(From) > sizeof(To)) {
        return encode_rows<To, From>;
      } else {
        return cast_rows<To, From>;
      }
    });
  });
}

}  // namespace bten::cpu::BTEN_ISA
