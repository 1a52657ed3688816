// The mask of a dropout, with the very numbers that aten would draw. aten draws them one at a time,
// which is a third of a graph network's step once its messages are fused.
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/bernoulli_native.h>

#include "dispatch/declaration.h"
#include "ops/common/overlap.h"
#include "ops/pointwise/pointwise_op.h"
#include "runtime/mersenne_twister.h"

namespace bten::ops {

namespace {

using OptionalGenerator = std::optional<at::Generator>;

// In the order of the memory of `flags`, which is dense.
void draw_into(const Tensor& flags, double probability, const OptionalGenerator& given) {
  auto* generator = at::get_generator_or_default<at::CPUGeneratorImpl>(
      given, at::detail::getDefaultCPUGenerator());
  const std::lock_guard lock(generator->mutex_);
  at::mt19937 engine = generator->engine();
  at::mt19937_data_pod data = engine.data();
  // torch counts one more word than is left.
  constexpr int kEnd = cpu::MersenneTwister::kWords + 1;
  cpu::MersenneTwister twister{data.state_, kEnd - data.left_};
  twister.draw_flags(probability, {bytes_to_write(flags), static_cast<size_t>(flags.numel())});
  data.next_ = twister.next;
  data.left_ = kEnd - twister.next;
  engine.set_data(data);
  generator->set_engine(engine);
}

bool is_probability(double number) {
  return number >= 0 && number <= 1;
}

void bernoulli_(const Tensor& self, double probability, const OptionalGenerator& generator) {
  OpContext context("bernoulli_", self);
  BTEN_CHECK_SUPPORTED(context, !self.is_cuda() && self.is_non_overlapping_and_dense(),
                       "takes only a dense tensor on the CPU");
  BTEN_CHECK(context, is_probability(probability),
             "expects p to be in [0, 1], but got p=", probability);
  check_writable(context, self, IfExpanded::Refuse);
  if (!context.must_fill(self)) return;
  const Tensor flags = context.allocate(self.sym_sizes(), self.sym_strides(), at::kBool);
  draw_into(flags, probability, generator);
  cast_into(context, self, flags);
}

Tensor bernoulli(const Tensor& self, double probability, const OptionalGenerator& generator) {
  Tensor out = OpContext("bernoulli", self).allocate(self.sym_sizes(), self.scalar_type());
  bernoulli_(out, probability, generator);
  return out;
}

// Some builds of torch draw from MKL's generator instead, and nothing but a trial tells them apart.
bool draws_as_aten_does() {
  static const bool agrees = [] {
    constexpr int64_t kCount = 1000;
    constexpr double kProbability = 0.3;
    const OpContext context("bernoulli_", c10::kCPU);
    Tensor ours = context.allocate({kCount}, at::kBool),
           theirs = context.allocate({kCount}, at::kBool);
    draw_into(ours, kProbability, at::detail::createCPUGenerator(1));
    at::native::bernoulli_(theirs, kProbability, at::detail::createCPUGenerator(1));
    return std::memcmp(bytes_to_read(ours), bytes_to_read(theirs), kCount) == 0;
  }();
  return agrees;
}

// bernoulli_(self, p, generator). The dtypes that aten refuses are left to it.
bool is_worth_drawing(Arguments arguments) {
  constexpr int64_t kFewestElements = 256;
  const Tensor& self = arguments[0].toTensor();
  const ScalarType type = self.scalar_type();
  const bool is_real = at::isFloatingType(type)
                           ? self.element_size() > 1
                           : at::isIntegralType(type, true) && !at::isBarebonesUnsignedType(type);
  return self.is_cpu() && self.numel() >= kFewestElements && is_real &&
         self.is_non_overlapping_and_dense() && is_probability(arguments[1].toDouble()) &&
         draws_as_aten_does();
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(bten, library) {
  declare(library, {.form = kernel<bernoulli>(
                        "_bernoulli(Tensor self, float p, Generator? generator) -> Tensor"),
                    .variants = in_place<bernoulli_>(),
                    .autograd = kNotDifferentiable,
                    .autocast = kNoAutocast,
                    .batching = BatchingRule::loop("only the drop-in calls it, below vmap"),
                    .overrides = {"bernoulli", {{{"bernoulli_.float"}, is_worth_drawing}}}});
}

}  // namespace bten::ops
