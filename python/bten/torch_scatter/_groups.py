"""The reductions that every function of the package is made of."""

import torch
from torch import Tensor

from bten._ops import ops
from bten.torch_scatter.utils import broadcast


def widened(src: Tensor) -> Tensor:
    """For formulas whose steps would overflow a narrow float, or round in it many times."""
    return src if src.dtype.itemsize >= 4 and src.is_floating_point() else src.float()


class Groups:
    """The elements of `src` along `dim`, grouped by `index`.

    There are as many groups as `out` or else `dim_size` says, or just enough for the index.
    """

    def __init__(
        self, src: Tensor, index: Tensor, dim: int, out: Tensor | None, dim_size: int | None
    ) -> None:
        self.length = src.size(dim)
        self.dim = dim % src.dim()
        self.index = broadcast(index, src, dim)
        if out is not None:
            dim_size = out.size(dim)
        elif dim_size is None:
            dim_size = max(int(ops.amax.default(self.line)), 0) + 1 if src.numel() else 0
        self.size = dim_size

    @property
    def line(self) -> Tensor:
        """The index, with size 1 in each dimension but `dim` that only repeats it."""
        strides = enumerate(self.index.stride())
        return self.index[tuple(slice(None if s or d == self.dim else 1) for d, s in strides)]

    @property
    def has_whole_rows(self) -> bool:
        """Whether one vector describes all of the index."""
        return self.line.numel() == self.length

    def shape(self, src: Tensor) -> list[int]:
        """That of a result."""
        return [self.size if d == self.dim else size for d, size in enumerate(src.shape)]

    def full(self, src: Tensor, value: float, dtype: torch.dtype | None = None) -> Tensor:
        return src.new_full(self.shape(src), value, dtype=dtype)

    def spread(self, per_group: Tensor) -> Tensor:
        """Each element's value of its group."""
        return ops.gather.default(per_group, self.dim, self.index)

    def counts(self) -> Tensor:
        """The groups' sizes, which broadcast against a result."""
        line = self.line
        ones = line.new_ones((), dtype=torch.int64).expand_as(line)
        return ops.scatter_add_.default(self.full(ones, 0), self.dim, line, ones)

    def sum(self, src: Tensor, out: Tensor | None = None) -> Tensor:
        out = self.full(src, 0) if out is None else out
        return ops.scatter_add_.default(out, self.dim, self.index, src)

    def reduce(self, start: Tensor, src: Tensor, reduce: str, include_self: bool = True) -> Tensor:
        return ops.scatter_reduce_.two(
            start, self.dim, self.index, src, reduce, include_self=include_self
        )

    def product(self, src: Tensor, out: Tensor | None) -> Tensor:
        result = self.reduce(self.full(src, 1) if out is None else out.clone(), src, "prod")
        return result if out is None else out.copy_(result)

    def mean(self, src: Tensor, out: Tensor | None, integer_rounding: str) -> Tensor:
        if out is None and src.is_floating_point():
            return self.reduce(self.full(src, 0), src, "mean", include_self=False)
        total, counts = self.sum(src, out), self.counts().clamp(min=1)
        if src.is_floating_point():
            return total.copy_(widened(total) / counts)
        rounding = None if src.is_complex() else integer_rounding
        return total.copy_(total.div(counts, rounding_mode=rounding))

    def softmax(self, src: Tensor) -> Tensor:
        rows, index = src.movedim(self.dim, 0), self.index.movedim(self.dim, 0)
        if src.numel() == 0:
            return src.clone()
        if self.has_whole_rows:
            result = ops.scatter_softmax.default(rows, self.line.flatten(), self.size)
        else:
            # Each column has groups of its own. A bad index gives a bad number here too.
            width = rows[0].numel()
            columns = torch.arange(width, device=src.device)
            numbers = index.reshape(-1, width).long().clamp(-1, self.size) * width + columns
            flat = ops.scatter_softmax.default(rows.flatten(), numbers.flatten(), self.size * width)
            result = flat.view(rows.shape)
        return result.movedim(0, self.dim).contiguous()


def check_reduce(reduce: str, known: tuple[str, ...]) -> None:
    if reduce not in known:
        raise ValueError(f"reduce must be one of {', '.join(known)}, not {reduce!r}")


def check_out(out: Tensor, shape: list[int], dtype: torch.dtype) -> None:
    if list(out.shape) != shape or out.dtype != dtype:
        raise RuntimeError(
            f"out must be {dtype} of shape {shape}, not {out.dtype} of shape {list(out.shape)}"
        )


def overwrite(out: Tensor | None, result: Tensor) -> Tensor:
    """Unlike `copy_`, this neither broadcasts nor converts."""
    if out is None:
        return result.contiguous()
    check_out(out, list(result.shape), result.dtype)
    return out.copy_(result)
