#include "cpu/kernels.h"
#include "cpu/vec/elements.h"

#include "core/loss_scaling.h"

namespace bten::cpu::BTEN_ISA {

namespace {

// True if every element was finite.
template <class T>
bool unscale_run(char* data, int64_t count, float inverse_scale) {
  constexpr int kCount = kFullLanes<T>;
  using V = Values<T, kCount>;
  const V factor = splat<V>(inverse_scale);
  Unsigned<V> not_finite{};
  for_each_vector<kCount>(count, [&](int64_t i, auto lanes) BTEN_LAMBDA {
    char* at = data + i * int64_t{sizeof(T)};
    const V value = load_values<T, kCount>(at, lanes);
    not_finite |= reinterpret<Unsigned<V>>(value * 0);  // a zero, or NaN
    if (inverse_scale != 1) store_values<T, kCount>(at, value * factor, lanes);
  });
  return !any((not_finite << 1) != 0);
}

}  // namespace

void update_scale(const UpdateScalePlan& plan, Context&) {
  step_loss_scale(plan);
}

void unscale(const UnscalePlan& plan, Context&) {
  const float inverse_scale = *plan.inverse_scale;
  std::atomic<bool> found = false;
  // One at a time, since two gradients may share memory.
  for (const UnscalePlan::Gradient& gradient : plan.gradients) {
    with_type(gradient.dtype, [&]<class T>(T) {
      if constexpr (kIsFloat<T>) {
        constexpr int64_t kWidth = sizeof(T);
        const int threads = threads_for(2 * kWidth * gradient.count, gradient.count);
        parallel_ranges(gradient.count, threads, [&](int64_t begin, int64_t end) {
          if (!unscale_run<T>(gradient.data + begin * kWidth, end - begin, inverse_scale)) {
            found = true;
          }
        });
      }
    });
  }
  if (found) *plan.found_inf = 1;
}

}  // namespace bten::cpu::BTEN_ISA
