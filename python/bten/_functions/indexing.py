"""Reading and writing by index.

Indices are int32 or int64. Where several name one element, the last one wins, or all are added in
index order. On the CPU an index out of range raises before anything is written.

Indices may be negative, except in `index_select`, `gather`, `index_add` and `scatter_add`. As in
aten, those refuse one, since there it is usually a padding id that leaked.
"""

from collections.abc import Sequence

from torch import Tensor

from bten._ops import Number, ops


def index(input: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    """Return `input[indices]`, where `None` stands for `:`.

    Integer indices broadcast together; a boolean mask covers as many dimensions as it has.
    `index(x, [None, columns])` is `x[:, columns]`.
    """
    return ops.index.Tensor(input, indices)


def index_put(
    input: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False
) -> Tensor:
    """Return a copy of `input` with `values` stored at `indices`, as `index_put_` stores them."""
    return ops.index_put.default(input, indices, values, accumulate)


def index_put_(
    input: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False
) -> Tensor:
    """Do `input[indices] = values`, broadcasting `values`, and return `input`.

    The last of duplicate indices wins. With `accumulate` every value is added instead; narrow
    floats are added in float32 and rounded once.
    """
    return ops.index_put_.default(input, indices, values, accumulate)


def index_fill(input: Tensor, dim: int, index: Tensor, value: Tensor | Number) -> Tensor:
    """Return a copy of `input` whose slices `index` along `dim` hold `value`."""
    op = ops.index_fill.int_Tensor if isinstance(value, Tensor) else ops.index_fill.int_Scalar
    return op(input, dim, index, value)


def index_fill_(input: Tensor, dim: int, index: Tensor, value: Tensor | Number) -> Tensor:
    """Set the slices `index` along `dim` to `value`, a number or 0-d tensor, and return `input`."""
    op = ops.index_fill_.int_Tensor if isinstance(value, Tensor) else ops.index_fill_.int_Scalar
    return op(input, dim, index, value)


def index_copy(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """Return a copy of `input` whose slice `index[i]` along `dim` is slice `i` of `source`."""
    return ops.index_copy.default(input, dim, index, source)


def index_copy_(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """Copy slice `i` of `source` along `dim` to slice `index[i]` of `input`, and return `input`."""
    return ops.index_copy_.default(input, dim, index, source)


def put(input: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    """Return a copy of `input` with `source` stored at the row-major positions `index`."""
    return ops.put.default(input, index, source, accumulate)


def put_(input: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    """Store or add `source` at the row-major positions `index` of `input`, and return `input`."""
    return ops.put_.default(input, index, source, accumulate)


def take(input: Tensor, index: Tensor) -> Tensor:
    """Return the elements of `input` at the row-major positions `index`, shaped like `index`."""
    return ops.take.default(input, index)


def flip(input: Tensor, dims: Sequence[int]) -> Tensor:
    """Return a copy of `input` reversed along each of `dims`."""
    return ops.flip.default(input, dims)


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
