"""Reductions along the last dimension of `indptr`, where segment `i` runs from `indptr[i]` to
just before `indptr[i + 1]`.

Elements outside every segment are ignored. If `out` is given, it is overwritten and returned.
"""

import torch
from torch import Tensor

from bten._ops import ops
from bten.torch_scatter._groups import overwrite
from bten.torch_scatter._segment_coo import (
    gather_coo,
    segment_coo,
    segment_max_coo,
    segment_min_coo,
)
from bten.torch_scatter.utils import broadcast


def _count(indptr: Tensor) -> int:
    return max(indptr.size(-1) - 1, 0)


def _offsets(indptr: Tensor) -> Tensor:
    return indptr if indptr.size(-1) else indptr.new_zeros(*indptr.shape[:-1], 1)


def _segment_numbers(indptr: Tensor, length: int) -> Tensor:
    """For each of `length` elements. Those outside every segment form one more, at the end."""
    numbers = ops._segment_ids.default(None, _offsets(indptr), length)
    if indptr.dim() == 1:
        return numbers
    return numbers.view(*indptr.shape[:-1], length) % (_count(indptr) + 1)


def _as_coo(src: Tensor, indptr: Tensor) -> tuple[Tensor, Tensor, None, int]:
    return src, _segment_numbers(indptr, src.size(indptr.dim() - 1)), None, _count(indptr) + 1


def _trimmed(result: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    return overwrite(out, result.narrow(indptr.dim() - 1, 0, _count(indptr)))


def _sum_or_mean(src: Tensor, indptr: Tensor, reduce: str) -> Tensor:
    dim = indptr.dim() - 1
    offsets = _offsets(indptr).expand(*src.shape[:dim], -1)
    if reduce == "mean" and not (src.is_floating_point() or src.is_complex()):
        totals = _sum_or_mean(src, indptr, "sum")
        counts = offsets.diff().clamp(min=1)[(...,) + (None,) * (src.dim() - indptr.dim())]
        return totals.div(counts, rounding_mode="trunc").to(src.dtype)
    return ops.segment_reduce.default(src, reduce, offsets=offsets, axis=dim, initial=0)


def segment_sum_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """Add up each segment. An empty one gives 0."""
    return segment_csr(src, indptr, out, "sum")


def segment_add_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """Another name for `segment_sum_csr`."""
    return segment_sum_csr(src, indptr, out)


def segment_mean_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """Average each segment, rounding integers towards zero. An empty one gives 0."""
    return segment_csr(src, indptr, out, "mean")


def segment_min_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Each segment's smallest element and its position, as `scatter_min` gives them."""
    values, positions = segment_min_coo(*_as_coo(src, indptr))
    return _trimmed(values, indptr, out), _trimmed(positions, indptr)


def segment_max_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Each segment's largest element and its position, as `scatter_max` gives them."""
    values, positions = segment_max_coo(*_as_coo(src, indptr))
    return _trimmed(values, indptr, out), _trimmed(positions, indptr)


def segment_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None, reduce: str = "sum"
) -> Tensor:
    """Reduce each segment by "sum" (or "add"), "mean", "min" or "max"."""
    if reduce in ("sum", "add", "mean"):
        return overwrite(out, _sum_or_mean(src, indptr, "mean" if reduce == "mean" else "sum"))
    return _trimmed(segment_coo(*_as_coo(src, indptr), reduce), indptr, out)


def gather_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """Repeat each segment's value in `src` over that segment."""
    dim, count = indptr.dim() - 1, _count(indptr)
    if src.size(dim) not in (0, count):
        raise RuntimeError(f"indptr has {count} segments, but src has {src.size(dim)} values")
    if out is not None:
        length = out.size(dim)
    else:
        length = int(indptr.max()) if indptr.numel() and src.size(dim) else 0
    if length == 0:
        return src.narrow(dim, 0, 0).clone() if out is None else out
    numbers = _segment_numbers(indptr, length)
    zeros = src.new_zeros((*src.shape[:dim], 1, *src.shape[dim + 1 :]))
    result = gather_coo(torch.cat([src, zeros], dim), numbers)
    if out is None:
        return result
    return overwrite(out, torch.where(broadcast(numbers == count, result, dim), out, result))
