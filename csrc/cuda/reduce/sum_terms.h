// The terms of a sum, a pack at a time.
//
// `fetch` loads the first `valid` lanes at the offsets of a and b, and the other lanes are zero.
// Alignment changes how they are loaded, never which terms a thread adds.
#pragma once

#include "core/arithmetic.h"
#include "cuda/dynamic.h"

namespace bten::cuda {

struct SumOutput {
  char* data;
  int64_t split_stride;
  Dtype dtype;      // that of the sums, or for float32 sums also float16 or bfloat16
  int64_t divisor;  // 1 unless these are finished means

  template <class V>
  BTEN_DEVICE void put(Several<int64_t, 3> at, V sum) const {
    char* to = data + block_index().y * split_stride + at[2];
    if constexpr (kIsFloat<Real<V>>) {
      if (divisor != 1) sum = mean_of(sum, divisor);
    }
    if constexpr (std::is_same_v<V, float>) {
      if (dtype == Dtype::Float16) return store(to, stored_as<Float16>(sum));
      if (dtype == Dtype::BFloat16) return store(to, stored_as<BFloat16>(sum));
    }
    store(to, sum);
  }
};

// The inputs, and the strides between their lanes.
struct TermSource {
  const char* a;
  const char* b;
  int64_t a_stride;
  int64_t b_stride;
  Conversion conversion;
};

template <class Terms>
BTEN_DEVICE typename Terms::Sum sum_of_lanes(const typename Terms::Fetched& fetched);

// What reduce_kernels.h asks of `Terms`, if they add up to a `V`.
template <class Terms, class V>
struct Summed : TermSource {
  using Result = V;
  using Output = SumOutput;
  static constexpr bool kFindsPositions = false;
  static constexpr bool kIgnoresZeros = true;

  static BTEN_DEVICE V identity() { return {}; }
  static BTEN_DEVICE V combined(V a, V b) { return plus(a, b); }
  template <class Fetched>
  static BTEN_DEVICE V of_lanes(const Fetched& fetched) {
    return sum_of_lanes<Terms>(fetched);
  }
};

template <class T, int Lanes = kFullLanes<T>>
struct Elements : Summed<Elements<T, Lanes>, Total<T, DeviceKind::Cuda>> {
  using Sum = Total<T, DeviceKind::Cuda>;
  using Fetched = Pack<T, Lanes>;
  static constexpr int kLanes = Lanes;
  static constexpr int kUnroll = 4;

  BTEN_DEVICE Fetched fetch(int64_t a_offset, int64_t, int valid) const {
    return load_lanes<T, Lanes>(this->a + a_offset, this->a_stride, valid);
  }
  static BTEN_DEVICE Sum term(const Fetched& fetched, int lane) {
    return cast_value<Sum>(value_of(fetched.get(lane)));
  }
};

template <class T>
struct Products : Summed<Products<T>, Total<T, DeviceKind::Cuda>> {
  using Sum = Total<T, DeviceKind::Cuda>;
  static constexpr int kLanes = kFullLanes<T>;
  static constexpr int kUnroll = 2;
  struct Fetched {
    Pack<T, kLanes> a, b;
  };

  BTEN_DEVICE Fetched fetch(int64_t a_offset, int64_t b_offset, int valid) const {
    return {load_lanes<T, kLanes>(this->a + a_offset, this->a_stride, valid),
            load_lanes<T, kLanes>(this->b + b_offset, this->b_stride, valid)};
  }
  static BTEN_DEVICE Sum term(const Fetched& fetched, int lane) {
    return times(Elements<T>::term(fetched.a, lane), Elements<T>::term(fetched.b, lane));
  }
};

// Elements or products of any dtype, cast to any other.
template <class V>
struct DynamicTerms : Summed<DynamicTerms<V>, V> {
  using Sum = V;
  using Fetched = Quad<V>;
  static constexpr int kLanes = kDynamicLanes;
  static constexpr int kUnroll = 1;

  BTEN_DEVICE Fetched fetch(int64_t a_offset, int64_t b_offset, int valid) const {
    const auto values = [&](const char* data, int64_t stride) {
      const auto offset = [&](int lane) { return lane < valid ? lane * stride : 0; };
      return load_values<V>(data, each<kDynamicLanes>(offset), this->conversion);
    };
    Fetched terms = values(this->a + a_offset, this->a_stride);
    if (this->b) {
      const Fetched factors = values(this->b + b_offset, this->b_stride);
      terms = each<kDynamicLanes>([&](int lane) { return times(terms[lane], factors[lane]); });
    }
    return each<kDynamicLanes>([&](int lane) { return lane < valid ? terms[lane] : V{}; });
  }
  static BTEN_DEVICE Sum term(const Fetched& fetched, int lane) { return fetched[lane]; }
};

// The sum of a pack's lanes. Small integers widen once for the whole pack.
template <class Terms>
BTEN_DEVICE typename Terms::Sum sum_of_lanes(const typename Terms::Fetched& fetched) {
  if constexpr (std::is_same_v<Terms, Elements<Bool>>) {
    uint32_t flags = 0;
#pragma unroll
    for (const uint32_t bytes : fetched.units) flags = flags << 4 | nonzero_bytes(bytes);
    return count_ones(flags);
  } else {
    using Sum = typename Terms::Sum;
    using Partial =
        std::conditional_t<std::is_integral_v<Sum> && (Terms::kLanes > 4), int32_t, Sum>;
    auto sum = static_cast<Partial>(Terms::term(fetched, 0));
#pragma unroll
    for (int lane = 1; lane < Terms::kLanes; ++lane) {
      sum = plus(sum, static_cast<Partial>(Terms::term(fetched, lane)));
    }
    return sum;
  }
}

}  // namespace bten::cuda
