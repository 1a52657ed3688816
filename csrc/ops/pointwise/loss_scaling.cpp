// The operators under GradScaler.
#include "dispatch/declaration.h"
#include "ops/common/copies.h"
#include "ops/common/overlap.h"
#include "ops/common/shapes.h"
#include "ops/pointwise/pointwise_op.h"

namespace bten::ops {

namespace {

void check_single(const OpContext& context, const Tensor& tensor, const char* name,
                  ScalarType type) {
  context.check_device(tensor, name);
  BTEN_CHECK(context, expect_equal(tensor.sym_numel(), 1), name,
             " must be a 1-element tensor, but has ", tensor.sym_numel(), " elements");
  BTEN_CHECK(context, tensor.scalar_type() == type, name, " must be a ", type, " tensor, but is ",
             tensor.scalar_type());
}

// One step of the scale, with its arguments checked.
class ScaleStep {
 public:
  ScaleStep(const char* name, const Tensor& scale, const Tensor& tracker, const Tensor& found_inf,
            double growth_factor, double backoff_factor, int64_t growth_interval)
      : context(name, scale),
        plan_{.growth_factor = growth_factor,
              .backoff_factor = backoff_factor,
              .growth_interval = growth_interval} {
    check_single(context, tracker, "growth_tracker", at::kInt);
    check_single(context, scale, "current_scale", at::kFloat);
    check_single(context, found_inf, "found_inf", at::kFloat);
    if (context.is_meta()) return;
    plan_.scale = scale.const_data_ptr<float>();
    plan_.tracker = tracker.const_data_ptr<int32_t>();
    plan_.found_inf = found_inf.const_data_ptr<float>();
  }

  void write(const Tensor& scale, const Tensor& tracker) {
    if (context.is_meta()) return;
    plan_.scale_out = scale.mutable_data_ptr<float>();
    plan_.tracker_out = tracker.mutable_data_ptr<int32_t>();
    context.run(&Backend::update_scale, plan_);
  }

  OpContext context;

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
  const Tensor new_scale = step.context.allocate(self.sym_sizes(), at::kFloat);
  const Tensor new_tracker = step.context.allocate(tracker.sym_sizes(), at::kInt);
  step.write(new_scale, new_tracker);
  return {new_scale, new_tracker};
}

void update_scale_out(const Tensor& self, const Tensor& tracker, const Tensor& found_inf,
                      double growth, double backoff, int64_t interval, const Tensor& out) {
  ScaleStep step("_amp_update_scale", self, tracker, found_inf, growth, backoff, interval);
  step.context.check_same_dtype(self, out, "out");
  step.context.check_device(out, "out");
  resize_output(out, self.sym_sizes(), contiguous_strides(self.sym_sizes()));
  check_writable(step.context, out, IfExpanded::Refuse);
  step.write(out, tracker);
}

void unscale_(at::TensorList gradients, const Tensor& found_inf, const Tensor& inverse_scale) {
  if (gradients.empty()) return;
  OpContext context("_amp_foreach_non_finite_check_and_unscale_", found_inf);
  check_single(context, inverse_scale, "inv_scale", at::kFloat);
  check_single(context, found_inf, "found_inf", at::kFloat);
  for (const Tensor& gradient : gradients) {
    context.check_device(gradient, "a gradient");
    context.check_supported(gradient);
    BTEN_CHECK_SUPPORTED(context, gradient.is_floating_point(),
                         "gradients must be real floating point, but got ", gradient.scalar_type());
    check_writable(context, gradient, IfExpanded::Refuse);
  }
  if (context.is_meta()) return;

  std::vector<UnscalePlan::Gradient> runs;
  std::vector<std::pair<Tensor, Tensor>> dense_copies;
  for (const Tensor& gradient : gradients) {
    if (gradient.numel() == 0) continue;
    const Tensor& dense =
        gradient.is_non_overlapping_and_dense()
            ? gradient
            : dense_copies.emplace_back(gradient, clone(context, gradient)).second;
    runs.push_back({bytes_to_write(dense), dense.numel(), context.dtype(dense)});
  }
  if (runs.empty()) return;
  context.run(&Backend::unscale, UnscalePlan{runs, found_inf.mutable_data_ptr<float>(),
                                             inverse_scale.const_data_ptr<float>()});
  for (const auto& [gradient, copy] : dense_copies) copy_into(context, gradient, copy);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(bten, library) {
  const std::string rest =
      " growth_tracker, Tensor found_inf, float scale_growth_factor, float scale_backoff_factor, "
      "int growth_interval";
  declare(library,
          {.form = kernel<update_scale>("_amp_update_scale(Tensor self, Tensor" + rest +
                                        ") -> (Tensor, Tensor growth_tracker_out)"),
           .variants = in_place<update_scale_>("_amp_update_scale_(Tensor(a!) self, Tensor(b!)" +
                                               rest + ") -> Tensor(a!)") |
                       out<update_scale_out>("_amp_update_scale.out(Tensor self, Tensor(b!)" +
                                             rest + ", *, Tensor(a!) out) -> Tensor(a!)"),
           .autograd = kNotDifferentiable,
           .autocast = kNoAutocast,
           .batching = BatchingRule::loop("the kernel takes one scale"),
           .overrides =
               AtenOverrides::none("aten's has the same bits; bten.GradScaler calls this one")});

  declare(library,
          {.form = kernel<unscale_>("_amp_foreach_non_finite_check_and_unscale_(Tensor(a!)[] self, "
                                    "Tensor(b!) found_inf, Tensor inv_scale) -> ()"),
           .variants = kNoVariants,
           .autograd = kNotDifferentiable,
           .autocast = kNoAutocast,
           .batching = BatchingRule::loop("the kernel takes one scale"),
           .overrides =
               AtenOverrides::none("aten's has the same bits; bten.GradScaler calls this one")});
}

}  // namespace bten::ops
