"""Statistics of each group that take several reductions. Arguments are as for `scatter`."""

import torch
from torch import Tensor

from bten.torch_scatter._extrema import best, extremum
from bten.torch_scatter._groups import Groups, widened


def _check_floating(name: str, src: Tensor) -> None:
    if not src.is_floating_point():
        raise ValueError(f"{name} needs a floating-point src, not {src.dtype}")


def scatter_softmax(
    src: Tensor, index: Tensor, dim: int = -1, dim_size: int | None = None
) -> Tensor:
    """The softmax of each element within its group."""
    _check_floating("scatter_softmax", src)
    return Groups(src, index, dim, None, dim_size).softmax(src)


def scatter_log_softmax(
    src: Tensor, index: Tensor, dim: int = -1, eps: float = 1e-12, dim_size: int | None = None
) -> Tensor:
    """The logarithm of `scatter_softmax`, with `eps` added to each denominator."""
    _check_floating("scatter_log_softmax", src)
    groups, wide = Groups(src, index, dim, None, dim_size), widened(src)
    shifted = wide - groups.spread(extremum(groups, wide.detach(), None, "amax"))
    return (shifted - groups.spread((groups.sum(shifted.exp()) + eps).log())).to(src.dtype)


def scatter_logsumexp(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    eps: float = 1e-12,
) -> Tensor:
    """The logarithm of each group's sum of exponentials, or 0 where that sum is 0."""
    _check_floating("scatter_logsumexp", src)
    groups, wide = Groups(src, index, dim, out, dim_size), widened(src)

    def exp_of_difference(values: Tensor, peaks: Tensor) -> Tensor:
        return (values - peaks).nan_to_num(-torch.inf, neginf=-torch.inf).exp()

    start = groups.full(wide, -torch.inf) if out is None else widened(out)
    peaks = best(groups, wide.detach(), start.detach(), "amax")
    total = groups.sum(exp_of_difference(wide, groups.spread(peaks)))
    if out is not None:
        total = total + exp_of_difference(start, peaks)
    result = ((total + eps).log() + peaks).to(src.dtype).nan_to_num(neginf=0)
    return result if out is None else out.copy_(result)


def scatter_std(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    unbiased: bool = True,
) -> Tensor:
    """The standard deviation of each group, or 0 for one of fewer than two elements.

    The squared deviations are added to `out`, if given, and the result is a new tensor.
    """
    groups, wide = Groups(src, index, dim, out, dim_size), widened(src)
    squares = groups.sum((wide - groups.spread(groups.mean(wide, None, "floor"))).square())
    if out is not None:
        squares = widened(out.add_(squares))
    divisors = (groups.counts() - int(unbiased)).clamp(min=1).to(wide.dtype) + 1e-6
    is_flat = squares == 0  # where the root's slope is infinite, and the gradient would be NaN
    deviations = (squares / divisors).masked_fill(is_flat, 1).sqrt().masked_fill(is_flat, 0)
    return deviations.to(src.dtype if src.is_floating_point() else wide.dtype)
