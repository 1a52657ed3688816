#include "ops/common/fill_value.h"

#include <ATen/core/Formatting.h>

#include <cstring>

#include "core/bit_tricks.h"
#include "core/values.h"
#include "ops/common/loops.h"
#include "ops/pointwise/pointwise_op.h"

namespace bten::ops {

namespace {

template <class T>
Element element_of(T value) {
  Element element{};
  std::memcpy(element.bytes, &value, sizeof(T));
  return element;
}

Element checked_element(const at::Scalar& value, Dtype dtype) {
  switch (dtype) {
#define BTEN_CASE(name, type, torch_name) \
  case Dtype::name: return element_of(value.to##torch_name());
    BTEN_FOR_EACH_DTYPE(BTEN_CASE)
#undef BTEN_CASE
  }
  __builtin_unreachable();
}

}  // namespace

Element to_element(const OpContext& context, const at::Scalar& value, ScalarType type) {
  const Dtype dtype = context.dtype(type);
  if (value.isSymbolic()) return {};
  try {
    if (type == at::kFloat8_e8m0fnu) return element_of(value.toFloat8_e8m0fnu());
    return checked_element(value, dtype);
  } catch (const std::exception&) {
    BTEN_CHECK(context, false, "value cannot be converted to type ", type,
               " without overflow: ", value);
  }
}

Element cast_to_element(const OpContext& context, const at::Scalar& value, ScalarType type) {
  const Dtype dtype = context.dtype(type);
  if (value.isSymbolic()) return {};
  if (type == at::kFloat8_e8m0fnu) {
    return element_of(e8m0_of_float32(cast_to_element(context, value, at::kFloat).as<int32_t>()));
  }
  return with_type(dtype, [&]<class T>(T) {
    if (value.type() == at::kUInt64) return element_of(cast_element<T>(value.toUInt64()));
    if (value.isIntegral(true)) return element_of(cast_element<T>(value.toLong()));
    const c10::complex<double> number = value.toComplexDouble();
    return element_of(cast_element<T>(Complex<double>{number.real(), number.imag()}));
  });
}

Element widened(const Element& element, Dtype dtype) {
  return with_type(dtype, [&]<class T>(T) { return element_of(to_value(element.as<T>())); });
}

int side_of_range(const OpContext& context, const at::Scalar& number, ScalarType type) {
  if (number.isSymbolic() || !number.isIntegral(false)) return 0;
  return with_type(context.dtype(type), [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>) {
      if (number.type() == at::kUInt64) return std::in_range<T>(number.toUInt64()) ? 0 : 1;
      if (!std::in_range<T>(number.toLong())) return number.toLong() < 0 ? -1 : 1;
    }
    return 0;
  });
}

Element end_of_range(Dtype dtype, int side) {
  return with_type(dtype, [side]<class T>(T) {
    if constexpr (std::is_integral_v<T>) {
      return element_of(side > 0 ? std::numeric_limits<T>::max() : std::numeric_limits<T>::min());
    } else {
      return element_of(side > 0);
    }
  });
}

FillValue::FillValue(const OpContext& context, const at::Scalar& value, ScalarType type)
    : on_host_(to_element(context, value, type)) {}

FillValue::FillValue(OpContext& context, const Tensor& value, ScalarType type) {
  context.check_supported(value);
  if (context.is_meta()) return;
  if (!value.is_cpu()) {
    context.check_device(value, "value");
    on_device_ = context.allocate(value.sym_sizes(), type);
    cast_into(context, on_device_, value);
  } else if (value.scalar_type() == type) {
    std::memcpy(on_host_.bytes, bytes_to_read(value), value.element_size());
  } else {
    on_host_ = to_element(context, value.item(), type);
  }
}

FillValue scalar_fill(OpContext& context, const at::Scalar& value, ScalarType type) {
  return {context, value, type};
}

FillValue scalar_fill(OpContext& context, const Tensor& value, ScalarType type) {
  BTEN_CHECK(context, value.dim() == 0, "only supports a 0-dimensional value tensor, but got ",
             value.dim(), " dimension(s)");
  return {context, value, type};
}

void fill(OpContext& context, const Tensor& out, const FillValue& value) {
  if (!context.must_fill(out)) return;
  CopyPlan plan{bytes_to_write(out), value.data(), value.on_host(), width_of(out)};
  add_elementwise(plan.loop, out, Tensor());
  context.run(&Backend::copy, plan);
}

void fill_with(OpContext& context, const Tensor& out, const at::Scalar& number) {
  fill(context, out, FillValue(context, number, out.scalar_type()));
}

}  // namespace bten::ops
