#include "cpu/kernels.h"

namespace bten::cpu::BTEN_ISA {

constinit const Backend kBackend{
    .device = DeviceKind::Cpu,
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

}  // namespace bten::cpu::BTEN_ISA
