// out = mask ? value : in
#include "cpu/kernels.h"
#include "cpu/pointwise/pointwise_loop.h"
#include "cpu/pointwise/transform.h"
#include "cpu/shape/moves.h"

namespace bten::cpu::BTEN_ISA {

namespace {

template <class T>
void blend_rows(const RowsCall& call) {
  const T value = call.constants->as<T>();
  constexpr int kCount = kIsComplex<T> ? 1 : kVectorBytes / sizeof(T);
  const auto blend = [value](const char* in, const char* mask, const char*) BTEN_LAMBDA {
    if constexpr (kIsComplex<T>) {
      return *mask != 0 ? value : load<T>(in);
    } else {
      const Vec<T> chosen = convert<T>(load<Vec<uint8_t, kCount>>(mask));
      return chosen != 0 ? splat<Vec<T>>(value) : load<Vec<T>>(in);
    }
  };
  transform_rows<kCount, Widths{sizeof(T), sizeof(T), 1}>(blend_rows<T>, call, blend, kStoreBits);
}

// For a mask that is constant along each row. In place, a row that stays is not even read.
template <class T>
void choose_rows(const RowsCall& call) {
  const int64_t bytes = call.columns * int64_t{sizeof(T)};
  const Element value = *call.constants;
  with_move(bytes, [&](auto move) BTEN_LAMBDA {
    for_each_row(call, [&](char* out, const char* in, const char* mask) BTEN_LAMBDA {
      if (*mask != 0) {
        FillMove{sizeof(T), bytes}(out, value.bytes);
      } else if (out != in) {
        move(out, in);
      }
    });
  });
}

template <class T>
void fill_as(const MaskedFillPlan& plan, Context& context) {
  Element value;
  std::memcpy(value.bytes, plan.value, sizeof(T));
  PointwiseLoop loop(plan.loop, sizeof(T));
  const bool by_row = loop.is_constant_along_rows(2);
  const CastChain bits = CastChain::direct(kDtypeOf<T>);
  loop.run(
      by_row ? choose_rows<T> : blend_rows<T>,
      {{{plan.out, bits}, {plan.in, bits}, {plan.mask, CastChain::direct(Dtype::Bool), by_row}}},
      &value, 2 * sizeof(T) + 1, context);
}

// Rewriting an element that stays could undo the filling of another at the same address.
void fill_overlapping(const MaskedFillPlan& plan) {
  const int64_t count = plan.loop.count();
  for (int64_t i = 0; i < count; ++i) {
    const auto at = plan.loop.offsets_at(i);
    if (plan.mask[at[2]] != 0) std::memcpy(plan.out + at[0], plan.value, plan.width);
  }
}

}  // namespace

void masked_fill(const MaskedFillPlan& plan, Context& context) {
  if (context.output_overlaps_itself) return fill_overlapping(plan);
  switch (plan.width) {
    case 1: return fill_as<uint8_t>(plan, context);
    case 2: return fill_as<uint16_t>(plan, context);
    case 4: return fill_as<uint32_t>(plan, context);
    case 8: return fill_as<uint64_t>(plan, context);
    default: return fill_as<Complex<double>>(plan, context);
  }
}

}  // namespace bten::cpu::BTEN_ISA
