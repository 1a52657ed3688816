"""Copies of tensors that keep their strides, their alignment and the memory that they share."""

from collections.abc import Sequence

import torch
from torch import Tensor

# Kernels choose their loops by alignment, so a copy keeps its place within a cache line.
_CACHE_LINE = 64


def _storage_of(tensor: Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


def _byte_span(tensor: Tensor) -> tuple[int, int]:
    dims = zip(tensor.shape, tensor.stride(), strict=True)
    reach = 1 + sum((size - 1) * stride for size, stride in dims) if tensor.numel() else 0
    start = int(tensor.storage_offset())
    return start * tensor.itemsize, (start + reach) * tensor.itemsize


def _copy_views(views: list[Tensor]) -> dict[int, Tensor]:
    """Copy just the stretch of one storage that `views` reach, and view it in the same ways."""
    starts, ends = zip(*map(_byte_span, views), strict=True)
    start = min(starts) // _CACHE_LINE * _CACHE_LINE
    device = views[0].device
    whole = torch.empty(0, dtype=torch.uint8, device=device).set_(views[0].untyped_storage())
    storage = whole[start : max(ends)].clone().untyped_storage()
    copies = {}
    for view in views:
        offset = view.storage_offset() - start // view.itemsize
        copy = torch.empty(0, dtype=view.dtype, device=device)
        copy.set_(storage, offset, view.shape, view.stride())
        torch._C._set_conj(copy, view.is_conj())
        torch._C._set_neg(copy, view.is_neg())
        copies[id(view)] = copy
    return copies


def copies_by_id(tensors: Sequence[Tensor], among: Sequence[Tensor]) -> dict[int, Tensor]:
    """A copy of each of `among` that lies in the storage of one of `tensors`, under its `id`."""
    copies: dict[int, Tensor] = {}
    for storage in set(map(_storage_of, tensors)):
        copies |= _copy_views([each for each in among if _storage_of(each) == storage])
    return copies
