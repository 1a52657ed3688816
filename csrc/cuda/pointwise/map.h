// PointwiseLoop kernels whose dtypes are known when they are compiled.
#pragma once

#include "core/functors.h"
#include "cuda/pointwise/pointwise_loop.h"

namespace bten::cuda {

// Each returns false, having done nothing, if it has no kernel for the plan's dtypes and layout.
bool map_cast(const MapPlan& plan, Context& context);
bool map_predicate(const MapPlan& plan, Context& context);
bool map_math(const MapPlan& plan, Context& context);
bool map_arithmetic(const MapPlan& plan, Context& context);
bool map_mixed(const MapPlan& plan, Context& context);

// Takes any plan.
void map_dynamic(const MapPlan& plan, Context& context);

// The dtype that input `k` is cast to before the operation.
inline Dtype input_target(const MapPlan& plan, int k) {
  return plan.in[k].is_scalar ? compute_dtype(plan.dtype) : plan.dtype;
}

Element cast_on_host(const char* element, Dtype from, Dtype to);

// The value of input `k`, which is on the host, in a dtype that holds it exactly.
inline Element host_input(const MapPlan& plan, int k, Dtype wanted) {
  const Dtype target = input_target(plan, k);
  return cast_on_host(cast_on_host(plan.in[k].data, plan.in[k].dtype, target).bytes, target,
                      wanted);
}

// Whether every operand in device memory has the dtype of the operation.
inline bool inputs_need_no_cast(const MapPlan& plan) {
  return std::all_of(std::begin(plan.in), std::end(plan.in), [&](const MapPlan::Input& input) {
    return !input.data || input.on_host || input.dtype == plan.dtype;
  });
}

// Only these get a typed kernel for layouts that do not divide into packs.
template <class T>
inline constexpr bool kIsCommon =
    std::is_same_v<T, float> || std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

// `Operation` maps one stored `In`, or two, to a stored `Out`.
template <class Operation, class Out, class In, int Inputs>
struct Map {
  Operation operation;
  char* out;
  PackSource<In> in[Inputs];  // null where `operation` holds the value

  template <int Lanes>
  using Fetched = Several<Pack<In, Lanes>, Inputs>;

  template <int Lanes>
  BTEN_DEVICE Fetched<Lanes> fetch(Offsets<Inputs + 1> at) const {
    return each<Inputs>([&](int k) {
      return Inputs == 1 || in[k].data ? in[k].template fetch<Lanes>(at[k + 1]) : Pack<In, Lanes>{};
    });
  }

  template <int Lanes>
  BTEN_DEVICE void finish(Offsets<Inputs + 1> at, const Fetched<Lanes>& fetched) const {
    const auto packs = each<Inputs>([&](int k) { return in[k].spread(fetched[k]); });
    store(out + at[0], Pack<Out, Lanes>::of([&](int lane) {
            if constexpr (Inputs == 1) {
              return operation(packs[0].get(lane));
            } else {
              return operation(packs[0].get(lane), packs[1].get(lane));
            }
          }));
  }
};

// What an operation tells launch_map about itself.
struct MapTraits {
  int inputs = 1;
  bool any_layout = false;  // also compile a kernel that goes element by element
  bool is_long = false;     // arithmetic outlasts the loads, so unrolling would only add code
};

template <class Out, class In, class Operation>
bool launch_map(const Operation& operation, const MapPlan& plan, Context& context) {
  constexpr MapTraits kTraits = Operation::kTraits;
  constexpr int kInputs = kTraits.inputs;
  constexpr int kLanes = std::min(kFullLanes<Out>, kFullLanes<In>);
  if (kInputs == 1 && plan.in[0].on_host) return false;

  const auto loop = first_operands<kInputs + 1>(plan.loop);
  Map<Operation, Out, In, kInputs> body{operation, plan.out, {}};
  bool in_packs =
      divides_into_packs(loop, kLanes) && has_aligned_packs(loop, 0, plan.out, sizeof(Out), kLanes);
  for (int k = 0; k < kInputs; ++k) {
    body.in[k] = PackSource<In>::of(loop, k + 1, plan.in[k].on_host ? nullptr : plan.in[k].data);
    in_packs = in_packs && body.in[k].suits(loop, k + 1, kLanes);
  }

  if (in_packs || kLanes == 1) {
    launch_pointwise<kLanes, kTraits.is_long ? 1 : 2>(body, loop, context);
    return true;
  }
  if constexpr (kTraits.any_layout && kLanes > 1) {
    launch_pointwise<1, kTraits.is_long ? 2 : 4>(body, loop, context);
    return true;
  }
  return false;
}

// A functor of core/functors.h on dtype `T`.
template <class Functor, class T, class Math, MapTraits Traits>
struct Apply {
  using V = Number<T>;
  static constexpr MapTraits kTraits = Traits;
  Constants<V> constants;
  bool on_host[2];
  V host_values[2];

  BTEN_DEVICE T operator()(T a) const {
    const V value = value_of(a);
    return stored_as<T>(Functor::template apply<T, Math, V>(value, value, constants));
  }
  BTEN_DEVICE T operator()(T a, T b) const {
    return stored_as<T>(
        Functor::template apply<T, Math, V>(on_host[0] ? host_values[0] : value_of(a),
                                            on_host[1] ? host_values[1] : value_of(b), constants));
  }
};

// `T` has the width of the plan's dtype, and gives the same bits.
template <class Functor, class T, class Math, bool AnyLayout, bool IsLong>
bool launch_functor(const MapPlan& plan, Context& context) {
  using V = Number<T>;
  Apply<Functor, T, Math, MapTraits{Functor::kInputs, AnyLayout, IsLong}> operation{
      {plan.constants[0].as<V>(), plan.constants[1].as<V>()}, {}, {}};
  for (int k = 0; k < Functor::kInputs; ++k) {
    if (!plan.in[k].on_host) continue;
    operation.on_host[k] = true;
    operation.host_values[k] = host_input(plan, k, compute_dtype(plan.dtype)).template as<V>();
  }
  return launch_map<T, T>(operation, plan, context);
}

}  // namespace bten::cuda
