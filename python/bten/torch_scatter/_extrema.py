"""Minima and maxima as torch_scatter takes them.

An element is chosen only if it beats what `out` holds, or else the dtype's last finite value. So
a NaN is never chosen, and the first of equal elements is, which gets the whole gradient.
"""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor

from bten._forward_mode import has_tangent
from bten._ops import ops, untyped_ops
from bten.torch_scatter._groups import Groups, check_out
from bten.torch_scatter.utils import broadcast

Extremum = Literal["amin", "amax"]

_FEWEST_COLUMNS_TO_SORT_FOR = 8
_MAX_MODE = 2  # of embedding_bag


def _ignoring_nan(
    search: Callable[[Tensor], tuple[Tensor, ...]], src: Tensor, reduce: Extremum
) -> tuple[Tensor, ...]:
    """A NaN that disturbs `search` shows in its first result, so `src` seldom has to be copied."""
    if not src.is_floating_point():
        return search(src)
    is_traced = torch.compiler.is_compiling() or torch._C._are_functorch_transforms_active()
    if src.is_cpu and not is_traced and not (found := search(src))[0].sum().isnan():
        return found
    never = torch.inf if reduce == "amin" else -torch.inf
    return search(src.nan_to_num(never, posinf=torch.inf, neginf=-torch.inf))


def best(groups: Groups, src: Tensor, start: Tensor, reduce: Extremum) -> Tensor:
    """The extremum of `start` and each group."""
    return _ignoring_nan(lambda x: (groups.reduce(start.clone(), x, reduce),), src, reduce)[0]


def _by_comparing(
    groups: Groups, src: Tensor, start: Tensor, reduce: Extremum
) -> tuple[Tensor, Tensor, Tensor]:
    """The extrema, their positions, and which of them beat `start`."""
    values, length = best(groups, src, start, reduce), groups.length
    dtype = torch.int32 if length < 2**31 else torch.int64
    numbers = broadcast(torch.arange(length, dtype=dtype, device=src.device), src, groups.dim)
    candidates = torch.where(src == groups.spread(values), numbers, length)
    positions = groups.reduce(groups.full(src, length, dtype), candidates, "amin").long()
    return values, positions, values < start if reduce == "amin" else values > start


def _by_sorting(
    groups: Groups, src: Tensor, start: Tensor, reduce: Extremum
) -> tuple[Tensor, Tensor, Tensor]:
    """The same for whole rows, of which embedding_bag finds maxima and positions in one pass."""
    counts, order = groups.counts(), groups.line.flatten().argsort(stable=True)
    offsets = (counts.cumsum(groups.dim) - counts).flatten()

    def upright(x: Tensor) -> Tensor:
        return x if reduce == "amax" else -x if x.is_floating_point() else ~x

    def search(x: Tensor) -> tuple[Tensor, ...]:
        rows = upright(x).movedim(groups.dim, 0)
        table = rows.reshape(groups.length, -1)
        values, *_, positions = untyped_ops.embedding_bag(table, order, offsets, mode=_MAX_MODE)
        return tuple(
            found.view(-1, *rows.shape[1:]).movedim(0, groups.dim).contiguous()
            for found in (upright(values), positions)
        )

    values, positions = _ignoring_nan(search, src, reduce)
    beats_start = values < start if reduce == "amin" else values > start
    return values, positions, beats_start & (counts > 0)


def _limit(src: Tensor, reduce: Extremum) -> float:
    limits = torch.finfo(src.dtype) if src.is_floating_point() else torch.iinfo(src.dtype)
    return limits.max if reduce == "amin" else limits.min


def _needs_gradient(src: Tensor) -> bool:
    return has_tangent(src) or (src.requires_grad and torch.is_grad_enabled())


def extremum(groups: Groups, src: Tensor, out: Tensor | None, reduce: Extremum) -> Tensor:
    if out is not None or _needs_gradient(src):
        return extremum_and_position(groups, src, out, reduce)[0]
    limit = _limit(src, reduce)
    values = best(groups, src, groups.full(src, limit), reduce)
    return ops.masked_fill_.Scalar(values, values == limit, 0)


def extremum_and_position(
    groups: Groups, src: Tensor, out: Tensor | None, reduce: Extremum
) -> tuple[Tensor, Tensor]:
    length = groups.length
    if out is not None:
        check_out(out, groups.shape(src), src.dtype)
    if src.numel() == 0:
        return groups.sum(src, out), groups.full(src, length, torch.int64)
    start = groups.full(src, _limit(src, reduce)) if out is None else out.detach()
    is_wide = groups.has_whole_rows and src.numel() >= _FEWEST_COLUMNS_TO_SORT_FOR * length
    find = _by_sorting if is_wide else _by_comparing
    values, positions, is_chosen = find(groups, src.detach(), start, reduce)
    if _needs_gradient(src):
        values = ops.gather.default(src, groups.dim, positions.clamp(max=length - 1))
    values = ops.where.self(is_chosen, values, src.new_zeros(()) if out is None else out)
    positions = ops.where.ScalarOther(is_chosen, positions, length)
    return values if out is None else out.copy_(values), positions
