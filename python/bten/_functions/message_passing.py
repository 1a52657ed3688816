"""Message passing along the edges of a graph, with no tensor of a row for each edge.

Edges may come in any order. Indices are int32 or int64, and a negative one is refused.
"""

from typing import Literal

from torch import Tensor

from bten._ops import ops


def gather_reduce(
    x: Tensor,
    src: Tensor,
    dst: Tensor,
    size: int,
    weight: Tensor | None = None,
    reduce: Literal["sum", "mean", "amax", "amin"] = "sum",
) -> Tensor:
    """Return `size` rows, of which row `r` reduces `weight[e] * x[src[e]]` where `dst[e] == r`.

    A row with no edge is 0. For an `x` of `[N, H, C]`, `weight` is `[E]`, `[E, H]` or `[E, H, C]`.
    """
    return ops.gather_reduce.default(x, src, dst, size, weight, reduce)


def gather_dot(a: Tensor, a_index: Tensor, b: Tensor, b_index: Tensor) -> Tensor:
    """Return `(a[a_index] * b[b_index]).sum(-1)`."""
    return ops.gather_dot.default(a, a_index, b, b_index)


def scatter_softmax(src: Tensor, index: Tensor, size: int) -> Tensor:
    """Return the softmax over the rows of `src` that share an index, which is less than `size`."""
    return ops.scatter_softmax.default(src, index, size)
