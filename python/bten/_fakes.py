"""Shapes that depend on data. Only Python can make up a symbol for them; C++ applies the rule."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor

from bten import _library  # noqa: F401


def _count_of(mask: Tensor) -> int:
    """aten remembers one symbol for each mask, so ``x[mask] + y[mask]`` has matching sizes."""
    return mask.nonzero().size(0)


def _index(self: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    masks = [i for i in indices if i is not None and i.dtype in (torch.bool, torch.uint8)]
    counts = [_count_of(mask) for mask in masks]
    return cast(Tensor, torch.ops.bten._index_result(self, indices, counts))


def _masked_select(self: Tensor, mask: Tensor) -> Tensor:
    # A new tensor, and so a new symbol, as in aten.
    shape = torch.broadcast_shapes(self.shape, mask.shape)  # type: ignore[no-untyped-call]
    count = _count_of(mask.expand(shape))
    return cast(Tensor, torch.ops.bten._masked_select_result(self, mask, count))


def _nonzero(self: Tensor) -> Tensor:
    return cast(Tensor, torch.ops.bten._nonzero_result(self, _count_of(self)))


torch.library.register_fake("bten::index.Tensor", _index)
torch.library.register_fake("bten::masked_select", _masked_select)
torch.library.register_fake("bten::nonzero", _nonzero)
