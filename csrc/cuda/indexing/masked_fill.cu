#include "cuda/entries.h"
#include "cuda/pointwise/pointwise_loop.h"

namespace bten::cuda {
namespace {

template <class W>
struct MaskedFill {
  char* out;
  PackSource<W> in;
  PackSource<uint8_t> mask;
  const char* value;  // null for `constant`
  Element constant;

  template <int Lanes>
  struct Fetched {
    Pack<W, Lanes> in;
    Pack<uint8_t, Lanes> mask;
    W value;
  };

  template <int Lanes>
  BTEN_DEVICE Fetched<Lanes> fetch(Offsets<3> at) const {
    return {in.template fetch<Lanes>(at[1]), mask.template fetch<Lanes>(at[2]),
            value ? load<W>(value) : constant.as<W>()};
  }

  template <int Lanes>
  BTEN_DEVICE void finish(Offsets<3> at, const Fetched<Lanes>& fetched) const {
    const auto old = in.spread(fetched.in);
    const auto flags = mask.spread(fetched.mask);
    uint32_t selected = 0;
    unrolled<Pack<uint8_t, Lanes>::kUnits>([&](int i) { selected |= flags.units[i]; });
    // This saves a write, and keeps an old value from undoing a fill where `out` overlaps itself.
    if (selected == 0 && out + at[0] == in.data + at[1]) return;
    store(out + at[0], Pack<W, Lanes>::of([&](int lane) {
            return flags.get(lane) != 0 ? fetched.value : old.get(lane);
          }));
  }
};

}  // namespace

void masked_fill(const MaskedFillPlan& plan, Context& context) {
  const Loop<3>& loop = plan.loop;
  with_word(plan.width, [&]<class W>(W) {
    constexpr int kLanes = kFullLanes<W>;
    const MaskedFill<W> body{plan.out, PackSource<W>::of(loop, 1, plan.in),
                             PackSource<uint8_t>::of(loop, 2, plan.mask),
                             plan.on_host ? nullptr : plan.value,
                             plan.on_host ? repeated(plan.value, plan.width) : Element{}};
    if (!context.output_overlaps_itself && divides_into_packs(loop, plan.out, plan.width, kLanes) &&
        body.in.suits(loop, 1, kLanes) && body.mask.suits(loop, 2, kLanes)) {
      launch_pointwise<kLanes>(body, loop, context);
    } else {
      launch_pointwise<1>(body, loop, context);
    }
  });
}

}  // namespace bten::cuda
