#include "ops/indexing/override_conditions.h"

#include "cuda/indexing/scatter_path.h"
#include "ops/common/op_context.h"

namespace bten::ops {

namespace {

// The shape of adding single elements to `self`, if the CUDA kernels would do it and aten's would
// race. Further dimensions may add to it.
std::optional<cuda::ScatterShape> racing_shape(const Tensor& self, int64_t entries,
                                               int64_t destinations) {
  const OpContext context("enable", self.device());
  if (context.backend().device != DeviceKind::Cuda || context.deterministic) return std::nullopt;
  try {
    return {{context.dtype(self), entries, destinations, 1, destinations, entries}};
  } catch (const c10::NotImplementedError&) {
    return std::nullopt;
  }
}

// index_add or a scatter(self, dim, index, source). Bad arguments go on, to be refused.
template <bool IndexesEachElement>
bool is_worth_adding(Arguments arguments) {
  if (!has_elements(arguments)) return false;
  const Tensor& self = arguments[0].toTensor();
  const Tensor& terms = arguments[IndexesEachElement ? 2 : 3].toTensor();
  const int64_t rank = self.dim(), given = arguments[1].toInt();
  const int64_t dim = given < 0 ? given + rank : given;
  if (terms.dim() != rank || dim < 0 || dim >= rank) return true;

  auto shape = racing_shape(self, terms.size(dim), self.size(dim));
  if (!shape) return true;
  for (int64_t d = 0; d < rank; ++d) {
    if (d == dim) continue;
    const bool is_slice = !IndexesEachElement || terms.stride(d) == 0;
    shape->add_dimension(terms.size(d), is_slice,
                         is_slice ? self.stride(d) > self.stride(dim) : d < dim);
  }
  return !cuda::loses_to_atomics(*shape);
}

}  // namespace

bool is_worth_index_add(Arguments arguments) {
  return is_worth_adding<false>(arguments);
}

bool is_worth_scatter_add(Arguments arguments) {
  return is_worth_adding<true>(arguments);
}

// put_(self, index, source, accumulate)
bool is_worth_putting(Arguments arguments) {
  if (!has_int64_index<1>(arguments)) return false;
  const Tensor &self = arguments[0].toTensor(), &index = arguments[1].toTensor();
  if (!arguments[3].toBool()) return true;
  const auto shape = racing_shape(self, index.numel(), self.numel());
  return !shape || !cuda::loses_to_atomics(*shape);
}

}  // namespace bten::ops
