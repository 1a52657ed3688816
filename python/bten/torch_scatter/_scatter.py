"""Reductions over the elements along `dim` that share an index, in any order.

The index is broadcast to `src`. The result has `dim_size` groups, or one more than the largest
index. If `out` is given, what it holds takes part, and it is written and returned.
"""

from torch import Tensor

from bten.torch_scatter._extrema import extremum, extremum_and_position
from bten.torch_scatter._groups import Groups, check_reduce


def scatter_sum(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """Add up each group. An empty one gives 0."""
    return Groups(src, index, dim, out, dim_size).sum(src, out)


def scatter_add(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """Another name for `scatter_sum`."""
    return scatter_sum(src, index, dim, out, dim_size)


def scatter_mul(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """Multiply each group. An empty one gives 1."""
    return Groups(src, index, dim, out, dim_size).product(src, out)


def scatter_mean(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """Average each group, rounding integers down. An empty one gives 0."""
    return Groups(src, index, dim, out, dim_size).mean(src, out, "floor")


def scatter_min(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Each group's smallest element and its position. An empty one gives 0 and `src.size(dim)`."""
    return extremum_and_position(Groups(src, index, dim, out, dim_size), src, out, "amin")


def scatter_max(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Each group's largest element and its position. An empty one gives 0 and `src.size(dim)`."""
    return extremum_and_position(Groups(src, index, dim, out, dim_size), src, out, "amax")


def scatter(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """Reduce each group by "sum" (or "add"), "mul", "mean", "min" or "max"."""
    check_reduce(reduce, ("sum", "add", "mul", "mean", "min", "max"))
    if reduce in ("min", "max"):
        groups = Groups(src, index, dim, out, dim_size)
        return extremum(groups, src, out, "amin" if reduce == "min" else "amax")
    function = {"mul": scatter_mul, "mean": scatter_mean}.get(reduce, scatter_sum)
    return function(src, index, dim, out, dim_size)
