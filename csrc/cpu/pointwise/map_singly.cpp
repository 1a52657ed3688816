#include "cpu/pointwise/map_singly.h"

#include "cpu/kernels.h"
#include "cpu/pointwise/rows.h"
#include "cpu/shape/sequence.h"
#include "cpu/shape/tiles.h"

#include "core/functors.h"

namespace bten::cpu::BTEN_ISA {

namespace {

using MapLoop = Loop<1 + kMostInputs>;

struct Rectangle {
  char* out;
  const char *a, *b;
  MapLoop::Offsets column_step, row_step;
  int64_t columns, rows;
  const Element* constants;
};

using SingleKernel = void (*)(const Rectangle&);

template <class Op, class T>
void map_rectangle(const Rectangle& given) {
  using Result = std::conditional_t<Op::kSignature.gives_bool, bool, T>;
  Rectangle r = given;  // a copy, which no store can alias
  const Constants<T> constants{r.constants[0].as<T>(), r.constants[1].as<T>()};
  for (; r.rows > 0; --r.rows, r.out += r.row_step[0], r.a += r.row_step[1], r.b += r.row_step[2]) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < r.columns; ++i) {
      const T a = load<T>(r.a + i * r.column_step[1]);
      const T b = Op::kSignature.inputs > 1 ? load<T>(r.b + i * r.column_step[2]) : T{};
      store<Result>(r.out + i * r.column_step[0],
                    Op::template apply<T, void, T>(a, b, T{}, constants));
    }
  }
}

template <class Op>
SingleKernel single_kernel_for(Dtype dtype) {
  return with_type(dtype, []<class Given>(Given) -> SingleKernel {
    if constexpr (std::is_arithmetic_v<Given> && sizeof(Given) >= 4 && Op::template kTakes<Given>) {
      return map_rectangle<Op, KernelType<Op, Given>>;
    } else {
      return nullptr;
    }
  });
}

template <class... Op>
SingleKernel single_kernel_among(MapOp op, Dtype dtype) {
  SingleKernel kernel = nullptr;
  ((kernel = op == Op::kOp ? single_kernel_for<Op>(dtype) : kernel), ...);
  return kernel;
}

// The operations that are a few instructions for an element.
SingleKernel single_kernel(MapOp op, Dtype dtype) {
  using namespace functor;
  if (op == MapOp::AddScaled && !kHasFma) return nullptr;
  return single_kernel_among<Add, Sub, Mul, AddScaled, Neg, Abs, ClampTo, Maximum, Minimum, Equal,
                             Unequal, Less, LessOrEqual>(op, dtype);
}

bool gains_nothing_from_staging(const MapPlan& plan) {
  constexpr int64_t kLongRun = 4, kSmallPlane = 256, kCachedBytes = int64_t{24} << 20;
  const MapLoop& loop = plan.loop;
  const int64_t width = width_of(plan.dtype), step = std::max(loop.stride[0][1], loop.stride[0][2]);
  const bool steps_output = loop.stride[0][0] > width_of(plan.out_dtype);
  if (loop.size[0] < kLongRun && width < 8) return false;
  if (!steps_output && step <= width) {
    // Tiles of so small a plane would each take a little of every line.
    return width == 8 && loop.rank > 2 && loop.size[0] >= kLongRun &&
           loop.size[0] * loop.size[1] < kTinyPlane;
  }
  const Tiling<1 + kMostInputs> tiling(loop);
  if (!tiling.is_crossed) {
    return loop.size[0] >= kLongRun &&
           (steps_output || width == 8 || loop.count() * step > kCachedBytes);
  }
  // A transposition in registers needs whole squares, and a few channels are picked by shuffles.
  const int64_t columns = tiling.loop.size[0], rows = tiling.loop.size[1],
                side = std::min(columns, rows);
  if (side >= kVectorBytes / width) return steps_output && width == 8;
  return width == 8 || side > 4 || columns * rows < kSmallPlane;
}

}  // namespace

bool map_singly(const MapPlan& plan, Context& context) {
  if (plan.out_dtype != plan.result_dtype() || !gains_nothing_from_staging(plan)) return false;
  const SingleKernel kernel = single_kernel(plan.op, plan.dtype);
  if (kernel == nullptr) return false;
  Element scalars[2];
  const char* inputs[2] = {plan.out, plan.out};
  for (int k = 0; k < signature_of(plan.op).inputs; ++k) {
    const MapPlan::Input& in = plan.in[k];
    if (!in.is_scalar && in.dtype != plan.dtype) return false;
    inputs[k] = in.is_scalar ? scalars[k].bytes : in.data;
    if (!in.is_scalar) continue;
    cast_kernel(plan.dtype, in.dtype)(
        {{scalars[k].bytes, 0}, {const_cast<char*>(in.data), 0}, {}, 1, 1, nullptr});
  }
  const MapLoop& loop = plan.loop;
  const int64_t count = loop.count();
  const int64_t cost = std::min<int64_t>(std::ranges::max(loop.stride[0]), kCacheLine) +
                       2 * int64_t{width_of(plan.dtype)};
  const int threads = writers_for(count * cost, count, context);
  parallel_ranges(count, threads, [&](int64_t begin, int64_t end) {
    for_each_rectangle(loop, begin, end - begin,
                       [&](auto at, int64_t, int64_t columns, int64_t rows) {
                         kernel({plan.out + at[0], inputs[0] + at[1], inputs[1] + at[2],
                                 loop.stride[0], loop.stride[1], columns, rows, plan.constants});
                       });
  });
  return true;
}

}  // namespace bten::cpu::BTEN_ISA
