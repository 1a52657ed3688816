#include "ops/common/fill_value.h"

#include <ATen/core/Formatting.h>

#include <cstring>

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

Element to_element(const Launch& launch, const at::Scalar& value, ScalarType type) {
  const Dtype dtype = launch.dtype(type);
  if (value.isSymbolic()) return {};
  try {
    return checked_element(value, dtype);
  } catch (const std::exception&) {
    BTEN_CHECK(launch, false, "value cannot be converted to type ", type,
               " without overflow: ", value);
  }
}

Element cast_to_element(const Launch& launch, const at::Scalar& value, ScalarType type) {
  const Dtype dtype = launch.dtype(type);
  if (value.isSymbolic()) return {};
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

FillValue::FillValue(const Launch& launch, const at::Scalar& value, ScalarType type)
    : on_host_(to_element(launch, value, type)) {}

FillValue::FillValue(Launch& launch, const Tensor& value, ScalarType type) {
  launch.check_supported(value);
  if (launch.is_meta()) return;
  if (!value.is_cpu()) {
    launch.check_device(value, "value");
    on_device_ = launch.allocate(value.sym_sizes(), type);
    cast_into(launch, on_device_, value);
  } else if (value.scalar_type() == type) {
    std::memcpy(on_host_.bytes, bytes_to_read(value), value.element_size());
  } else {
    on_host_ = to_element(launch, value.item(), type);
  }
}

FillValue scalar_fill(Launch& launch, const at::Scalar& value, ScalarType type) {
  return {launch, value, type};
}

FillValue scalar_fill(Launch& launch, const Tensor& value, ScalarType type) {
  BTEN_CHECK(launch, value.dim() == 0, "only supports a 0-dimensional value tensor, but got ",
             value.dim(), " dimension(s)");
  return {launch, value, type};
}

void fill(Launch& launch, const Tensor& out, const FillValue& value) {
  if (!launch.must_fill(out)) return;
  CopyPlan plan{bytes_to_write(out), value.data(), value.on_host(), width_of(out)};
  add_elementwise(plan.loop, out, Tensor());
  launch.run(&Backend::copy, plan);
}

}  // namespace bten::ops
