// The operators under GradScaler.
#include "dispatch/registry.h"
#include "ops/common/copies.h"
#include "ops/common/overlap.h"
#include "ops/common/shapes.h"
#include "ops/pointwise/pointwise_op.h"

namespace bten::ops {

namespace {

void check_single(const Launch& launch, const Tensor& tensor, const char* name, ScalarType type) {
  launch.check_device(tensor, name);
  BTEN_CHECK(launch, expect_equal(tensor.sym_numel(), 1), name,
             " must be a 1-element tensor, but has ", tensor.sym_numel(), " elements");
  BTEN_CHECK(launch, tensor.scalar_type() == type, name, " must be a ", type, " tensor, but is ",
             tensor.scalar_type());
}

// One step of the scale, with its arguments checked.
class ScaleStep {
 public:
  ScaleStep(const char* name, const Tensor& scale, const Tensor& tracker, const Tensor& found_inf,
            double growth_factor, double backoff_factor, int64_t growth_interval)
      : launch(name, scale),
        plan_{.growth_factor = growth_factor,
              .backoff_factor = backoff_factor,
              .growth_interval = growth_interval} {
    check_single(launch, tracker, "growth_tracker", at::kInt);
    check_single(launch, scale, "current_scale", at::kFloat);
    check_single(launch, found_inf, "found_inf", at::kFloat);
    if (launch.is_meta()) return;
    plan_.scale = scale.const_data_ptr<float>();
    plan_.tracker = tracker.const_data_ptr<int32_t>();
    plan_.found_inf = found_inf.const_data_ptr<float>();
  }

  void write(const Tensor& scale, const Tensor& tracker) {
    if (launch.is_meta()) return;
    plan_.scale_out = scale.mutable_data_ptr<float>();
    plan_.tracker_out = tracker.mutable_data_ptr<int32_t>();
    launch.run(&Backend::update_scale, plan_);
  }

  Launch launch;

 private:
  UpdateScalePlan plan_;
};

void update_scale_(const Tensor& self, const Tensor& tracker, const Tensor& found_inf,
                   double growth, double backoff, int64_t interval) {
  ScaleStep("_amp_update_scale_", self, tracker, found_inf, growth, backoff, interval)
      .write(self, tracker);
}

std::tuple<Tensor, Tensor> update_scale(const Tensor& self, const Tensor& tracker,
                                        const Tensor& found_inf, double growth, double backoff,
                                        int64_t interval) {
  ScaleStep step("_amp_update_scale", self, tracker, found_inf, growth, backoff, interval);
  const Tensor new_scale = step.launch.allocate(self.sym_sizes(), at::kFloat);
  const Tensor new_tracker = step.launch.allocate(tracker.sym_sizes(), at::kInt);
  step.write(new_scale, new_tracker);
  return {new_scale, new_tracker};
}

void update_scale_out(const Tensor& self, const Tensor& tracker, const Tensor& found_inf,
                      double growth, double backoff, int64_t interval, const Tensor& out) {
  ScaleStep step("_amp_update_scale", self, tracker, found_inf, growth, backoff, interval);
  step.launch.check_same_dtype(self, out, "out");
  step.launch.check_device(out, "out");
  resize_output(out, self.sym_sizes(), contiguous_strides(self.sym_sizes()));
  check_writable(step.launch, out, IfExpanded::Refuse);
  step.write(out, tracker);
}

void unscale_(at::TensorList gradients, const Tensor& found_inf, const Tensor& inverse_scale) {
  if (gradients.empty()) return;
  Launch launch("_amp_foreach_non_finite_check_and_unscale_", found_inf);
  check_single(launch, inverse_scale, "inv_scale", at::kFloat);
  check_single(launch, found_inf, "found_inf", at::kFloat);
  for (const Tensor& gradient : gradients) {
    launch.check_device(gradient, "a gradient");
    launch.check_supported(gradient);
    BTEN_CHECK_SUPPORTED(launch, gradient.is_floating_point(),
                         "gradients must be real floating point, but got ", gradient.scalar_type());
    check_writable(launch, gradient, IfExpanded::Refuse);
  }
  if (launch.is_meta()) return;

  std::vector<UnscalePlan::Gradient> runs;
  std::vector<std::pair<Tensor, Tensor>> dense_copies;
  for (const Tensor& gradient : gradients) {
    if (gradient.numel() == 0) continue;
    const Tensor& dense = gradient.is_non_overlapping_and_dense()
                              ? gradient
                              : dense_copies.emplace_back(gradient, clone(launch, gradient)).second;
    runs.push_back({bytes_to_write(dense), dense.numel(), launch.dtype(dense)});
  }
  if (runs.empty()) return;
  launch.run(&Backend::unscale, UnscalePlan{runs, found_inf.mutable_data_ptr<float>(),
                                            inverse_scale.const_data_ptr<float>()});
  for (const auto& [gradient, copy] : dense_copies) copy_into(launch, gradient, copy);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(bten, library) {
  const std::string rest =
      " growth_tracker, Tensor found_inf, float scale_growth_factor, float scale_backoff_factor, "
      "int growth_interval";
  define<update_scale_>(
      library, "_amp_update_scale_(Tensor(a!) self, Tensor(b!)" + rest + ") -> Tensor(a!)");
  define<update_scale>(library, "_amp_update_scale(Tensor self, Tensor" + rest +
                                    ") -> (Tensor, Tensor growth_tracker_out)");
  define<update_scale_out>(library, "_amp_update_scale.out(Tensor self, Tensor(b!)" + rest +
                                        ", *, Tensor(a!) out) -> Tensor(a!)");
  define<unscale_>(
      library,
      "_amp_foreach_non_finite_check_and_unscale_(Tensor(a!)[] self, Tensor(b!) found_inf, "
      "Tensor inv_scale) -> ()");
}

}  // namespace bten::ops
