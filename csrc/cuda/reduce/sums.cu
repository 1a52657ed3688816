// Sums and means: chooses their terms, and finishes what one launch cannot.
#include "cuda/entries.h"
#include "cuda/reduce/reduce_launch.h"
#include "cuda/reduce/sum_terms.h"

namespace bten::cuda {
namespace {

void sum_and_divide(const ReducePlan& plan, int64_t divisor, Context& context);

bool can_store(Dtype sums, Dtype out) {
  return sums == out ||
         (sums == Dtype::Float32 && (out == Dtype::Float16 || out == Dtype::BFloat16));
}

// Calls `start(output, kept)` to launch the kernel. If that leaves partial sums, or sums of the
// wrong dtype, they go to scratch and a second step makes the result of them.
template <class Start>
void sum_in_steps(const ReducePlan& plan, Dtype sums, int64_t splits, int64_t divisor,
                  Context& context, const Start& start) {
  if (splits == 1 && can_store(sums, plan.out_dtype)) {
    return start(SumOutput{plan.out, 0, plan.out_dtype, divisor}, plan.kept);
  }
  const int64_t split_bytes = plan.kept.count() * width_of(sums);
  char* scratch = context.scratch(splits * split_bytes);
  const Loop<3> kept = with_dense_operand(plan.kept, 2, width_of(sums));
  start(SumOutput{scratch, split_bytes, sums, splits == 1 ? divisor : 1}, kept);

  const Loop<3> from_scratch =
      with_dense_operand(with_dense_operand(plan.kept, 0, width_of(sums)), 1, 0);
  if (splits == 1) {
    MapPlan cast{MapOp::Cast, sums, plan.out, plan.out_dtype, {{scratch, sums}}, {}, {}};
    add_dimensions(cast.loop, from_scratch, [](const auto& strides) {
      return Loop<1 + kMostInputs>::Offsets{strides[2], strides[0]};
    });
    return map(cast, context);
  }
  ReducePlan rest{plan.out, scratch, nullptr, sums, sums, plan.out_dtype, false, from_scratch, {}};
  rest.reduced.add_outer(splits, {split_bytes, 0});
  sum_and_divide(rest, divisor, context);
}

template <int N>
TermSource source_of(const ReducePlan& plan, const Loop<N>& lanes) {
  return {plan.a, plan.b, lanes.stride[0][0], lanes.stride[0][1], {plan.in_dtype, plan.dtype}};
}

template <class Along, class Across = Along>
void sum_terms(const ReducePlan& plan, int64_t divisor, Context& context) {
  const auto in_steps = [&](int64_t splits, const auto& start) {
    sum_in_steps(plan, kDtypeOf<typename Along::Sum>, splits, divisor, context, start);
  };
  if (runs_along(plan)) {
    reduce_along(Along{{source_of(plan, plan.reduced)}}, plan, context, in_steps);
  } else {
    reduce_across(Across{{source_of(plan, plan.kept)}}, plan, context, in_steps);
  }
}

// Whether the input can be added as it is, because casting it to `dtype` changes no total.
template <class T>
bool needs_no_cast(Dtype dtype) {
  return dtype == kDtypeOf<T> || dtype == kDtypeOf<Total<T, DeviceKind::Cuda>>;
}

void sum_and_divide(const ReducePlan& plan, int64_t divisor, Context& context) {
  bool done = false;
  const auto products = [&]<class T>(T) {
    sum_terms<Products<T>>(plan, divisor, context);
    done = true;
  };
  const auto elements = [&]<class T>(T) {
    if (!needs_no_cast<T>(plan.dtype)) return;
    // Sixteen 64-bit sums to a thread would crowd out other threads.
    sum_terms<Elements<T>, Elements<T, std::min(kFullLanes<T>, 8)>>(plan, divisor, context);
    done = true;
  };
  if (plan.b) {
    with_type_among<Float16, BFloat16, float, double, Complex<float>, Complex<double>>(plan.dtype,
                                                                                       products);
  } else {
    with_type_among<Bool, int8_t, uint8_t, int16_t, int32_t, int64_t, Float16, BFloat16, float,
                    double, Complex<float>, Complex<double>>(plan.in_dtype, elements);
  }
  if (done) return;
  with_type(plan.dtype, [&]<class T>(T) {
    sum_terms<DynamicTerms<Total<T, DeviceKind::Cuda>>>(plan, divisor, context);
  });
}

}  // namespace

void reduce(const ReducePlan& plan, Context& context) {
  if (plan.combine != Combine::Sum) return find_extrema(plan, context);
  sum_and_divide(plan, plan.mean ? plan.reduced.count() : 1, context);
}

}  // namespace bten::cuda
