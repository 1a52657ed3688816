// Loss scaling. The scale and the overflow flag never leave the device.
#include "core/loss_scaling.h"

#include "cuda/bisection.h"
#include "cuda/entries.h"
#include "cuda/grid.h"
#include "cuda/pack.h"

namespace bten::cuda {
namespace {

struct UpdateScale {
  UpdateScalePlan plan;

  BTEN_DEVICE void operator()() const {
    if (thread_index() == 0) step_loss_scale(plan);
  }
};

// One launch takes many gradients of one dtype; a tile lies within one of them.
template <class T>
struct Unscale {
  static constexpr int kCapacity = 128;
  static constexpr int kLanes = kFullLanes<T>;
  static constexpr int kUnroll = 2;
  static constexpr int64_t kTile = int64_t{kLanes} * kUnroll * kBlockSize;
  struct Gradient {
    char* data;
    int64_t count;
    int64_t end;  // of its tiles, numbered through all the gradients
  };
  float* found_inf;
  const float* inverse_scale;
  int count;
  int64_t tiles;
  Gradient gradients[kCapacity];

  BTEN_DEVICE void operator()() const {
    const Number<T> factor = load<float>(inverse_scale);
    bool finite = true;
    for_each_tile(tiles, [&](int64_t tile) {
      const int number = part_at(gradients, count, tile);
      const Gradient& gradient = gradients[number];
      const int64_t first = (tile - (number == 0 ? 0 : gradients[number - 1].end)) * kTile;
      char* data = gradient.data + first * sizeof(T);
      const int64_t left = gradient.count - first;
      if (left >= kTile && address_bits(data) % kWidestAccess == 0) {
        finite &= scale<kLanes, kUnroll>(data, kTile / kLanes, factor);
      } else {
        finite &= scale<1, 4>(data, left < kTile ? left : kTile, factor);
      }
    });
    // Every writer stores the same value.
    if (any_in_warp(!finite) && thread_index() % kWarpSize == 0) store(found_inf, 1.F);
  }

  // Returns whether this thread's share of the `packs` was finite.
  template <int Lanes, int Unroll>
  static BTEN_DEVICE bool scale(char* data, int64_t packs, Number<T> factor) {
    using Packed = Pack<T, Lanes>;
    bool finite = true;
    for_each_batch<Unroll>(packs, 0, 1, [&](Batch<Unroll> batch) {
      const auto at = batch.positions();
      const auto fetched =
          each<Unroll>([&](int step) { return load<Packed>(data + at[step] * sizeof(Packed)); });
      batch.for_each([&](int step) {
        const Packed scaled = Packed::of([&](int lane) {
          finite &= is_of_class<Class::Finite>(fetched[step].get(lane));
          return stored_as<T>(value_of(fetched[step].get(lane)) * factor);
        });
        if (factor != 1) store(data + at[step] * sizeof(Packed), scaled);
      });
    });
    return finite;
  }
};

template <class T>
void unscale_dtype(const UnscalePlan& plan) {
  Unscale<T> kernel{plan.found_inf, plan.inverse_scale, 0, 0, {}};
  const auto flush = [&] {
    if (kernel.tiles > 0) launch(grid_for(kernel.tiles, 1), kernel);
    kernel.count = 0;
    kernel.tiles = 0;
  };
  for (const auto& gradient : plan.gradients) {
    if (gradient.dtype != kDtypeOf<T>) continue;
    kernel.tiles += divide_up(gradient.count, Unscale<T>::kTile);
    kernel.gradients[kernel.count++] = {gradient.data, gradient.count, kernel.tiles};
    if (kernel.count == Unscale<T>::kCapacity) flush();
  }
  flush();
}

}  // namespace

void update_scale(const UpdateScalePlan& plan, Context&) {
  launch({1}, UpdateScale{plan});
}

void unscale(const UnscalePlan& plan, Context&) {
  uint32_t seen = 0;
  for (const auto& gradient : plan.gradients) {
    const uint32_t bit = 1U << static_cast<int>(gradient.dtype);
    if ((seen & bit) != 0) continue;
    seen |= bit;
    with_type(gradient.dtype, [&]<class T>(T) {
      if constexpr (kIsFloat<T>) unscale_dtype<T>(plan);
    });
  }
}

}  // namespace bten::cuda
