#include "cuda/backend.h"

#include "cuda/entries.h"

namespace bten::cuda {

const Backend& backend() {
  static constexpr Backend kBackend{
      .device = DeviceKind::Cuda,
      .copy = copy,
      .concat = concat,
      .gather = gather,
      .scatter = scatter,
      .scatter_add = scatter_add,
      .scan_mask = scan_mask,
      .selected_rows = selected_rows,
      .compact = compact,
      .expand = expand,
      .list_positions = list_positions,
      .masked_fill = masked_fill,
      .map = map,
      .reduce = reduce,
      .gemm = gemm,
      .update_scale = update_scale,
      .unscale = unscale,
  };
  return kBackend;
}

}  // namespace bten::cuda
