"""aten's way to do what it has no operator of the same name for."""

from collections.abc import Callable

import torch
from torch import Tensor


def along_rows(values: Tensor, rows: Tensor) -> Tensor:
    """`values`, whose sizes are the first of `rows`, ready to broadcast to the rest."""
    return values[(...,) + (None,) * (rows.dim() - values.dim())]


def _gather_reduce(
    x: Tensor,
    src: Tensor,
    dst: Tensor,
    size: int,
    weight: Tensor | None = None,
    reduce: str = "sum",
) -> Tensor:
    rows = x.index_select(0, src)
    if weight is not None:
        rows = along_rows(weight, rows) * rows
    out, index = rows.new_zeros(size, *rows.shape[1:]), along_rows(dst.long(), rows).expand_as(rows)
    if reduce in ("amax", "amin"):
        return out.scatter_reduce_(0, index, rows, reduce, include_self=False)
    out.scatter_add_(0, index, rows)
    if reduce == "sum":
        return out
    counts = dst.new_zeros(size).index_add_(0, dst, torch.ones_like(dst)).clamp(min=1)
    is_whole = not (out.is_floating_point() or out.is_complex())
    return out.div_(along_rows(counts, out), rounding_mode="floor" if is_whole else None)


def _scatter_softmax(src: Tensor, index: Tensor, size: int) -> Tensor:
    zeros = src.new_zeros(size, *src.shape[1:])
    places = along_rows(index.long(), src).expand_as(src)
    largest = zeros.scatter_reduce(0, places, src.detach(), "amax", include_self=False)
    powers = (src.contiguous() - largest.index_select(0, index)).exp()
    return powers / zeros.scatter_add(0, places, powers).index_select(0, index)


FORMULAS: dict[str, Callable[..., Tensor]] = {
    "cast": lambda x, dtype: torch.ops.aten._to_copy.default(x, dtype=dtype),
    "fast_exp": torch.ops.aten.exp.default,
    "fast_log": torch.ops.aten.log.default,
    "fast_log1p": torch.ops.aten.log1p.default,
    "fast_tan": torch.ops.aten.tan.default,
    "gather_reduce": _gather_reduce,
    "gather_dot": lambda a, i, b, j: (a.index_select(0, i) * b.index_select(0, j)).sum(-1),
    "scatter_softmax": _scatter_softmax,
    "paddle_scale": lambda x, scale, bias: x * scale + bias,
}
