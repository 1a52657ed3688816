// Chooses a reduction's kernel and grid, and finishes what one launch cannot.
#include "cuda/entries.h"
#include "cuda/reduce/reduce_kernels.h"

namespace bten::cuda {
namespace {

void sum_and_divide(const ReducePlan& plan, int64_t divisor, Context& context);

// The exponent of the largest power of two in [1, limit] that `count` reaches.
int floor_bits(int64_t count, int limit = kBlockSize) {
  const auto bounded = static_cast<uint32_t>(std::clamp<int64_t>(count, 1, limit));
  return std::countr_zero(std::bit_floor(bounded));
}

// Into how many parts to cut the `loads` of each thread, when `tiles` blocks are busy already.
int64_t splits_for(int64_t tiles, int64_t loads) {
  constexpr int64_t kFewest = 4;  // fewer would not repay the second launch
  const int64_t most = loads / tuning().loads_per_split;
  return most < kFewest ? 1 : std::clamp<int64_t>(tuning().resident_blocks / tiles, 1, most);
}

bool can_store(Dtype sums, Dtype out) {
  return sums == out ||
         (sums == Dtype::Float32 && (out == Dtype::Float16 || out == Dtype::BFloat16));
}

// `kept`, with operand `k` a dense array of elements `width` wide.
Loop<3> with_dense_operand(const Loop<3>& kept, int k, int64_t width) {
  Loop<3> loop = kept;
  for (int d = 0; d < loop.rank; ++d) {
    loop.stride[d][k] = width;
    width *= loop.size[d];
  }
  return loop;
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
    MapPlan cast{MapOp::Cast, sums, plan.out, plan.out_dtype, {{scratch, sums}, {}}, {}, {}};
    add_dimensions(cast.loop, from_scratch, [](const auto& strides) {
      return Loop<3>::Offsets{strides[2], strides[0], 0};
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

template <class Terms>
void sum_along(const ReducePlan& plan, int64_t divisor, Context& context) {
  const Terms terms{source_of(plan, plan.reduced)};
  const RaggedOffsetCalculator<2> reduced(plan.reduced, Terms::kLanes, context);
  const int64_t outputs = plan.kept.count();
  // Four loads to a thread, but at least four threads to a row, which then read whole sectors.
  const int64_t threads = std::max(reduced.packs / 4, std::min<int64_t>(reduced.packs, 4));
  // A group within one warp needs no barrier.
  const bool warps_fill_gpu = outputs >= tuning().resident_blocks * kWarpsPerBlock;
  const int group_bits = floor_bits(threads, warps_fill_gpu ? kWarpSize : kBlockSize);
  const int64_t tiles = divide_up(outputs << group_bits, kBlockSize);
  const int64_t splits = splits_for(tiles, reduced.packs >> group_bits);
  const auto start = [&](const SumOutput& output, const Loop<3>& kept) {
    const OffsetCalculator<3> calculator(kept, context);
    launch({grid_for(tiles, 1).x, splits},
           SumAlong<Terms>{terms, output, calculator, outputs, reduced, group_bits, tiles});
  };
  sum_in_steps(plan, kDtypeOf<typename Terms::Sum>, splits, divisor, context, start);
}

template <class Terms>
void sum_across(const ReducePlan& plan, int64_t divisor, Context& context) {
  const Terms terms{source_of(plan, plan.kept)};
  const OffsetCalculator<2> reduced(plan.reduced, context);
  const int64_t packs = divide_up(plan.kept.size[0], Terms::kLanes) * plan.kept.count(1);
  const int64_t count = plan.reduced.count();
  // A warp wide if there are that many columns, and wider if the rows would have too few terms.
  const int width_bits = std::max(floor_bits(2 * packs - 1, kWarpSize),
                                  floor_bits(kBlockSize) - floor_bits(count / 8));
  const int64_t tiles = divide_up(packs, int64_t{1} << width_bits);
  const int64_t splits = splits_for(tiles, count / (kBlockSize >> width_bits));
  const auto start = [&](const SumOutput& output, const Loop<3>& kept) {
    const RaggedOffsetCalculator<3> calculator(kept, Terms::kLanes, context);
    const int64_t out_stride = kept.stride[0][2];
    launch({grid_for(tiles, 1).x, splits}, SumAcross<Terms>{terms, output, calculator, out_stride,
                                                            reduced, count, width_bits, tiles});
  };
  sum_in_steps(plan, kDtypeOf<typename Terms::Sum>, splits, divisor, context, start);
}

// Whether neighbouring terms lie closer together than neighbouring sums, in any input.
bool runs_along(const ReducePlan& plan) {
  if (plan.kept.rank == 0 || plan.reduced.rank == 0) return plan.kept.rank == 0;
  const auto farthest = [](const auto& strides) {
    return std::max(std::abs(strides[0]), std::abs(strides[1]));
  };
  return farthest(plan.reduced.stride[0]) <= farthest(plan.kept.stride[0]);
}

template <class Along, class Across = Along>
void sum_terms(const ReducePlan& plan, int64_t divisor, Context& context) {
  runs_along(plan) ? sum_along<Along>(plan, divisor, context)
                   : sum_across<Across>(plan, divisor, context);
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
  sum_and_divide(plan, plan.mean ? plan.reduced.count() : 1, context);
}

}  // namespace bten::cuda
