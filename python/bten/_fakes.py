"""Shapes that depend on data. Only Python can make up a symbol for them; C++ applies the rule."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor

from bten import _library  # noqa: F401


def _count_of(mask: Tensor) -> int:
    """A symbol for the number of positions that ``mask`` selects."""
    positions = mask.numel()
    if isinstance(positions, int) and positions == 0:
        return 0
    most = positions if isinstance(positions, int) else None
    return cast(int, torch.library.get_ctx().new_dynamic_size(max=most))


@torch.library.register_fake("bten::index.Tensor")
def _index(self: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    masks = [i for i in indices if i is not None and i.dtype in (torch.bool, torch.uint8)]
    counts = [_count_of(mask) for mask in masks]
    return cast(Tensor, torch.ops.bten._index_result(self, indices, counts))


@torch.library.register_fake("bten::masked_select")
def _masked_select(self: Tensor, mask: Tensor) -> Tensor:
    count = _count_of(mask.expand(torch.broadcast_shapes(self.shape, mask.shape)))
    return cast(Tensor, torch.ops.bten._masked_select_result(self, mask, count))
