// Copies, fills, flips and transpositions.
#include "cuda/entries.h"
#include "cuda/pointwise/pointwise_loop.h"

namespace bten::cuda {
namespace {

template <class W>
struct Copy {
  char* to;
  PackSource<W> from;  // null for `constant`
  bool backward;       // the lanes of a pack lie at falling addresses
  Element constant;

  template <int Lanes>
  BTEN_DEVICE Pack<W, Lanes> fetch(Offsets<2> at) const {
    if (!from.data) return constant.as<Pack<W, Lanes>>();
    return from.template fetch<Lanes>(at[1] - (backward ? (Lanes - 1) * int{sizeof(W)} : 0));
  }

  template <int Lanes>
  BTEN_DEVICE void finish(Offsets<2> at, Pack<W, Lanes> fetched) const {
    const auto pack = from.spread(fetched);
    const auto reversed = [&](int lane) { return pack.get(Lanes - 1 - lane); };
    store(to + at[0], backward ? Pack<W, Lanes>::of(reversed) : pack);
  }
};

template <class W>
Copy<W> body_for(const CopyPlan& plan, const Loop<2>& loop) {
  return {plan.to, PackSource<W>::of(loop, 1, plan.on_host ? nullptr : plan.from),
          loop.stride[0][1] == -int{sizeof(W)},
          plan.on_host ? repeated(plan.from, plan.width) : Element{}};
}

template <class W>
bool copy_packs(const CopyPlan& plan, Context& context) {
  constexpr int kLanes = kFullLanes<W>;
  const Loop<2>& loop = plan.loop;
  const Copy<W> body = body_for<W>(plan, loop);
  const uint64_t past_first = address_bits(plan.from) + sizeof(W);
  const bool source_suits =
      body.backward ? access_bytes(past_first | stride_bits(loop, 1, 1)) == kWidestAccess
                    : body.from.suits(loop, 1, kLanes);
  if (!source_suits || !divides_into_packs(loop, plan.to, sizeof(W), kLanes)) {
    return false;
  }
  launch_pointwise<kLanes>(body, loop, context);
  return true;
}

// Reads a square along the source's rows and writes it along the destination's.
template <class W>
struct Transpose {
  static constexpr int kSide = kWarpSize;
  static constexpr int kSteps = kSide / kWarpsPerBlock;
  char* to;
  const char* from;
  OffsetCalculator<4> corners;  // to, from, first column, first row
  int64_t tiles;
  int64_t columns, rows;  // a row is contiguous in `to`, a column in `from`
  int64_t row_stride, column_stride;

  BTEN_DEVICE void operator()() const {
    // The spare column puts the elements of a column in different banks.
    BTEN_SHARED SharedArray<W, kSide*(kSide + 1)> square;
    const int lane = thread_index() % kWarpSize, warp = thread_index() / kWarpSize;
    for_each_tile(tiles, [&](int64_t tile) {
      const Offsets<4> corner = corners.at(tile);
      const int64_t columns_left = columns - corner[2], rows_left = rows - corner[3];
      W words[kSteps] = {};
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        const int column = step * kWarpsPerBlock + warp;
        if (column >= columns_left || lane >= rows_left) continue;
        words[step] = load<W>(from + corner[1] + column * column_stride + lane * sizeof(W));
      }
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        square.set(lane * (kSide + 1) + step * kWarpsPerBlock + warp, words[step]);
      }
      block_barrier();
      for (int row = warp; row < kSide && row < rows_left && lane < columns_left;
           row += kWarpsPerBlock) {
        store(to + corner[0] + row * row_stride + lane * sizeof(W),
              square.get(row * (kSide + 1) + lane));
      }
      block_barrier();
    });
  }
};

template <class W>
bool transpose(const CopyPlan& plan, Context& context) {
  constexpr int64_t kSide = Transpose<W>::kSide, kWidth = sizeof(W);
  Loop<2> loop = plan.loop;
  int across = 1;
  while (across < loop.rank && loop.stride[across][1] != kWidth) ++across;
  if (across >= loop.rank) return false;
  loop.swap_dimensions(1, across);
  const int64_t columns = loop.size[0], rows = loop.size[1];
  const int64_t column_stride = loop.stride[0][1], row_stride = loop.stride[1][0];
  if (loop.stride[0][0] != kWidth || std::abs(column_stride) <= kWidth ||
      std::min(columns, rows) < kSide / 2) {
    return false;
  }

  Loop<4> corners;
  corners.add_outer(divide_up(columns, kSide), {kSide * kWidth, kSide * column_stride, kSide, 0});
  corners.add_outer(divide_up(rows, kSide), {kSide * row_stride, kSide * kWidth, 0, kSide});
  const auto outer = [](const auto& strides) { return Loop<4>::Offsets{strides[0], strides[1]}; };
  add_dimensions(corners, loop, outer, 2);
  launch(grid_for(corners.count(), 1),
         Transpose<W>{plan.to, plan.from, OffsetCalculator<4>(corners, context), corners.count(),
                      columns, rows, row_stride, column_stride});
  return true;
}

}  // namespace

void copy(const CopyPlan& plan, Context& context) {
  bool done = false;
  with_word(plan.width, [&]<class W>(W) {
    done = copy_packs<W>(plan, context) || transpose<W>(plan, context);
  });
  if (done) return;

  const int word =
      widest_word(plan.loop, plan.width, address_bits(plan.to) | address_bits(plan.from));
  const Loop<2> words = in_steps_of(word / plan.width, plan.loop);
  with_word(word,
            [&]<class W>(W) { launch_pointwise<1>(body_for<W>(plan, words), words, context); });
}

}  // namespace bten::cuda
