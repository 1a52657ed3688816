// Chooses the kernel of an elementwise operation, and the casts of each operand to it.
#include "cpu/kernels.h"
#include "cpu/pointwise/map_kernels.h"
#include "cpu/pointwise/map_singly.h"
#include "cpu/pointwise/pointwise_loop.h"
#include "cpu/shape/sequence.h"

namespace bten::cpu::BTEN_ISA {

namespace {

// Costs are for one element, in bytes of streaming work.
int64_t streaming_cost(const MapPlan& plan) {
  return width_of(plan.out_dtype) + int64_t{width_of(plan.dtype)} * signature_of(plan.op).inputs;
}

void check_divisor(const MapPlan& plan, Context& context) {
  constexpr int64_t kBlock = 1024;
  const MapPlan::Input& input = plan.in[1];
  Sequence divisor{const_cast<char*>(input.data)};
  for (int d = 0; d < plan.loop.rank; ++d) {
    const int64_t stride = plan.loop.stride[d][2];
    if (stride != 0) divisor.loop.add_outer(plan.loop.size[d], {stride});
  }
  divisor.loop.order_by_stride();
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

Splats choose_splats(const MapPlan& plan, const PointwiseLoop& loop) {
  const int inputs = signature_of(plan.op).inputs;
  Splats splats = 0;
  for (int k = 0; k < inputs; ++k) splats |= Splats{loop.is_constant_along_rows(1 + k)} << k;
  if (std::popcount(splats) < inputs) return splats;
  // One input has to be read as a row. Only a splat keeps the precision of a scalar.
  const int as_row = inputs > 1 && plan.in[0].is_scalar && !plan.in[1].is_scalar ? 1 : 0;
  return splats & ~(1U << as_row);
}

RowsKernel choose_kernel(const MapPlan& plan, Dtype dtype, Splats splats) {
  if (plan.op == MapOp::Cast) return cast_kernel(plan.out_dtype, dtype);
  if (const RowsKernel kernel = arithmetic_kernel(plan.op, dtype, splats)) return kernel;
  if (const RowsKernel kernel = comparison_kernel(plan.op, dtype, splats)) return kernel;
  if (const RowsKernel kernel = selection_kernel(plan.op, dtype, splats)) return kernel;
  if (const RowsKernel kernel = math_kernel(plan.op, dtype)) return kernel;
  return predicate_kernel(plan.op, dtype);
}

}  // namespace

void map(const MapPlan& plan, Context& context) {
  if (map_singly(plan, context)) return;
  const bool rounds = plan.op == MapOp::DivTrunc || plan.op == MapOp::DivFloor;
  if (rounds && !with_type(plan.dtype, []<class T>(T) { return kIsFloat<T>; })) {
    check_divisor(plan, context);
  }

  // What the kernel reads and writes.
  const Dtype wide = working_dtype(plan.op, plan.dtype);
  const Dtype dtype =
      with_type(plan.dtype, []<class T>(T) { return kHasKernels<T>; }) ? plan.dtype : wide;
  const Dtype rounded = plan.op == MapOp::Cast ? plan.out_dtype : plan.result_dtype();
  const Dtype result = rounded == plan.dtype ? dtype : rounded;

  PointwiseLoop loop(plan.loop, width_of(real_dtype(result)));
  const Splats splats = choose_splats(plan, loop);
  PointwiseLoop::Operands operands{{{plan.out, {plan.out_dtype, rounded, result}}}};
  for (int k = 0; k < signature_of(plan.op).inputs; ++k) {
    const MapPlan::Input& in = plan.in[k];
    const bool is_splat = (splats >> k & 1) != 0;
    const CastChain casts = plan.input_dtype(k) != plan.dtype
                                ? CastChain{in.dtype, plan.input_dtype(k), plan.input_dtype(k)}
                                : CastChain{in.dtype, is_splat && in.is_scalar ? wide : plan.dtype,
                                            is_splat ? wide : dtype};
    operands[1 + k] = {in.data, casts, is_splat};
  }

  constexpr int64_t kSlowerThanMemory = 4;
  const bool is_slow = rounds || math_kernel(plan.op, dtype) != nullptr;
  loop.run(choose_kernel(plan, dtype, splats), operands, plan.constants,
           streaming_cost(plan) * (is_slow ? kSlowerThanMemory : 1), context);
}

}  // namespace bten::cpu::BTEN_ISA
