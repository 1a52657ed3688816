"""What fake tensors need beyond the meta functions in C++.

That is mostly shapes that depend on data, since only Python can make up a symbol for them.
"""

from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor, float64
from torch._subclasses.fake_tensor import FakeTensorMode

from bten import _library  # noqa: F401
from bten._dtypes import MASKS
from bten._ops import ops


def statically_known_true(condition: bool) -> bool:
    from torch.fx.experimental import symbolic_shapes  # which imports SymPy

    return symbolic_shapes.statically_known_true(condition)


def _count_of(mask: Tensor) -> int:
    """aten remembers one symbol for each mask, so ``x[mask] + y[mask]`` has matching sizes."""
    return mask.nonzero().size(0)


def _index(self: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    masks = [i for i in indices if i is not None and i.dtype in MASKS]
    counts = [_count_of(mask) for mask in masks]
    return ops._index_result.default(self, indices, counts)


def _masked_select(self: Tensor, mask: Tensor) -> Tensor:
    # A new tensor, and so a new symbol, as in aten.
    shape = torch.broadcast_shapes(self.shape, mask.shape)  # type: ignore[no-untyped-call]
    count = _count_of(mask.expand(shape))
    return ops._masked_select_result.default(self, mask, count)


def _nonzero(self: Tensor) -> Tensor:
    return ops._nonzero_result.default(self, _count_of(self))


def _distinct_count(inputs: int) -> int:
    """There is at least one of anything, which spares a compiled `max` of the result a guard."""
    if statically_known_true(inputs == 0):
        return 0
    least = 1 if statically_known_true(inputs > 0) else 0
    most = inputs if isinstance(inputs, int) and inputs > 1 else None
    return cast(int, torch.library.get_ctx().new_dynamic_size(min=least, max=most))


def _distinct_elements(self: Tensor, inverse: bool, counts: bool) -> tuple[Tensor, ...]:
    count = _distinct_count(self.numel())
    return (
        self.new_empty(count),
        self.new_empty(self.shape if inverse else 0, dtype=torch.int64),
        self.new_empty(count if counts else 0, dtype=torch.int64),
    )


def _unique(
    self: Tensor, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False
) -> tuple[Tensor, ...]:
    return _distinct_elements(self, return_inverse, return_counts)


def _unique_dim(self: Tensor, dim: int, *args: bool, **kwargs: bool) -> tuple[Tensor, ...]:
    slices = self.movedim(dim, 0)
    count = _distinct_count(slices.size(0))
    return (
        self.new_empty(count, *slices.shape[1:]).movedim(0, dim),
        self.new_empty(slices.size(0), dtype=torch.int64),
        self.new_empty(count, dtype=torch.int64),
    )


def _unique_consecutive(
    self: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> tuple[Tensor, ...]:
    if dim is None or (dim == 0 and self.dim() == 1):
        return _distinct_elements(self, return_inverse, return_counts)
    return _unique_dim(self, dim)


def _bincount(self: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    if statically_known_true(self.numel() == 0):
        return self.new_empty(minlength, dtype=torch.int64)
    bins = torch.library.get_ctx().new_dynamic_size()
    torch._check(bins >= minlength)
    if weights is None:
        return self.new_empty(bins, dtype=torch.int64)
    return self.new_empty(bins, dtype=weights.dtype if weights.dtype == torch.float32 else float64)


def _index_of_repeats(repeats: Tensor, *, output_size: int | None = None) -> Tensor:
    if statically_known_true(repeats.numel() == 0):
        return repeats.new_empty(0)
    if output_size is None:
        return repeats.new_empty(torch.library.get_ctx().new_dynamic_size())
    return repeats.new_empty(output_size)


def _with_indices_beside_table(mode: Any, op: Any, types: Any, args: Any, kwargs: Any) -> Any:
    """A table on a GPU takes indices from the CPU, which FakeTensorMode allows only to aten."""
    table, indices, *rest = args
    with mode:
        indices = [i.to(table.device) if i is not None and i.is_cpu else i for i in indices]
    return mode.__torch_dispatch__(op, types, (table, indices, *rest), kwargs)


torch.library.register_fake("bten::index.Tensor", _index)
torch.library.register_fake("bten::masked_select", _masked_select)
torch.library.register_fake("bten::nonzero", _nonzero)
torch.library.register_fake("bten::_unique2", _unique)
torch.library.register_fake("bten::unique_dim", _unique_dim)
torch.library.register_fake("bten::unique_consecutive", _unique_consecutive)
torch.library.register_fake("bten::bincount", _bincount)
torch.library.register_fake("bten::repeat_interleave.Tensor", _index_of_repeats)
for _name in ("_index_result", "index_put", "_index_summed", "_index_stored"):
    torch.library.register_torch_dispatch(
        f"bten::{_name}", FakeTensorMode, _with_indices_beside_table
    )
