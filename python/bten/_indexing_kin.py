"""Selecting and adding along one dimension, and finding what is not zero.

Indices are int32 or int64. A negative one is refused, as it is by aten: here it is usually a
padding id that leaked. On the CPU a bad index raises before anything is written, and additions run
in index order, narrow floats in float32.
"""

from torch import Tensor

from bten._ops import Number, ops


def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """Return the slices of `input` along `dim` that the vector `index` names."""
    return ops.index_select.default(input, dim, index)


def gather(input: Tensor, dim: int, index: Tensor, *, sparse_grad: bool = False) -> Tensor:
    """Return `input[index[i][j]][j]` for each `i` and `j`, if `dim` is 0, shaped like `index`.

    `index` may be smaller than `input`. Where it is expanded, whole rows are moved at once.
    """
    return ops.gather.default(input, dim, index, sparse_grad=sparse_grad)


def index_add(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Number = 1
) -> Tensor:
    """Return a copy of `input` to which `source` is added as `index_add_` adds it."""
    return ops.index_add.default(input, dim, index, source, alpha=alpha)


def index_add_(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Number = 1
) -> Tensor:
    """Add slice `i` of `alpha * source` along `dim` to slice `index[i]`, and return `input`."""
    return ops.index_add_.default(input, dim, index, source, alpha=alpha)


def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """Return a copy of `input` to which `src` is added as `scatter_add_` adds it."""
    return ops.scatter_add.default(input, dim, index, src)


def scatter_add_(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """Add `src[i][j]` to `input[index[i][j]][j]`, if `dim` is 0, and return `input`.

    `index` may be smaller than `src`. Where it is expanded, whole rows are added at once.
    """
    return ops.scatter_add_.default(input, dim, index, src)


def nonzero(input: Tensor) -> Tensor:
    """Return a row of int64 coordinates for each nonzero element, in row-major order."""
    return ops.nonzero.default(input)
