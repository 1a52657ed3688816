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

int64_t bytes_of(const UnscalePlan::Gradient& gradient) {
  return gradient.count * width_of(gradient.dtype);
}

bool share_memory(std::span<const UnscalePlan::Gradient> gradients, Context& context) {
  using Gradient = UnscalePlan::Gradient;
  const std::span sorted(context.scratch_array<Gradient>(std::ssize(gradients) + 1),
                         gradients.size());
  std::ranges::copy(gradients, sorted.begin());
  std::ranges::sort(sorted, {}, &Gradient::data);
  const auto meet = [](const Gradient& a, const Gradient& b) {
    return a.data + bytes_of(a) > b.data;
  };
  return std::ranges::adjacent_find(sorted, meet) != sorted.end();
}

}  // namespace

void update_scale(const UpdateScalePlan& plan, Context&) {
  step_loss_scale(plan);
}

void unscale(const UnscalePlan& plan, Context& context) {
  const auto count = std::ssize(plan.gradients);
  auto* bytes_before = context.scratch_array<int64_t>(count + 1);
  bytes_before[0] = 0;
  for (int64_t g = 0; g < count; ++g) {
    bytes_before[g + 1] = bytes_before[g] + bytes_of(plan.gradients[g]);
  }
  const int64_t bytes = bytes_before[count];
  const int threads = share_memory(plan.gradients, context) ? 1 : threads_for(2 * bytes, bytes);
  const float inverse_scale = read_unaligned(plan.inverse_scale);
  std::atomic<bool> found = false;
  // The gradients lie end to end, and an element belongs to the thread that has its first byte.
  parallel_ranges(bytes, threads, [&](int64_t begin, int64_t end) {
    int64_t g = std::upper_bound(bytes_before, bytes_before + count, begin) - bytes_before - 1;
    for (; g >= 0 && g < count && bytes_before[g] < end; ++g) {
      const UnscalePlan::Gradient& gradient = plan.gradients[g];
      with_type(gradient.dtype, [&]<class T>(T) {
        if constexpr (kIsFloat<T>) {
          const auto element_at = [&](int64_t byte) {
            return divide_up(std::clamp<int64_t>(byte - bytes_before[g], 0, bytes_of(gradient)),
                             sizeof(T));
          };
          const int64_t first = element_at(begin);
          if (!unscale_run<T>(gradient.data + first * sizeof(T), element_at(end) - first,
                              inverse_scale)) {
            found = true;
          }
        }
      });
    }
  });
  if (found) write_unaligned(plan.found_inf, 1.0F);
}

}  // namespace bten::cpu::BTEN_ISA
