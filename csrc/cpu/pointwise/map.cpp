// Chooses the kernel of an elementwise operation, and the casts of each operand to it.
#include "cpu/kernels.h"
#include "cpu/pointwise/map_kernels.h"
#include "cpu/pointwise/pointwise_loop.h"
#include "cpu/shape/sequence.h"

namespace bten::cpu::BTEN_ISA {

namespace {

// Costs are for one element, in bytes of streaming work.
int64_t streaming_cost(const MapPlan& plan) {
  return width_of(plan.out_dtype) + width_of(plan.dtype) * (plan.in[1].data != nullptr ? 2 : 1);
}

void check_divisor(const MapPlan& plan, Context& context) {
  constexpr int64_t kBlock = 1024;
  const MapPlan::Input& input = plan.in[1];
  Sequence divisor{const_cast<char*>(input.data)};
  for (int d = 0; d < plan.loop.rank; ++d) {
    const int64_t stride = plan.loop.stride[d][2];
    if (stride != 0) divisor.loop.add_outer(plan.loop.size[d], {stride});
  }
  const RowsKernel to_dtype = cast_kernel(plan.dtype, input.dtype);
  const RowsKernel to_bool = cast_kernel(Dtype::Bool, plan.dtype);
  const int64_t count = divisor.loop.count();
  std::atomic<bool> found = false;
  parallel_ranges(count, threads_for(count * 8, count), [&](int64_t begin, int64_t end) {
    SequenceReader reader(divisor, width_of(input.dtype));
    char stored[kBlock * 8], converted[kBlock * 8], is_nonzero[kBlock];
    for (int64_t i = begin; i < end; i += kBlock) {
      const int64_t length = std::min(kBlock, end - i);
      char* values = const_cast<char*>(reader.read(i, length, stored));
      to_dtype({{converted, 0}, {values, 0}, {}, length, 1, nullptr});
      to_bool({{is_nonzero, 0}, {converted, 0}, {}, length, 1, nullptr});
      if (std::memchr(is_nonzero, 0, length) != nullptr) found = true;
    }
  });
  if (found) context.raise({Fault::DivisionByZero});
}

// For the operations that read `dtype` as it is stored, and write another.
void map_to_other_dtype(const MapPlan& plan, RowsKernel kernel, Dtype result, Context& context) {
  PointwiseLoop(plan.loop, width_of(real_dtype(result)))
      .run(kernel,
           {{{plan.out, {plan.out_dtype, result, result}},
             {plan.in[0].data, {plan.in[0].dtype, plan.dtype, plan.dtype}}}},
           nullptr, streaming_cost(plan), context);
}

Splat choose_splat(const MapPlan& plan, const PointwiseLoop& loop) {
  if (plan.in[1].data == nullptr) return Splat::None;
  // Only a splat keeps the precision of a scalar.
  if (plan.in[0].is_scalar && !plan.in[1].is_scalar) return Splat::First;
  if (loop.is_constant_along_rows(2)) return Splat::Second;
  return loop.is_constant_along_rows(1) ? Splat::First : Splat::None;
}

}  // namespace

void map(const MapPlan& plan, Context& context) {
  if (plan.op == MapOp::Cast) {
    return map_to_other_dtype(plan, cast_kernel(plan.out_dtype, plan.dtype), plan.out_dtype,
                              context);
  }
  if (const RowsKernel predicate = predicate_kernel(plan.op, plan.dtype)) {
    return map_to_other_dtype(plan, predicate, Dtype::Bool, context);
  }

  const bool rounds = plan.op == MapOp::DivTrunc || plan.op == MapOp::DivFloor;
  if (rounds && !with_type(plan.dtype, []<class T>(T) { return kIsFloat<T>; })) {
    check_divisor(plan, context);
  }

  const Dtype wide = compute_dtype(plan.dtype);
  const Dtype dtype =
      with_type(plan.dtype, []<class T>(T) { return kHasKernels<T>; }) ? plan.dtype : wide;
  PointwiseLoop loop(plan.loop, width_of(real_dtype(dtype)));
  const Splat splat = choose_splat(plan, loop);
  const auto operand = [&](const MapPlan::Input& in, bool is_splat) -> PointwiseLoop::Operand {
    if (in.data == nullptr) return {};
    return {in.data,
            {in.dtype, is_splat && in.is_scalar ? wide : plan.dtype, is_splat ? wide : dtype},
            is_splat};
  };

  constexpr int64_t kSlowerThanMemory = 4;
  const RowsKernel math = math_kernel(plan.op, dtype);
  loop.run(math != nullptr ? math : arithmetic_kernel(plan.op, dtype, splat),
           {{{plan.out, {plan.out_dtype, plan.dtype, dtype}},
             operand(plan.in[0], splat == Splat::First),
             operand(plan.in[1], splat == Splat::Second)}},
           plan.constants,
           streaming_cost(plan) * (math != nullptr || rounds ? kSlowerThanMemory : 1), context);
}

}  // namespace bten::cpu::BTEN_ISA
