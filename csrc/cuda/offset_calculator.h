// A loop nest as a kernel parameter: from the number of an iteration to each operand's offset.
#pragma once

#include <bit>
#include <vector>

#include "cuda/loops.h"
#include "cuda/several.h"
#include "cuda/upload.h"

namespace bten::cuda {

// Division by multiplication (Granlund and Montgomery), for numbers whose top bit is clear.
template <class U>
struct Divisor {
  U value;
  U multiplier;
  U shift;

  static Divisor of(int64_t number) {
    using Wide = std::conditional_t<sizeof(U) == 4, uint64_t, __uint128_t>;
    const auto value = static_cast<U>(number);
    const auto shift = static_cast<U>(std::bit_width(value - 1));
    const Wide excess = (Wide{1} << shift) - value;
    return {value, static_cast<U>((excess << (8 * sizeof(U))) / value + 1), shift};
  }

  BTEN_DEVICE U quotient(U dividend) const {
    return (high_product(dividend, multiplier) + dividend) >> shift;
  }
};

template <int N>
using Offsets = Several<int64_t, N>;

// One dimension needs no division. A few more, where everything fits 32 bits, lie in the
// parameters. Any other nest lies in device memory and is walked in 64 bits.
template <int N>
class OffsetCalculator {
 public:
  OffsetCalculator() = default;

  OffsetCalculator(const Loop<N>& loop, Context& context) : rank_(loop.rank) {
    if (rank_ <= 1) {
      for (int k = 0; k < N; ++k) only_stride_[k] = loop.stride[0][k];
    } else if (is_narrow(loop)) {
      for (int d = 0; d < rank_; ++d) narrow_[d] = Narrow::of(loop, d);
    } else {
      std::vector<Wide> dimensions(rank_);
      for (int d = 0; d < rank_; ++d) dimensions[d] = Wide::of(loop, d);
      wide_ = upload(dimensions.data(), rank_ * int64_t{sizeof(Wide)}, context);
    }
  }

  template <int Count>
  BTEN_DEVICE Several<Offsets<N>, Count> at(Several<int64_t, Count> positions) const {
    if (rank_ <= 1) {
      return each<Count>(
          [&](int i) { return each<N>([&](int k) { return positions[i] * only_stride_[k]; }); });
    }
    if (!wide_) return narrow_at(positions);
    return each<Count>([&](int i) { return wide_at(positions[i]); });
  }

  BTEN_DEVICE Offsets<N> at(int64_t position) const { return at(Several<int64_t, 1>{position})[0]; }

 private:
  static constexpr int kNarrowRank = 6;

  template <class I>
  struct Dimension {
    using U = std::make_unsigned_t<I>;
    Divisor<U> size;
    I stride[N];

    static Dimension of(const Loop<N>& loop, int d) {
      Dimension dimension{Divisor<U>::of(loop.size[d]), {}};
      for (int k = 0; k < N; ++k) dimension.stride[k] = static_cast<I>(loop.stride[d][k]);
      return dimension;
    }

    // Adds this dimension's share of `position` to `sums`, and returns what is left of it.
    BTEN_DEVICE U take(U position, Several<I, N>& sums) const {
      const U outer = size.quotient(position);
      const auto coordinate = static_cast<I>(position - outer * size.value);
      unrolled<N>([&](int k) { sums[k] += coordinate * stride[k]; });
      return outer;
    }
  };
  using Narrow = Dimension<int32_t>;
  using Wide = Dimension<int64_t>;

  static bool is_narrow(const Loop<N>& loop) {
    int64_t largest = loop.count();
    for (int k = 0; k < N; ++k) {
      int64_t reach = 0;
      for (int d = 0; d < loop.rank; ++d) reach += (loop.size[d] - 1) * std::abs(loop.stride[d][k]);
      largest = std::max(largest, reach);
    }
    return loop.rank <= kNarrowRank && largest <= tuning().narrow_limit;
  }

  template <int Count>
  BTEN_DEVICE Several<Offsets<N>, Count> narrow_at(Several<int64_t, Count> positions) const {
    auto rest = each<Count>([&](int i) { return static_cast<uint32_t>(positions[i]); });
    Several<int32_t, N> sums[Count] = {};
#pragma unroll 1
    for (int d = 0; d < rank_ - 1; ++d) {
      unrolled<Count>([&](int i) { rest[i] = narrow_[d].take(rest[i], sums[i]); });
    }
    return each<Count>([&](int i) {
      return each<N>([&](int k) -> int64_t {
        return sums[i][k] + static_cast<int32_t>(rest[i]) * narrow_[rank_ - 1].stride[k];
      });
    });
  }

  BTEN_DEVICE Offsets<N> wide_at(uint64_t position) const {
    Offsets<N> sums{};
#pragma unroll 1
    for (int d = 0; d < rank_; ++d) {
      position = load<Wide>(wide_ + d * sizeof(Wide)).take(position, sums);
    }
    return sums;
  }

  int rank_ = 0;
  const char* wide_ = nullptr;
  int64_t only_stride_[N] = {};
  Narrow narrow_[kNarrowRank] = {};
};

}  // namespace bten::cuda
