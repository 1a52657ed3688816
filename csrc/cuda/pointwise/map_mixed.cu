// + - * / of a common float and a mask, or of float32 and a 16-bit float. Memory sets their speed,
// so one kernel serves every operation and both orders of the operands.
#include "cuda/pointwise/map.h"

namespace bten::cuda {
namespace {

// Calls `visit(functor)` and returns true if `op` is one that these kernels have.
#pragma nv_exec_check_disable
template <class Visit>
BTEN_INLINE bool with_functor(MapOp op, const Visit& visit) {
  switch (op) {
    case MapOp::Add: visit(functor::Add{}); return true;
    case MapOp::Sub: visit(functor::Sub{}); return true;
    case MapOp::AddScaled: visit(functor::AddScaled{}); return true;
    case MapOp::Mul: visit(functor::Mul{}); return true;
    case MapOp::Div: visit(functor::Div{}); return true;
    default: return false;
  }
}

// The loop's operands are the output, the wide input and the narrow one.
template <class Out, class Wide, class Narrow>
struct MixedMap {
  MapOp op;
  Constants<float> constants;
  bool narrow_is_first;
  char* out;
  PackSource<Wide> wide;  // null for `host_value`
  float host_value;
  PackSource<Narrow> narrow;

  template <int Lanes>
  struct Fetched {
    Pack<Wide, Lanes> wide;
    Pack<Narrow, Lanes> narrow;
  };

  template <int Lanes>
  BTEN_DEVICE Fetched<Lanes> fetch(Offsets<3> at) const {
    return {wide.data ? wide.template fetch<Lanes>(at[1]) : Pack<Wide, Lanes>{},
            narrow.template fetch<Lanes>(at[2])};
  }

  template <int Lanes>
  BTEN_DEVICE void finish(Offsets<3> at, const Fetched<Lanes>& fetched) const {
    const Fetched<Lanes> packs{wide.spread(fetched.wide), narrow.spread(fetched.narrow)};
    Several<float, Lanes> a, b;
    unrolled<Lanes>([&](int lane) {
      const float x = wide.data ? value_of(packs.wide.get(lane)) : host_value;
      const float y = value_of(packs.narrow.get(lane));
      a[lane] = narrow_is_first ? y : x;
      b[lane] = narrow_is_first ? x : y;
    });
    with_functor(op, [&]<class Functor>(Functor) {
      a = each<Lanes>([&](int lane) {
        return Functor::template apply<float, void, float>(a[lane], b[lane], 0, constants);
      });
    });
    store(out + at[0], Pack<Out, Lanes>::of([&](int lane) { return stored_as<Out>(a[lane]); }));
  }
};

// With input `n` as the narrow one.
template <class Out, class Wide, class Narrow>
bool launch_mixed(const MapPlan& plan, int n, Context& context) {
  const int w = 1 - n;
  const MapPlan::Input &wide = plan.in[w], &narrow = plan.in[n];
  if (plan.out_dtype != kDtypeOf<Out> || narrow.on_host || narrow.dtype != kDtypeOf<Narrow> ||
      (!wide.on_host && wide.dtype != kDtypeOf<Wide>)) {
    return false;
  }
  Loop<3> loop;
  add_dimensions(loop, plan.loop, [&](const auto& strides) {
    return Loop<3>::Offsets{strides[0], strides[1 + w], strides[1 + n]};
  });
  const MixedMap<Out, Wide, Narrow> body{
      plan.op,
      {plan.constants[0].as<float>(), plan.constants[1].as<float>()},
      n == 0,
      plan.out,
      PackSource<Wide>::of(loop, 1, wide.on_host ? nullptr : wide.data),
      wide.on_host ? host_input(plan, w, Dtype::Float32).as<float>() : 0,
      PackSource<Narrow>::of(loop, 2, narrow.data)};
  constexpr int kLanes = kFullLanes<Wide>;
  if (divides_into_packs(loop, plan.out, sizeof(Out), kLanes) && body.wide.suits(loop, 1, kLanes) &&
      body.narrow.suits(loop, 2, kLanes)) {
    launch_pointwise<kLanes>(body, loop, context);
  } else {
    launch_pointwise<1>(body, loop, context);
  }
  return true;
}

// Whether the only rounding in `plan` is that of a float32 result to the output.
bool rounds_once(const MapPlan& plan) {
  const auto keeps_value = [&](int k) {
    const Dtype from = plan.in[k].dtype, to = input_target(plan, k);
    return plan.in[k].on_host || from == Dtype::Bool || from == to || to == Dtype::Float32;
  };
  return compute_dtype(plan.dtype) == Dtype::Float32 && keeps_value(0) && keeps_value(1) &&
         (plan.dtype == Dtype::Float32 || plan.dtype == plan.out_dtype);
}

}  // namespace

bool map_mixed(const MapPlan& plan, Context& context) {
  if (!with_functor(plan.op, [](auto) {}) || !rounds_once(plan)) return false;
  const auto launch_with_narrow = [&](int n) {
    return launch_mixed<float, float, Bool>(plan, n, context) ||
           launch_mixed<Float16, Float16, Bool>(plan, n, context) ||
           launch_mixed<BFloat16, BFloat16, Bool>(plan, n, context) ||
           launch_mixed<float, float, Float16>(plan, n, context) ||
           launch_mixed<float, float, BFloat16>(plan, n, context) ||
           launch_mixed<Float16, float, Float16>(plan, n, context) ||
           launch_mixed<BFloat16, float, BFloat16>(plan, n, context);
  };
  return launch_with_narrow(1) || launch_with_narrow(0);
}

}  // namespace bten::cuda
