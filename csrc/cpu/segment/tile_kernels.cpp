// Which tile kernels exist. Each takes time to compile, so rare work gets few widths.
#include "cpu/segment/tile_kernels.h"

#include "cpu/segment/tile_reducer.h"

#include "core/functors.h"

namespace bten::cpu::BTEN_ISA {

namespace {

template <class T, Fold How, int N, int S, template <class, int, int> class Strips = EvenStrips>
constexpr TileKernel tile_kernel() {
  constexpr int kLanes = std::min(N, kFullLanes<T>);
  return {kLanes, S, TileReducer<T, kLanes, S, How, Strips<T, kLanes, S>>::run};
}

template <class T, class Index, bool Weighted>
struct DirectSums {
  template <int N, int S, template <class, int, int> class Strips = EvenStrips>
  static constexpr TileKernel kernel() {
    constexpr int kLanes = std::min(N, kFullLanes<T>);
    using Reducer = TileReducer<T, kLanes, S, Fold::Sum, Strips<T, kLanes, S>>;
    return {kLanes, S, Reducer::template run_direct<Index, Weighted>};
  }

  static TileKernels kernels() {
    static constexpr TileKernel kPlain[] = {kernel<1, 1>(),  kernel<1, 4>(), kernel<4, 1>(),
                                            kernel<4, 2>(),  kernel<8, 2>(), kernel<16, 2>(),
                                            kernel<16, 4>(), kernel<16, 8>()};
    if constexpr (Weighted && std::is_same_v<T, float>) {
      static constexpr TileKernel kByHead[] = {
          kernel<4, 8, HeadStrips>(), kernel<8, 8, HeadStrips>(), kernel<16, 4, HeadStrips>()};
      return {kPlain, kByHead};
    } else {
      return {kPlain};
    }
  }
};

bool can_sum_directly(const SegmentPlan& plan) {
  const bool reads_edges = plan.weights.data != nullptr && plan.edges.data != nullptr;
  return plan.combine == Combine::Sum && plan.skipped_row < 0 && plan.rows.data != nullptr &&
         (!reads_edges || plan.edges.width == plan.rows.width);
}

template <class T, class Index>
TileKernels direct_sums(const SegmentPlan& plan) {
  return plan.weights.data != nullptr ? DirectSums<T, Index, true>::kernels()
                                      : DirectSums<T, Index, false>::kernels();
}

template <class T>
constexpr bool kIsCommon = kIsFloat<T> && sizeof(T) > 1;

template <class T, Fold How>
std::span<const TileKernel> scalar_kernel() {
  static constexpr TileKernel kKernels[] = {tile_kernel<T, How, 1, 1>()};
  return kKernels;
}

template <class T, Fold How>
std::span<const TileKernel> plain_kernels() {
  constexpr bool kIsFloat32 = std::is_same_v<T, float>;
  if constexpr (How == Fold::Sum ? kIsCommon<T> : kIsFloat32 && How != Fold::Product) {
    static constexpr TileKernel kKernels[] = {
        tile_kernel<T, How, 1, 1>(), tile_kernel<T, How, 1, 4>(),  tile_kernel<T, How, 4, 2>(),
        tile_kernel<T, How, 8, 2>(), tile_kernel<T, How, 16, 2>(), tile_kernel<T, How, 16, 4>(),
        tile_kernel<T, How, 16, 8>()};
    return kKernels;
  } else if constexpr (kIsCommon<T> && sizeof(T) == 2 &&
                       (How == Fold::Winner || How == Fold::Extreme)) {
    static constexpr TileKernel kKernels[] = {
        tile_kernel<T, How, 1, 1>(), tile_kernel<T, How, 4, 2>(), tile_kernel<T, How, 8, 2>(),
        tile_kernel<T, How, 16, 2>()};
    return kKernels;
  } else if constexpr (kIsCommon<T> || How == Fold::Sum || How == Fold::Extreme) {
    static constexpr TileKernel kKernels[] = {tile_kernel<T, How, 1, 1>(),
                                              tile_kernel<T, How, 16, 2>()};
    return kKernels;
  } else {
    return scalar_kernel<T, How>();
  }
}

}  // namespace

TileKernels tile_kernels_for(const SegmentPlan& plan) {
  return with_type(plan.dtype, [&]<class T>(T) -> TileKernels {
    if constexpr (std::is_floating_point_v<T>) {
      if (plan.ties.at_source.data != nullptr) return {plain_kernels<T, Fold::Tied>()};
    }
    if constexpr (kIsCommon<T> && sizeof(T) <= 4) {
      if (can_sum_directly(plan))
        return plan.rows.width == 4 ? direct_sums<T, int32_t>(plan) : direct_sums<T, int64_t>(plan);
    }
    if constexpr (!kIsBool<T>) {
      if (plan.combine == Combine::Sum) return {plain_kernels<T, Fold::Sum>()};
      if (plan.combine == Combine::Product) {
        return {plain_kernels<KernelType<functor::Mul, T>, Fold::Product>()};
      }
    }
    if constexpr (kIsComplex<T>) {
      return {};
    } else {
      if (plan.winners.data == nullptr) return {plain_kernels<T, Fold::Extreme>()};
      // A vector holds the rows' numbers in lanes as wide as its values.
      return {plan.table_rows <= std::numeric_limits<int32_t>::max()
                  ? plain_kernels<T, Fold::Winner>()
                  : scalar_kernel<T, Fold::Winner>()};
    }
  });
}

}  // namespace bten::cpu::BTEN_ISA
