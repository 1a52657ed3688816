"""Reductions along the last dimension of `index`, whose values name the segments.

`out` and `dim_size` mean what they do for `scatter`.
"""

from torch import Tensor

from bten._ops import ops
from bten.torch_scatter._groups import Groups, check_reduce, overwrite
from bten.torch_scatter._scatter import scatter, scatter_max, scatter_min, scatter_sum


def segment_sum_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    """Add up each segment. An empty one gives 0."""
    return scatter_sum(src, index, index.dim() - 1, out, dim_size)


def segment_add_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    """Another name for `segment_sum_coo`."""
    return segment_sum_coo(src, index, out, dim_size)


def segment_mean_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    """Average each segment, rounding integers towards zero. An empty one gives 0."""
    return Groups(src, index, index.dim() - 1, out, dim_size).mean(src, out, "trunc")


def segment_min_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    """Each segment's smallest element and its position, as `scatter_min` gives them."""
    return scatter_min(src, index, index.dim() - 1, out, dim_size)


def segment_max_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    """Each segment's largest element and its position, as `scatter_max` gives them."""
    return scatter_max(src, index, index.dim() - 1, out, dim_size)


def segment_coo(
    src: Tensor,
    index: Tensor,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """Reduce each segment by "sum" (or "add"), "mean", "min" or "max"."""
    check_reduce(reduce, ("sum", "add", "mean", "min", "max"))
    if reduce == "mean":
        return segment_mean_coo(src, index, out, dim_size)
    return scatter(src, index, index.dim() - 1, out, dim_size, reduce)


def gather_coo(src: Tensor, index: Tensor, out: Tensor | None = None) -> Tensor:
    """Give each element of `index` the value in `src` of its segment."""
    dim = index.dim() - 1
    shape = *src.shape[:dim], index.size(dim), *src.shape[dim + 1 :]
    spread = index[(...,) + (None,) * (src.dim() - index.dim())].expand(shape)
    return overwrite(out, ops.gather.default(src, dim, spread))
