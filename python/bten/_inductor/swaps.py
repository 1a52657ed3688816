"""Which aten calls become bten calls.

Each swap is a decomposition, so it meets forward and backward graphs alike, already functional, and
meets `index_add` before Inductor rewrites it into an `index_put` that accepts negative indices.
A swap returns None to leave a call to Inductor.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils._pytree import tree_all_only

from bten._dtypes import MASKS
from bten._ops import ops

aten = torch.ops.aten

Swap = Callable[..., Tensor | None]
Indices = Sequence[Tensor | None]


def _has_mask(indices: Indices) -> bool:
    return any(i is not None and i.dtype in MASKS for i in indices)


def _index(self: Tensor, indices: Indices) -> Tensor | None:
    """Inductor fuses an integer gather into whatever reads it."""
    return ops.index.Tensor(self, indices) if _has_mask(indices) else None


def _index_put(
    self: Tensor, indices: Indices, values: Tensor, accumulate: bool = False
) -> Tensor | None:
    """Inductor fuses integer stores, and turns `x[mask] = number` into an elementwise `where`."""
    masked = _has_mask(indices)
    is_fill = masked and len(indices) == 1 and statically_known_true(values.numel() == 1)
    if is_fill or not (masked or accumulate):
        return None
    return ops.index_put.default(self, indices, values, accumulate)


def _scatter_reduce(
    self: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    if reduce == "sum" and include_self:
        return ops.scatter_add.default(self, dim, index, src)
    return ops.scatter_reduce.two(self, dim, index, src, reduce, include_self=include_self)


def _embedding_backward(
    grad: Tensor, ids: Tensor, rows: int, padding_row: int, scale_by_frequency: bool
) -> Tensor | None:
    if scale_by_frequency:
        return None
    if padding_row >= 0:
        grad = grad.masked_fill((ids == padding_row).unsqueeze(-1), 0)
    return ops.index_put.default(grad.new_zeros(rows, grad.size(-1)), [ids], grad, True)


_SWAPS: dict[Any, Swap] = {
    aten.index.Tensor: _index,
    aten.masked_select.default: ops.masked_select.default,
    aten.nonzero.default: ops.nonzero.default,
    aten.masked_scatter.default: ops.masked_scatter.default,
    aten.masked_scatter_backward.default: ops._masked_select_padded.default,
    aten.index_put.default: _index_put,
    aten.index_add.default: ops.index_add.default,
    aten.scatter_add.default: ops.scatter_add.default,
    aten.scatter_reduce.two: _scatter_reduce,
    aten.index_reduce.default: ops.index_reduce.default,
    aten.embedding_dense_backward.default: _embedding_backward,
}


def _is_on_cpu(tensor: Tensor) -> bool:
    return tensor.device.type == "cpu"


def _decomposition(swap: Swap, inductors: Callable[..., Any] | None) -> Callable[..., Any]:
    def decompose(*args: Any, **kwargs: Any) -> Any:
        result = swap(*args, **kwargs) if tree_all_only(Tensor, _is_on_cpu, args) else None
        if result is not None:
            return result
        return NotImplemented if inductors is None else inductors(*args, **kwargs)

    return decompose


def with_swaps(table: Mapping[Any, Callable[..., Any]]) -> dict[Any, Callable[..., Any]]:
    """Inductor's table of decompositions, in which bten has the first refusal."""
    return {**table, **{op: _decomposition(swap, table.get(op)) for op, swap in _SWAPS.items()}}
