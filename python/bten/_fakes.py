"""Shapes that depend on data. Only Python can make up a symbol for them; C++ applies the rule."""

from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensorMode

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


def _with_indices_beside_table(mode: Any, op: Any, types: Any, args: Any, kwargs: Any) -> Any:
    """A table on a GPU takes indices from the CPU, which FakeTensorMode allows only to aten."""
    table, indices, *rest = args
    with mode:
        indices = [i.to(table.device) if i is not None and i.is_cpu else i for i in indices]
    return mode.__torch_dispatch__(op, types, (table, indices, *rest), kwargs)


torch.library.register_fake("bten::index.Tensor", _index)
torch.library.register_fake("bten::masked_select", _masked_select)
torch.library.register_fake("bten::nonzero", _nonzero)
for _name in ("_index_result", "index_put", "_index_summed", "_index_stored"):
    torch.library.register_torch_dispatch(
        f"bten::{_name}", FakeTensorMode, _with_indices_beside_table
    )
