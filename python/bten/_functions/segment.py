"""Combining the rows or elements that share an index.

Indices are int32 or int64, and a negative one is refused. On the CPU a bad index raises before
anything is written, and terms are combined in the order of their entries. Narrow floats are added
and multiplied in float32, and a mean counts in integers.
"""

from typing import Literal

from torch import Tensor

from bten._ops import Number, ops, untyped_ops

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
    reduce: Literal["prod", "mean", "amax", "amin"],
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
    reduce: Literal["prod", "mean", "amax", "amin"],
    *,
    include_self: bool = True,
) -> Tensor:
    """Combine slice `index[i]` along `dim` with slice `i` of `source`, and return `input`.

    For a sum, call `index_add_`.
    """
    return ops.index_reduce_.default(input, dim, index, source, reduce, include_self=include_self)


def segment_reduce(
    data: Tensor,
    reduce: Literal["sum", "prod", "mean", "max", "min"],
    *,
    lengths: Tensor | None = None,
    offsets: Tensor | None = None,
    axis: int = 0,
    unsafe: bool = False,
    initial: Number | None = None,
) -> Tensor:
    """Reduce the segments that follow one another along `axis`, given by `lengths` or `offsets`.

    Each starts from `initial`, if that is given. With `unsafe`, the lengths may leave rows over.
    """
    return ops.segment_reduce.default(
        data, reduce, lengths=lengths, offsets=offsets, axis=axis, unsafe=unsafe, initial=initial
    )


def embedding_bag(
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scale_grad_by_freq: bool = False,
    mode: int = 0,
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Sum (mode 0), average (1) or take the maximum (2) of the rows of `weight` in each bag.

    Bag `b` is the `indices` from `offsets[b]` to the next offset. As with `torch.embedding_bag`,
    the first result holds the rows, and the others are what aten's gradient would need.
    """
    results: tuple[Tensor, Tensor, Tensor, Tensor] = untyped_ops.embedding_bag.padding_idx(
        *(weight, indices, offsets, scale_grad_by_freq, mode, sparse),
        *(per_sample_weights, include_last_offset, padding_idx),
    )
    return results
