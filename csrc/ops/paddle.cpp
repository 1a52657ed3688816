// torch.ops.bten_paddle: Paddle's argument rules, over the bten operators.
#include <ATen/core/Formatting.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include <cmath>
#include <limits>

#include "core/values.h"
#include "dispatch/call.h"
#include "dispatch/declaration.h"
#include "ops/common/fill_value.h"
#include "ops/common/shapes.h"

#define PADDLE_CHECK(name, condition, ...) \
  TORCH_CHECK(condition, "bten_paddle::", name, ": ", __VA_ARGS__)

namespace bten::ops::paddle {

namespace {

using at::Scalar;
using OptionalDevice = std::optional<c10::Device>;
using OptionalDtype = std::optional<ScalarType>;

bool is_integer_or_bool(ScalarType type) {
  return at::isIntegralType(type, /*includeBool=*/true);
}

void check_one_dtype(const char* name, const Tensor& x, const Tensor& y) {
  PADDLE_CHECK(name, x.scalar_type() == y.scalar_type(), "operands must have one dtype, but got ",
               x.scalar_type(), " and ", y.scalar_type());
}

// Pads the operand of lower rank with trailing 1s, so that broadcasting starts it at `axis`.
std::pair<Tensor, Tensor> aligned(const char* name, Tensor x, Tensor y, int64_t axis) {
  check_one_dtype(name, x, y);
  if (axis == -1 || surely_equal(x.sym_sizes(), y.sym_sizes())) return {x, y};
  Tensor& lower = x.dim() < y.dim() ? x : y;
  const int64_t rank = std::max(x.dim(), y.dim());
  PADDLE_CHECK(name, axis >= 0 && axis < rank && axis + lower.dim() <= rank, "shapes ",
               x.sym_sizes(), " and ", y.sym_sizes(), " cannot be lined up at axis ", axis);
  while (axis + lower.dim() < rank) lower = lower.unsqueeze(-1);
  return {x, y};
}

Tensor add(const Tensor& x, const Tensor& y, int64_t axis) {
  const auto [a, b] = aligned("add", x, y, axis);
  return call("add.Tensor", a, b);
}

Tensor subtract(const Tensor& x, const Tensor& y, int64_t axis) {
  const auto [a, b] = aligned("subtract", x, y, axis);
  return call("sub.Tensor", a, b);
}

Tensor multiply(const Tensor& x, const Tensor& y, int64_t axis) {
  const auto [a, b] = aligned("multiply", x, y, axis);
  return call("mul.Tensor", a, b);
}

Tensor divide(const Tensor& x, const Tensor& y, int64_t axis) {
  const auto [a, b] = aligned("divide", x, y, axis);
  return is_integer_or_bool(x.scalar_type()) ? call("div.Tensor_mode", a, b, "trunc")
                                             : call("div.Tensor", a, b);
}

Tensor scale(const Tensor& x, const Scalar& factor, const Scalar& bias, bool bias_after_scale) {
  return call("_scale", x, factor, bias, bias_after_scale);
}

Tensor cast(const Tensor& x, ScalarType type) {
  return call("cast", x, type);
}

// conj_physical would return a real tensor itself.
Tensor conj(const Tensor& x) {
  return x.is_complex() ? call("conj_physical", x) : cast(x, x.scalar_type());
}

Tensor concat(at::TensorList x, int64_t axis) {
  PADDLE_CHECK("concat", !x.empty(), "expected at least one tensor");
  const int64_t rank = x[0].dim();
  PADDLE_CHECK("concat", rank > 0, "0-d tensors cannot be joined");
  for (const Tensor& piece : x) {
    check_one_dtype("concat", x[0], piece);
    PADDLE_CHECK("concat", piece.dim() == rank, "inputs must have one rank, but got ", rank,
                 " and ", piece.dim());
  }
  return call("cat", x, c10::maybe_wrap_dim(axis, rank));
}

Tensor dot(const Tensor& x, const Tensor& y) {
  check_one_dtype("dot", x, y);
  PADDLE_CHECK("dot", x.dim() == 1 || x.dim() == 2, "expected rank 1 or 2, but got ", x.dim());
  PADDLE_CHECK("dot", expect_equal(x.sym_sizes(), y.sym_sizes()),
               "operands must have one shape, but got ", x.sym_sizes(), " and ", y.sym_sizes());
  if (x.dim() == 1) return call("dot", x, y);
  // Autocast would lower the matmul, though it leaves a dot alone.
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  return call("matmul", x.unsqueeze(1), y.unsqueeze(2)).squeeze({1, 2});
}

// Mixed dtypes are left for bten::matmul to refuse, after autocast has had its turn.
Tensor matmul(const Tensor& x, const Tensor& y, bool transpose_x, bool transpose_y) {
  return call("matmul", transpose_x && x.dim() > 1 ? x.mT() : x,
              transpose_y && y.dim() > 1 ? y.mT() : y);
}

Tensor flatten(const Tensor& x, int64_t start_axis, int64_t stop_axis) {
  return call("flatten.using_ints", x, start_axis, stop_axis);
}

bool is_zero(const SymInt& size) {
  return surely_equal(size, 0);
}

// The product of the sizes that are neither 0 nor -1.
SymInt product_of_positives(SymIntArrayRef sizes) {
  SymInt product = 1;
  for (const SymInt& size : sizes) {
    if (!is_zero(size) && !surely_equal(size, -1)) product = checked_product(product, size);
  }
  return product;
}

// With no elements, a 0 is a size. If the zeros of both shapes pair up, -1 comes from the rest.
void infer_beside_zeros(Sizes& sizes, SymIntArrayRef from) {
  const auto unknown =
      std::ranges::find_if(sizes, [](const SymInt& size) { return surely_equal(size, -1); });
  const auto zeros = std::ranges::count_if(sizes, is_zero);
  if (unknown == sizes.end() || zeros == 0) return;
  const SymInt total = product_of_positives(from), known = product_of_positives(sizes);
  PADDLE_CHECK("reshape", zeros == std::ranges::count_if(from, is_zero) && total % known == 0,
               "cannot infer the -1 of ", SymIntArrayRef(sizes), " from shape ", from);
  *unknown = total / known;
}

Tensor reshape(const Tensor& x, SymIntArrayRef shape) {
  Sizes sizes(shape);
  if (is_zero(x.sym_numel())) {
    infer_beside_zeros(sizes, x.sym_sizes());
  } else {
    for (int64_t d = 0; d < std::ssize(sizes); ++d) {
      if (!is_zero(sizes[d])) continue;
      PADDLE_CHECK("reshape", d < x.dim(), "the 0 at index ", d, " has no size to copy in ",
                   x.sym_sizes());
      sizes[d] = x.sym_size(d);
    }
  }
  return call("reshape", x, SymIntArrayRef(sizes));
}

Tensor empty(SymIntArrayRef shape, OptionalDtype type, OptionalDevice device) {
  return call("empty.memory_format", shape, type.value_or(at::kFloat), at::kStrided, device);
}

Tensor empty_like(const Tensor& x, OptionalDtype type) {
  return call("empty_like", x, type, at::kStrided, x.device(), false, at::MemoryFormat::Contiguous);
}

// While tracing, this ties the graph to the number's present value.
Scalar concrete(const Scalar& value) {
  if (value.isSymInt()) return value.toLong();
  return value.isSymbolic() ? Scalar(value.toDouble()) : value;
}

// What `value` becomes when it is cast to `type`: a number that bten::full will not refuse.
Scalar after_cast(const OpContext& context, const Scalar& value, ScalarType type) {
  const Element element = cast_to_element(context, concrete(value), type);
  return with_type(context.dtype(type), [&]<class T>(T) -> Scalar {
    const Number<T> number = to_value(element.as<T>());
    if constexpr (kIsComplex<T>) {
      return c10::complex<double>(number.re, number.im);
    } else {
      return number;
    }
  });
}

template <class T>
bool is_in_range(double value) {
  if constexpr (kIsComplex<T>) {
    return true;
  } else if constexpr (kIsBool<T>) {
    return value >= 0 && value <= 1;
  } else if constexpr (kIsNarrow<T>) {
    using E = Encoding<T>;
    constexpr uint32_t kLargest = T::kSpecials == Specials::Ieee      ? E::kTopExponent - 1
                                  : T::kSpecials == Specials::NanOnly ? E::kMagnitude - 1
                                                                      : E::kMagnitude;
    return std::abs(value) <= decode<T>(kLargest);
  } else {
    // long double holds the largest 64-bit integers exactly.
    return value >= std::numeric_limits<T>::lowest() &&
           value <= static_cast<long double>(std::numeric_limits<T>::max());
  }
}

Scalar fill_value(const char* name, const Scalar& value, ScalarType type) {
  PADDLE_CHECK(name,
               !at::isIntegralType(type, false) || std::isfinite(value.toComplexDouble().real()),
               "no integer can hold ", value);
  return after_cast(OpContext(name, at::kMeta), value, type);
}

Tensor full(SymIntArrayRef shape, const Scalar& value, OptionalDtype dtype, OptionalDevice device) {
  const bool keeps_type = value.isBoolean() || value.isComplex();
  const ScalarType type = dtype.value_or(keeps_type ? value.type() : at::kFloat);
  return call("full", shape, fill_value("full", value, type), type, at::kStrided, device);
}

Tensor full_like(const Tensor& x, const Scalar& value, OptionalDtype dtype) {
  const ScalarType type = dtype.value_or(x.scalar_type());
  const c10::complex<double> wide = value.toComplexDouble();
  const bool fits = with_type(OpContext("full_like", at::kMeta).dtype(type),
                              [&]<class T>(T) { return is_in_range<T>(wide.real()); });
  PADDLE_CHECK("full_like", fits || !std::isfinite(wide.real()) || is_zero(x.sym_numel()), value,
               " is out of the range of ", type);
  return call("full_like", x, fill_value("full_like", wide, type), type, at::kStrided, x.device(),
              false, at::MemoryFormat::Contiguous);
}

Tensor mean(const Tensor& x, at::IntArrayRef dims, bool keep_dim, bool reduce_all) {
  if (reduce_all) dims = {};
  if (!is_integer_or_bool(x.scalar_type())) return call("mean.dim", x, dims, keep_dim);
  return cast(call("mean.dim", x, dims, keep_dim, at::kFloat), x.scalar_type());
}

Tensor sum(const Tensor& x, at::IntArrayRef dims, bool keep_dim, bool reduce_all,
           OptionalDtype type) {
  if (reduce_all) dims = {};
  // bten::sum widens every integer, and Paddle only these two. Floats are left to autocast.
  const ScalarType own = x.scalar_type();
  if (!type && is_integer_or_bool(own) && own != at::kBool && own != at::kInt) type = own;
  return call("sum.dim_IntList", x, dims, keep_dim, type);
}

}  // namespace

TORCH_LIBRARY(bten_paddle, library) {
  const std::string binary = "(Tensor x, Tensor y, int axis=-1) -> Tensor";
  declare(library, only_calls_others(composite<add>("add" + binary)));
  declare(library, only_calls_others(composite<subtract>("subtract" + binary)));
  declare(library, only_calls_others(composite<multiply>("multiply" + binary)));
  declare(library, only_calls_others(composite<divide>("divide" + binary)));
  declare(
      library,
      only_calls_others(composite<scale>(
          "scale(Tensor x, Scalar scale=1, Scalar bias=0, bool bias_after_scale=True) -> Tensor")));
  declare(library,
          only_calls_others(composite<cast>("cast(Tensor x, ScalarType out_dtype) -> Tensor")));
  declare(library, only_calls_others(composite<conj>("conj(Tensor x) -> Tensor")));
  declare(library,
          only_calls_others(composite<concat>("concat(Tensor[] x, int axis=0) -> Tensor")));
  declare(library, only_calls_others(composite<dot>("dot(Tensor x, Tensor y) -> Tensor")));
  declare(
      library,
      only_calls_others(composite<matmul>(
          "matmul(Tensor x, Tensor y, bool transpose_x=False, bool transpose_y=False) -> Tensor")));
  declare(library, only_calls_others(composite<flatten>(
                       "flatten(Tensor(a) x, int start_axis=0, int stop_axis=-1) -> Tensor(a)")));
  declare(library, only_calls_others(
                       composite<reshape>("reshape(Tensor(a) x, SymInt[] shape) -> Tensor(a)")));

  const std::string placement = "ScalarType? dtype=None, Device? device=None) -> Tensor";
  declare(library, only_calls_others(composite<empty>("empty(SymInt[] shape, " + placement)));
  declare(library,
          only_calls_others(composite<full>("full(SymInt[] shape, Scalar value, " + placement)));
  declare(library, only_calls_others(composite<empty_like>(
                       "empty_like(Tensor x, ScalarType? dtype=None) -> Tensor")));
  declare(library, only_calls_others(composite<full_like>(
                       "full_like(Tensor x, Scalar value, ScalarType? dtype=None) -> Tensor")));

  const std::string reduction =
      "(Tensor x, int[] dims=[], bool keep_dim=False, bool reduce_all=False";
  declare(library, only_calls_others(composite<mean>("mean" + reduction + ") -> Tensor")));
  declare(library, only_calls_others(composite<sum>("sum" + reduction +
                                                    ", ScalarType? out_dtype=None) -> Tensor")));
}

}  // namespace bten::ops::paddle
