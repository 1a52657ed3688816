"""Combining the rows or elements that share an index.

Indices are int32 or int64, and a negative one is refused. On the CPU a bad index raises before
anything is written, and terms are combined in the order of their entries. Narrow floats are added
and multiplied in float32, and a mean counts in integers.
"""

from typing import Literal

from torch import Tensor

from bten._ops import Number, ops

Reduce = Literal["sum", "prod", "mean", "amax", "amin"]


def scatter(input: Tensor, dim: int, index: Tensor, src: Tensor | Number) -> Tensor:
    """Return a copy of `input` into which `src` is written as `scatter_` writes it."""
    op = ops.scatter.src if isinstance(src, Tensor) else ops.scatter.value
    return op(input, dim, index, src)


def scatter_(input: Tensor, dim: int, index: Tensor, src: Tensor | Number) -> Tensor:
    """Set `input[index[i][j]][j]` to `src[i][j]`, if `dim` is 0, and return `input`.

    The last entry for a place wins.
    """
    op = ops.scatter_.src if isinstance(src, Tensor) else ops.scatter_.value
    return op(input, dim, index, src)


def scatter_reduce(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor,
    reduce: Reduce,
    *,
    include_self: bool = True,
) -> Tensor:
    """Return a copy of `input` that is combined with `src` as `scatter_reduce_` does it."""
    return ops.scatter_reduce.two(input, dim, index, src, reduce, include_self=include_self)


def scatter_reduce_(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor,
    reduce: Reduce,
    *,
    include_self: bool = True,
) -> Tensor:
    """Combine `input[index[i][j]][j]` with `src[i][j]`, if `dim` is 0, and return `input`.

    Without `include_self`, a place that any entry reaches forgets what it held.
    """
    return ops.scatter_reduce_.two(input, dim, index, src, reduce, include_self=include_self)


def index_reduce(
    input: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    reduce: Reduce,
    *,
    include_self: bool = True,
) -> Tensor:
    """Return a copy of `input` that is combined with `source` as `index_reduce_` does it."""
    return ops.index_reduce.default(input, dim, index, source, reduce, include_self=include_self)


def index_reduce_(
    input: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    reduce: Reduce,
    *,
    include_self: bool = True,
) -> Tensor:
    """Combine slice `index[i]` along `dim` with slice `i` of `source`, and return `input`.

    For a sum, call `index_add_`.
    """
    return ops.index_reduce_.default(input, dim, index, source, reduce, include_self=include_self)
