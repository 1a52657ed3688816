"""Sums, products and extremes of whole tensors.

`sum`, `mean` and `dot` add in `accumulate_type`, in an order fixed by shape and strides alone.
"""

from typing import NamedTuple, overload

import torch
from torch import Tensor

from bten._ops import Dims, listed, ops, untyped_ops


def sum(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: torch.dtype | None = None
) -> Tensor:
    """Return the sum over `dim`, or over everything. Integers and bools give int64.

    With `dtype`, elements are converted to it first and the result has it.
    """
    return ops.sum.dim_IntList(input, [dim] if isinstance(dim, int) else dim, keepdim, dtype=dtype)


def mean(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: torch.dtype | None = None
) -> Tensor:
    """Return the mean over `dim`, or over everything. Integers and bools need a float `dtype`."""
    return ops.mean.dim(input, [dim] if isinstance(dim, int) else dim, keepdim, dtype=dtype)


def dot(input: Tensor, other: Tensor) -> Tensor:
    """Return the inner product of two vectors of one dtype, conjugating neither."""
    return ops.dot.default(input, other)


def matmul(input: Tensor, other: Tensor) -> Tensor:
    """Return `input @ other`: vectors, matrices or broadcast batches, of one dtype.

    Integers wrap, and bools give an or of ands.
    """
    return ops.matmul.default(input, other)


def amax(input: Tensor, dim: Dims = (), keepdim: bool = False) -> Tensor:
    """Return the largest element over `dim`, or over everything. NaN wins, and +0 beats -0."""
    return ops.amax.default(input, listed(dim), keepdim)


def amin(input: Tensor, dim: Dims = (), keepdim: bool = False) -> Tensor:
    """Return the smallest element over `dim`, or over everything. NaN wins, and -0 beats +0."""
    return ops.amin.default(input, listed(dim), keepdim)


class Extremes(NamedTuple):
    values: Tensor
    indices: Tensor


@overload
def max(input: Tensor) -> Tensor: ...
@overload
def max(input: Tensor, dim: int, keepdim: bool = False) -> Extremes: ...
def max(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor | Extremes:
    """Return the largest element, or along `dim` the largest ones and the first index of each."""
    if dim is None:
        return ops.max.default(input)
    return Extremes(*untyped_ops.max.dim(input, dim, keepdim))


@overload
def min(input: Tensor) -> Tensor: ...
@overload
def min(input: Tensor, dim: int, keepdim: bool = False) -> Extremes: ...
def min(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor | Extremes:
    """Return the smallest element, or along `dim` the smallest ones and the first index of each."""
    if dim is None:
        return ops.min.default(input)
    return Extremes(*untyped_ops.min.dim(input, dim, keepdim))


def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """Return the first index of the largest element along `dim`, or in the flattened tensor."""
    return ops.argmax.default(input, dim, keepdim)


def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """Return the first index of the smallest element along `dim`, or in the flattened tensor."""
    return ops.argmin.default(input, dim, keepdim)


def all(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Return whether no element is zero, over `dim` or over everything. uint8 gives uint8."""
    return ops.all.dims(input, [dim] if isinstance(dim, int) else dim, keepdim)


def any(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Return whether some element is not zero, over `dim` or over everything. uint8 gives uint8."""
    return ops.any.dims(input, [dim] if isinstance(dim, int) else dim, keepdim)
