// Any elementwise operation on any dtypes and layout, with one kernel for each carrier type.
#include "core/predicates.h"
#include "cuda/dynamic.h"
#include "cuda/pointwise/map.h"
#include "cuda/pointwise/math.h"

namespace bten::cuda {
namespace {

template <class Functor, class V>
BTEN_DEVICE V apply(V a, V b, const Constants<V>& constants) {
  if constexpr (!Functor::template kTakes<V>) {
    return a;
  } else {
    return Functor::template apply<V, Math, V>(a, b, constants);
  }
}

template <Class Kind, class V>
BTEN_DEVICE V classify(V value) {
  return cast_value<V>(static_cast<uint8_t>(is_of_class<Kind>(value)));
}

template <class V>
BTEN_DEVICE_CALL V apply(MapOp op, V a, V b, Constants<V> constants) {
  switch (op) {
    case MapOp::Cast: break;
    case MapOp::IsNan: return classify<Class::Nan>(a);
    case MapOp::IsInf: return classify<Class::Infinite>(a);
    case MapOp::IsFinite: return classify<Class::Finite>(a);
#define BTEN_CASE(Name, ...) \
  case MapOp::Name: return apply<functor::Name>(a, b, constants);
      BTEN_FOR_EACH_FUNCTOR(BTEN_CASE)
#undef BTEN_CASE
  }
  return a;
}

template <class V>
struct DynamicMap {
  static constexpr int kMinBlocks = kIsComplex<V> ? 2 : 4;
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
  Conversion result;  // from the dtype of the operation
  Input in[2];
  OffsetCalculator<3> calculator;
  int64_t count;

  BTEN_DEVICE void operator()() const {
    for_each_batch<kDynamicLanes>(count, [&](Batch<kDynamicLanes> batch) {
      const auto at = calculator.at(batch.positions());
      const auto offsets = each<3>(
          [&](int k) { return each<kDynamicLanes>([&](int lane) { return at[lane][k]; }); });
      int valid = 0;
      batch.for_each([&](int) { ++valid; });
      Quad<V> values = in[0].fetch(offsets[1]);
      if (op != MapOp::Cast) {
        const Quad<V> others = in[1].fetch(offsets[2]);
        values = each<kDynamicLanes>(
            [&](int lane) { return apply(op, values[lane], others[lane], constants); });
        if (result.from != result.to) values = rounded_to(result.from, values);
      }
      store_values(out, offsets[0], result.to, values, valid);
    });
  }
};

template <class V>
void launch_dynamic(const MapPlan& plan, Context& context) {
  const auto constant = [&](int k) {
    return cast_on_host(plan.constants[k].bytes, compute_dtype(plan.dtype), kDtypeOf<V>)
        .template as<V>();
  };
  DynamicMap<V> kernel{plan.op,
                       {constant(0), constant(1)},
                       plan.out,
                       {plan.dtype, plan.out_dtype},
                       {},
                       OffsetCalculator<3>(plan.loop, context),
                       plan.loop.count()};
  for (int k = 0; k < 2 && plan.in[k].data; ++k) {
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
  with_type(plan.dtype, [&]<class T>(T) { launch_dynamic<Carrier<T>>(plan, context); });
}

}  // namespace bten::cuda
