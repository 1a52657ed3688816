// Matrix products for the dtypes that cuBLAS lacks.
#include "core/arithmetic.h"
#include "cuda/entries.h"
#include "cuda/grid.h"
#include "cuda/offset_calculator.h"
#include "cuda/pack.h"

namespace bten::cuda {
namespace {

constexpr int kSide = 64;       // of a block's square of the output
constexpr int kDepth = 16;      // terms for each round through shared memory
constexpr int kThreadSide = 4;  // of a thread's square
constexpr int kThreadsAcross = kSide / kThreadSide;
static_assert(kThreadsAcross * kThreadsAcross == kBlockSize);

// A matrix seen with the summed dimension as its depth.
struct Factor {
  const char* data;
  int64_t side_stride;
  int64_t depth_stride;
  int64_t side;
  bool depth_is_inner;

  static Factor of(const char* data, int64_t side_stride, int64_t depth_stride, int64_t side) {
    return {data, side_stride, depth_stride, side, std::abs(depth_stride) <= std::abs(side_stride)};
  }
};

// `T` is Bool, an unsigned integer or a narrow float.
template <class T>
struct Gemm {
  using V = std::conditional_t<kIsNarrow<T>, float, UnsignedOfWidth<sizeof(T) == 8 ? 8 : 4>>;
  // The spare column spreads a write along the depth over the banks.
  static constexpr int kPitch = kSide + 1;
  using Panel = SharedArray<V, kDepth * kPitch>;
  static constexpr int kMinBlocks = 2;
  char* out;
  Factor a, b;
  int64_t depth;
  OffsetCalculator<5> corners;  // out, a, b, first row, first column
  int64_t tiles;

  BTEN_DEVICE void operator()() const {
    BTEN_SHARED Panel a_panel, b_panel;
    const int row = thread_index() / kThreadsAcross, column = thread_index() % kThreadsAcross;
    for_each_tile(tiles, [&](int64_t tile) {
      const Offsets<5> corner = corners.at(tile);
      V sums[kThreadSide][kThreadSide] = {};
      for (int64_t done = 0; done < depth; done += kDepth) {
        fill(a_panel, a, corner[1], corner[3], done);
        fill(b_panel, b, corner[2], corner[4], done);
        block_barrier();
#pragma unroll 2
        for (int k = 0; k < kDepth; ++k) {
          add_products(sums, a_panel, k * kPitch + row, b_panel, k * kPitch + column);
        }
        block_barrier();
      }
#pragma unroll
      for (int i = 0; i < kThreadSide * kThreadSide; ++i) {
        const int64_t y = corner[3] + row + i / kThreadSide * kThreadsAcross;
        const int64_t x = corner[4] + column + i % kThreadSide * kThreadsAcross;
        if (y >= a.side || x >= b.side) continue;
        store(out + corner[0] + (y * b.side + x) * sizeof(T),
              stored_as<T>(cast_value<T>(sums[i / kThreadSide][i % kThreadSide])));
      }
    });
  }

  // Zeros stand in for what lies outside the matrix.
  BTEN_DEVICE void fill(Panel& panel, const Factor& factor, int64_t matrix, int64_t first,
                        int64_t done) const {
#pragma unroll
    for (int step = 0; step < kDepth * kSide / kBlockSize; ++step) {
      const int i = step * kBlockSize + thread_index();
      const int k = factor.depth_is_inner ? i % kDepth : i / kSide;
      const int j = factor.depth_is_inner ? i / kDepth : i % kSide;
      const int64_t offset = (first + j) * factor.side_stride + (done + k) * factor.depth_stride;
      const bool inside = first + j < factor.side && done + k < depth;
      panel.set(k * kPitch + j, value_of(inside ? load<T>(factor.data + matrix + offset) : T{}));
    }
  }

  static BTEN_DEVICE void add_products(V (&sums)[kThreadSide][kThreadSide], const Panel& a_panel,
                                       int a_first, const Panel& b_panel, int b_first) {
    V b_values[kThreadSide];
#pragma unroll
    for (int x = 0; x < kThreadSide; ++x) b_values[x] = b_panel.get(b_first + x * kThreadsAcross);
#pragma unroll
    for (int y = 0; y < kThreadSide; ++y) {
      const V a_value = a_panel.get(a_first + y * kThreadsAcross);
#pragma unroll
      for (int x = 0; x < kThreadSide; ++x) {
        if constexpr (kIsBool<T>) {
          sums[y][x] |= a_value & b_values[x];
        } else {
          sums[y][x] = plus_scaled(sums[y][x], b_values[x], a_value);
        }
      }
    }
  }
};

template <class T>
void multiply_in_tiles(const GemmPlan& plan, Context& context) {
  Loop<5> corners;
  corners.add_outer(divide_up(plan.n, kSide), {0, 0, 0, 0, kSide});
  corners.add_outer(divide_up(plan.m, kSide), {0, 0, 0, kSide, 0});
  add_dimensions(corners, first_operands<5>(plan.batch), std::identity{});
  launch(grid_for(corners.count(), 1),
         Gemm<T>{plan.out, Factor::of(plan.a.data, plan.a.row_stride, plan.a.column_stride, plan.m),
                 Factor::of(plan.b.data, plan.b.column_stride, plan.b.row_stride, plan.n), plan.k,
                 OffsetCalculator<5>(corners, context), corners.count()});
}

// For matrices that would leave most of a tile empty.
void multiply_by_sums(const GemmPlan& plan, Context& context) {
  const int64_t width = width_of(plan.dtype);
  ReducePlan sums{plan.out,   plan.a.data, plan.b.data, plan.dtype, plan.dtype,
                  plan.dtype, false,       {},          {}};
  sums.kept.add_outer(plan.n, {0, plan.b.column_stride, width});
  sums.kept.add_outer(plan.m, {plan.a.row_stride, 0, plan.n * width});
  add_dimensions(sums.kept, plan.batch, [](const auto& strides) {
    return Loop<3>::Offsets{strides[1], strides[2], strides[0]};
  });
  sums.reduced.add_outer(plan.k, {plan.a.column_stride, plan.b.row_stride});
  reduce(sums, context);
}

}  // namespace

void gemm(const GemmPlan& plan, Context& context) {
  if (plan.m * plan.n <= kSide) return multiply_by_sums(plan, context);
  with_type(plan.dtype, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>) {
      multiply_in_tiles<std::make_unsigned_t<T>>(plan, context);
    } else if constexpr (kIsBool<T> || kIsNarrow<T>) {
      multiply_in_tiles<T>(plan, context);
    }
  });
}

}  // namespace bten::cuda
