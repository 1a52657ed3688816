"""The other ways in which an expert would spell a call in PyTorch."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from bten._check.call import Call

from .lookup import Lookup, as_lookup

Spellings = Iterator[tuple[str, Callable[[], Any]]]


def _by_mask(lookup: Lookup) -> Spellings:
    table, dim, (mask,) = lookup.table, lookup.dim, lookup.indices
    if lookup.source is None:
        yield "nonzero, index_select", lambda: table.index_select(dim, mask.nonzero()[:, 0])
        key: tuple[slice | Tensor, ...] = (*[slice(None)] * dim, mask)
        yield "x[mask]", lambda: table[key]
    elif table.dim() == 1:
        yield "masked_scatter_", lambda: table.masked_scatter_(mask, lookup.source)


def _by_index(lookup: Lookup) -> Spellings:
    table, dim = lookup.table, lookup.dim

    def index() -> Tensor:
        flat: Tensor = lookup.merged(lookup.indices)
        return flat

    def expanded() -> Tensor:
        shape = [*table.shape[:dim], -1, *table.shape[dim + 1 :]]
        return index().view([-1 if d == dim else 1 for d in range(table.dim())]).expand(shape)

    if lookup.source is None:
        yield "index_select", lambda: table.index_select(dim, index())
        yield "gather", lambda: table.gather(dim, expanded())
    elif not isinstance(lookup.source, Tensor):
        yield "scatter_", lambda: table.scatter_(dim, expanded(), lookup.source)
    elif lookup.adds:
        slices = lookup.slices()
        yield "index_add_", lambda: table.index_add_(dim, index(), slices)
        yield "scatter_add_", lambda: table.scatter_add_(dim, expanded(), slices)
    else:
        # Moved as integers, since aten lacks these kernels for some dtypes.
        bits, slices = table.view(torch.uint8), lookup.slices().view(torch.uint8)
        if dim < table.dim() - 1:
            yield "index_copy_", lambda: bits.index_copy_(dim, index(), slices).view(table.dtype)


def spellings(call: Call) -> Spellings:
    if lookup := as_lookup(call):
        yield from _by_mask(lookup) if lookup.is_mask else _by_index(lookup)
    match call.name, call.args:
        case "masked_fill", (x, mask, value):
            filler, out = x.new_full((), value), x if call.in_place else None
            yield "where", lambda: torch.where(mask, filler, x, out=out)
        case "masked_scatter", (x, mask, source):
            selects = mask.view(len(x))

            def by_rows() -> Tensor:
                rows = selects.nonzero()[:, 0]
                return torch.Tensor.index_copy_(x, 0, rows, source[: len(rows)])

            yield "nonzero, index_copy_", by_rows
        case "flip", (x, [dim]):
            backwards = torch.arange(x.size(dim) - 1, -1, -1)
            yield "index_select", lambda: x.index_select(dim, backwards)
        case "isnan", (x,):
            yield "x != x", lambda: x != x
        case "isinf", (x,):
            yield "abs, ==", lambda: x.abs() == torch.inf
        case "isfinite", (x,):
            yield "abs, <", lambda: x.abs() < torch.inf
        case "paddle_scale", (x, scale, bias):
            shift = x.new_full((), bias)
            yield "add with alpha", lambda: torch.add(shift, x, alpha=scale)
        case "sum", (x,) if x.dtype == torch.bool:
            yield "count_nonzero", x.count_nonzero
        case "sum", (x, [dim]) if x.dim() == 2:
            ones = x.new_ones(x.size(dim))
            yield "product with ones", lambda: x @ ones if dim else ones @ x
        case "dot", (x, y):
            yield "mul, sum", lambda: (x * y).sum()
        case "matmul", (x, y):
            wide = torch.float32 if x.is_floating_point() else torch.float64
            yield "in a wider float", lambda: (x.to(wide) @ y.to(wide)).to(x.dtype)
