#include "ops/segment/reduction.h"

#include <cstring>

#include "core/ordering.h"

namespace bten::ops {

Reduction Reduction::named(const OpContext& context, std::string_view name) {
  if (name == "sum" || name == "mean") return {Combine::Sum, name == "mean"};
  if (name == "amax" || name == "max") return {Combine::Max};
  if (name == "amin" || name == "min") return {Combine::Min};
  BTEN_CHECK(context, name == "prod",
             "reduce argument must be either sum, prod, mean, amax or amin, got ", name);
  return {Combine::Product};
}

void Reduction::check_takes(const OpContext& context, ScalarType type) const {
  if (is_extreme()) context.check_has_order(type);
  BTEN_CHECK_SUPPORTED(context, !is_mean || type != at::kBool, "bools have no mean");
}

void Reduction::apply_to(SegmentPlan& plan) const {
  plan.combine = combine;
  plan.mean = is_mean;
  if (plan.dtype != Dtype::Bool || is_extreme()) return;
  plan.combine = combine == Combine::Sum ? Combine::Max : Combine::Min;
}

FillValue Reduction::identity(const OpContext& context, ScalarType type) const {
  if (!is_extreme()) return {context, at::Scalar(combine == Combine::Product), type};
  const Dtype dtype = context.dtype(type);
  const Ordering ordering = ordering_of(dtype, combine == Combine::Min);
  return with_keys(dtype, [&]<class K, Coding How>(K, std::integral_constant<Coding, How>) {
    // The lowest key that an element has.
    K key = Keys<K>::kLowest;
    if (How == Coding::Float) key = static_cast<K>(~ordering.largest);
    if (How == Coding::Flag) key = combine == Combine::Min ? -2 : 0;
    const K bits = Keys<K>(ordering).template element<How>(key);
    Element element{};
    std::memcpy(element.bytes, &bits, sizeof(K));
    return FillValue(element);
  });
}

}  // namespace bten::ops
