"""The many indexing operators, each restated as one index along one dimension where it can be."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from bten._check.call import Call


@dataclass(frozen=True)
class Lookup:
    table: Tensor  # with the indexed dimensions merged into `dim`
    dim: int
    indices: Sequence[Tensor]  # one for each merged dimension, or one mask
    bounds: Sequence[int]
    source: Any = None  # a tensor or a number, if the call writes
    adds: bool = False

    @property
    def is_mask(self) -> bool:
        return self.indices[0].dtype == torch.bool

    @property
    def row_bytes(self) -> int:
        return math.prod(self.table.shape[self.dim + 1 :]) * self.table.itemsize

    def merged(self, indices: Sequence[Any]) -> Any:
        """One flat index from `self.indices`, or from the same as NumPy's arrays."""
        flat = indices[0]
        for index, bound in zip(indices[1:], self.bounds[1:], strict=True):
            flat = flat * bound + index
        return flat.reshape(-1)

    def slices(self) -> Tensor:
        """`source`, with a slice along `dim` for each entry."""
        shape = list(self.table.shape)
        shape[self.dim] = -1
        if self.source.dim():
            return torch.reshape(self.source, shape)
        shape[self.dim] = self.indices[0].numel()
        return torch.broadcast_to(self.source, shape)


def _advanced(table: Tensor, given: Sequence[Tensor | None], *writing: Any) -> Lookup:
    indices = [index for index in given if index is not None]
    dim, end = len(given) - len(indices), len(given)
    return Lookup(table.flatten(dim, end - 1), dim, indices, table.shape[dim:end], *writing)


def as_lookup(call: Call) -> Lookup | None:
    match call.name, call.args:
        case "index" | "index_put", (table, indices, *writing):
            return _advanced(table, indices, *writing)
        case "take" | "put", (table, index, *writing):
            return _advanced(table.view(-1), [index], *writing)
        case "masked_select", (table, mask) if table.shape == mask.shape:
            return _advanced(table.view(-1), [mask.view(-1)])
        case "index_select" | "index_copy" | "index_fill" | "index_add", (table, dim, index, *rest):
            source = rest[0] if rest else None
            return _advanced(table, [*[None] * dim, index], source, call.name == "index_add")
        case "gather" | "scatter_add", (table, 0, index, *rest) if not any(index.stride()[1:]):
            rows = index.as_strided(index.shape[:1], index.stride()[:1])
            return _advanced(table, [rows], *rest, *[True] * len(rest))
    return None
