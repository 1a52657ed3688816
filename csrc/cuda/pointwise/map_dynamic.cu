// Any elementwise operation on any dtypes and layout, with two kernels for each carrier type: one
// for up to two inputs, and one for three.
#include "core/predicates.h"
#include "cuda/dynamic.h"
#include "cuda/pointwise/map.h"
#include "cuda/pointwise/math.h"

namespace bten::cuda {
namespace {

template <class V>
BTEN_DEVICE V from_condition(bool condition) {
  return cast_value<V>(static_cast<uint8_t>(condition));
}

// A kernel for two inputs also has the operations that take one.
template <class Functor, int Inputs, class V>
BTEN_DEVICE V apply(const Several<V, Inputs>& in, const Constants<V>& constants) {
  constexpr Signature kSignature = Functor::kSignature;
  if constexpr (!Functor::template kTakes<V> || (kSignature.inputs > 2) != (Inputs > 2)) {
    return in[0];
  } else {
    const auto result =
        Functor::template apply<V, Math, V>(in[0], in[1], in[Inputs - 1], constants);
    if constexpr (kSignature.gives_bool) {
      return from_condition<V>(result);
    } else {
      return result;
    }
  }
}

template <class V, int Inputs>
BTEN_DEVICE_CALL V apply(MapOp op, Several<V, Inputs> in, Constants<V> constants) {
  switch (op) {
    case MapOp::Cast: break;
    case MapOp::IsNan: return from_condition<V>(is_of_class<Class::Nan>(in[0]));
    case MapOp::IsInf: return from_condition<V>(is_of_class<Class::Infinite>(in[0]));
    case MapOp::IsFinite: return from_condition<V>(is_of_class<Class::Finite>(in[0]));
#define BTEN_CASE(Name, ...) \
  case MapOp::Name: return apply<functor::Name>(in, constants);
      BTEN_FOR_EACH_FUNCTOR(BTEN_CASE)
#undef BTEN_CASE
  }
  return in[0];
}

template <class V, int Inputs>
struct DynamicMap {
  static constexpr int kMinBlocks = (kIsComplex<V> ? 2 : 4) / (Inputs > 2 ? 2 : 1);
  struct Input {
    const char* data;  // null for `value`
    Conversion conversion;
    V value;

    BTEN_DEVICE Quad<V> fetch(Quad<int64_t> offsets) const {
      if (data) return load_values<V>(data, offsets, conversion);
      return each<kDynamicLanes>([&](int) { return value; });
    }
  };
  MapOp op;
  Constants<V> constants;
  char* out;
  Conversion result;
  Input in[Inputs];
  OffsetCalculator<Inputs + 1> calculator;
  int64_t count;

  BTEN_DEVICE void operator()() const {
    for_each_batch<kDynamicLanes>(count, [&](Batch<kDynamicLanes> batch) {
      const auto at = calculator.at(batch.positions());
      const auto offsets = each<Inputs + 1>(
          [&](int k) { return each<kDynamicLanes>([&](int lane) { return at[lane][k]; }); });
      int valid = 0;
      batch.for_each([&](int) { ++valid; });
      Quad<V> values = in[0].fetch(offsets[1]);
      if (op != MapOp::Cast) {
        const auto inputs =
            each<Inputs>([&](int k) { return k == 0 ? values : in[k].fetch(offsets[k + 1]); });
        values = each<kDynamicLanes>([&](int lane) {
          return apply(op, each<Inputs>([&](int k) { return inputs[k][lane]; }), constants);
        });
        if (result.from != result.to) values = rounded_to(result.from, values);
      }
      store_values(out, offsets[0], result.to, values, valid);
    });
  }
};

template <class V, int Inputs>
void launch_dynamic(const MapPlan& plan, Context& context) {
  const auto constant = [&](int k) {
    return cast_on_host(plan.constants[k].bytes, working_dtype(plan.op, plan.dtype), kDtypeOf<V>)
        .template as<V>();
  };
  DynamicMap<V, Inputs> kernel{
      plan.op,
      {constant(0), constant(1)},
      plan.out,
      {plan.result_dtype(), plan.out_dtype},
      {},
      OffsetCalculator<Inputs + 1>(first_operands<Inputs + 1>(plan.loop), context),
      plan.loop.count()};
  for (int k = 0; k < Inputs && plan.in[k].data; ++k) {
    if (plan.in[k].on_host) {
      kernel.in[k].value = host_input(plan, k, kDtypeOf<V>).template as<V>();
    } else {
      kernel.in[k] = {plan.in[k].data, {plan.in[k].dtype, input_target(plan, k)}, {}};
    }
  }
  launch(grid_for(kernel.count, int64_t{kDynamicLanes} * kBlockSize), kernel);
}

}  // namespace

void map_dynamic(const MapPlan& plan, Context& context) {
  with_type(plan.dtype, [&]<class T>(T) {
    signature_of(plan.op).inputs > 2 ? launch_dynamic<Carrier<T>, 3>(plan, context)
                                     : launch_dynamic<Carrier<T>, 2>(plan, context);
  });
}

}  // namespace bten::cuda
