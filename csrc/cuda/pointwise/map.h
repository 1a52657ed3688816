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
bool map_comparison(const MapPlan& plan, Context& context);
bool map_selection(const MapPlan& plan, Context& context);
bool map_mixed(const MapPlan& plan, Context& context);

// Takes any plan.
void map_dynamic(const MapPlan& plan, Context& context);

// The dtype that input `k` is cast to before the operation.
inline Dtype input_target(const MapPlan& plan, int k) {
  const bool keeps_precision = plan.in[k].is_scalar && plan.input_dtype(k) == plan.dtype;
  return keeps_precision ? working_dtype(plan.op, plan.dtype) : plan.input_dtype(k);
}

Element cast_on_host(const char* element, Dtype from, Dtype to);

// The value of input `k`, which is on the host, in a dtype that holds it exactly.
inline Element host_input(const MapPlan& plan, int k, Dtype wanted) {
  const Dtype target = input_target(plan, k);
  return cast_on_host(cast_on_host(plan.in[k].data, plan.in[k].dtype, target).bytes, target,
                      wanted);
}

// Whether every input in device memory has the dtype that the operation takes it in.
inline bool inputs_need_no_cast(const MapPlan& plan) {
  for (int k = 0; k < signature_of(plan.op).inputs; ++k) {
    if (!plan.in[k].on_host && plan.in[k].dtype != plan.input_dtype(k)) return false;
  }
  return true;
}

// Only these get a typed kernel for layouts that do not divide into packs.
template <class T>
inline constexpr bool kIsCommon =
    std::is_same_v<T, float> || std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

// `Operation` maps stored elements, a `First` and then up to two `In`, to a stored `Out`.
template <class Operation, class Out, class First, class In, int Inputs>
struct Map {
  Operation operation;
  char* out;
  PackSource<In> in[Inputs];  // null where `operation` holds the value

  template <int Lanes>
  struct Fetched {
    Pack<First, Lanes> a;
    Pack<In, Lanes> b, c;  // past `Inputs` they are never read, and take no registers
  };

  BTEN_INLINE PackSource<First> first() const { return {in[0].data, in[0].repeats}; }

  template <int Lanes>
  BTEN_DEVICE Fetched<Lanes> fetch(Offsets<Inputs + 1> at) const {
    Fetched<Lanes> packs{};
    if (Inputs == 1 || in[0].data) packs.a = first().template fetch<Lanes>(at[1]);
    if constexpr (Inputs > 1) {
      if (in[1].data) packs.b = in[1].template fetch<Lanes>(at[2]);
    }
    if constexpr (Inputs > 2) {
      if (in[2].data) packs.c = in[2].template fetch<Lanes>(at[3]);
    }
    return packs;
  }

  template <int Lanes>
  BTEN_DEVICE void finish(Offsets<Inputs + 1> at, Fetched<Lanes> packs) const {
    packs.a = first().spread(packs.a);
    if constexpr (Inputs > 1) packs.b = in[1].spread(packs.b);
    if constexpr (Inputs > 2) packs.c = in[2].spread(packs.c);
    store(out + at[0], Pack<Out, Lanes>::of([&](int lane) {
            if constexpr (Inputs == 1) {
              return operation(packs.a.get(lane));
            } else {
              return operation(packs.a.get(lane), packs.b.get(lane), packs.c.get(lane));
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

template <class Out, class In, class First = In, class Operation>
bool launch_map(const Operation& operation, const MapPlan& plan, Context& context) {
  constexpr MapTraits kTraits = Operation::kTraits;
  constexpr int kInputs = kTraits.inputs;
  constexpr int kLanes = std::min(kFullLanes<Out>, kFullLanes<In>);
  if (kInputs == 1 && plan.in[0].on_host) return false;

  const auto loop = first_operands<kInputs + 1>(plan.loop);
  Map<Operation, Out, First, In, kInputs> body{operation, plan.out, {}};
  bool in_packs = divides_into_packs(loop, plan.out, sizeof(Out), kLanes);
  for (int k = 0; k < kInputs; ++k) {
    body.in[k] = PackSource<In>::of(loop, k + 1, plan.in[k].on_host ? nullptr : plan.in[k].data);
    in_packs = in_packs && (k == 0 ? body.first().suits(loop, 1, kLanes)
                                   : body.in[k].suits(loop, k + 1, kLanes));
  }

  if (in_packs || kLanes == 1) {
    launch_pointwise<kLanes, kTraits.is_long ? 1 : 2>(body, loop, context);
    return true;
  }
  if constexpr (kTraits.any_layout && kLanes > 1) {
    // Four steps of four operands would spend half of the registers on offsets.
    launch_pointwise<1, (kTraits.is_long || kInputs > 2) ? 2 : 4>(body, loop, context);
    return true;
  }
  return false;
}

// A functor of core/functors.h on dtype `T`.
template <class Functor, class T, class Math, MapTraits Traits>
struct Apply {
  using V = Number<T>;
  using First = std::conditional_t<Functor::kSignature.first_is_bool, Bool, T>;
  using Out = std::conditional_t<Functor::kSignature.gives_bool, Bool, T>;
  static constexpr MapTraits kTraits = Traits;
  static constexpr int kInputs = Traits.inputs;
  Constants<V> constants;
  bool on_host[kInputs];
  V host_values[kInputs];

  BTEN_DEVICE Out operator()(First a, T b = {}, T c = {}) const {
    const auto result =
        Functor::template apply<T, Math, V>(input<0>(a), input<1>(b), input<2>(c), constants);
    if constexpr (std::is_same_v<Out, T>) {
      return stored_as<T>(result);
    } else {
      return {result != 0};
    }
  }

  template <int K, class Stored>
  BTEN_DEVICE V input(Stored stored) const {
    if constexpr (kInputs > 1 && K < kInputs) {
      if (on_host[K]) return host_values[K];
    }
    if constexpr (std::is_same_v<Stored, T>) {
      return value_of(stored);
    } else {
      return cast_value<T>(stored.bits);
    }
  }
};

// `T` has the width of the plan's dtype, and gives the same bits.
template <class Functor, class T, class Math, bool AnyLayout, bool IsLong>
bool launch_functor(const MapPlan& plan, Context& context) {
  using V = Number<T>;
  using Operation =
      Apply<Functor, T, Math, MapTraits{Functor::kSignature.inputs, AnyLayout, IsLong}>;
  Operation operation{{plan.constants[0].as<V>(), plan.constants[1].as<V>()}, {}, {}};
  for (int k = 0; k < Operation::kInputs; ++k) {
    if (!plan.in[k].on_host) continue;
    operation.on_host[k] = true;
    operation.host_values[k] =
        host_input(plan, k, working_dtype(plan.op, plan.dtype)).template as<V>();
  }
  return launch_map<typename Operation::Out, T, typename Operation::First>(operation, plan,
                                                                           context);
}

template <class Functor>
inline constexpr bool kRounds =
    std::is_same_v<Functor, functor::DivTrunc> || std::is_same_v<Functor, functor::DivFloor>;

// For a functor that needs no `Math`. It leaves float8 and complex32 to the dynamic kernel, unless
// it only moves their bits.
template <class Functor>
bool launch_for_dtype(const MapPlan& plan, Context& context) {
  return with_type(plan.dtype, [&]<class Stored>(Stored) {
    using T = KernelType<Functor, Stored>;
    constexpr bool kIsRare =
        (kIsNarrow<T> && sizeof(T) == 1) || std::is_same_v<T, Complex<Float16>> ||
        (kRounds<Functor> && (kIsBool<T> || (std::is_unsigned_v<T> && sizeof(T) > 1)));
    if constexpr (kIsRare || !Functor::template kTakes<Stored>) {
      return false;
    } else {
      constexpr bool kAnyLayout =
          Functor::kMovesBits || (!kRounds<Functor> && (kIsCommon<T> || sizeof(T) == 8));
      constexpr bool kIsLong = (sizeof(T) == 1 && std::is_same_v<Functor, functor::ClampTo>) ||
                               kRounds<Functor> ||
                               (kIsComplex<T> && std::is_same_v<Functor, functor::Div>);
      return launch_functor<Functor, T, void, kAnyLayout, kIsLong>(plan, context);
    }
  });
}

}  // namespace bten::cuda
