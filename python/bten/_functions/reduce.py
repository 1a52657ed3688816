"""Sums and products of whole tensors.

`sum`, `mean` and `dot` add in `accumulate_type`, in an order fixed by shape and strides alone.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from bten._ops import ops

Dims = int | Sequence[int] | None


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
