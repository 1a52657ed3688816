// The type that sums are kept in, by input type and device.
#pragma once

#include "core/dtype.h"

namespace bten {

enum class DeviceKind { Cpu, Cuda, Mps, Xpu };

template <class Part, DeviceKind Device>
constexpr auto accumulate_part() {
  if constexpr (kIsBool<Part>) {
    return Bool{};
  } else if constexpr (std::is_integral_v<Part>) {
    return int64_t{};
  } else if constexpr (kIsNarrow<Part> || Device == DeviceKind::Mps) {
    return float{};
  } else if constexpr (Device == DeviceKind::Cpu) {
    return double{};
  } else {
    return Part{};
  }
}

template <class T, DeviceKind Device>
using Accumulate = WithPart<T, decltype(accumulate_part<Real<T>, Device>())>;

// What a reduction adds in. Bools are counted: a count is their sum, and nonzero where their or is.
template <class T, DeviceKind Device>
using Total = Accumulate<std::conditional_t<kIsBool<T>, int64_t, T>, Device>;

inline Dtype accumulate_dtype(Dtype dtype, DeviceKind device) {
  return with_type(dtype, [device]<class T>(T) {
    switch (device) {
      case DeviceKind::Cpu: return kDtypeOf<Accumulate<T, DeviceKind::Cpu>>;
      case DeviceKind::Cuda: return kDtypeOf<Accumulate<T, DeviceKind::Cuda>>;
      case DeviceKind::Mps: return kDtypeOf<Accumulate<T, DeviceKind::Mps>>;
      case DeviceKind::Xpu: return kDtypeOf<Accumulate<T, DeviceKind::Xpu>>;
    }
    __builtin_unreachable();
  });
}

}  // namespace bten
