"""Paddle's 18 pten kernels on torch tensors, over bten's kernels.

Operands share one dtype, since nothing is promoted. Every function takes all 20 dtypes, except
that `subtract` refuses bool.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from bten._ops import Device, Dims, Number, listed, paddle_ops

__all__ = [
    "add",
    "cast",
    "concat",
    "conj",
    "divide",
    "dot",
    "empty",
    "empty_like",
    "flatten",
    "full",
    "full_like",
    "matmul",
    "mean",
    "multiply",
    "reshape",
    "scale",
    "subtract",
    "sum",
]


def add(x: Tensor, y: Tensor, axis: int = -1) -> Tensor:
    """Return `x + y`, with the operand of lower rank lined up at `axis` of the other.

    An `axis` of -1 lines up the last axes, as NumPy does.
    """
    return paddle_ops.add.default(x, y, axis)


def subtract(x: Tensor, y: Tensor, axis: int = -1) -> Tensor:
    """Return `x - y`, lined up as in `add`."""
    return paddle_ops.subtract.default(x, y, axis)


def multiply(x: Tensor, y: Tensor, axis: int = -1) -> Tensor:
    """Return `x * y`, lined up as in `add`."""
    return paddle_ops.multiply.default(x, y, axis)


def divide(x: Tensor, y: Tensor, axis: int = -1) -> Tensor:
    """Return `x / y`, lined up as in `add`. Integers keep their dtype and truncate toward zero."""
    return paddle_ops.divide.default(x, y, axis)


def cast(x: Tensor, out_dtype: torch.dtype) -> Tensor:
    """Return a copy of `x` in `out_dtype`, even if that is its dtype already."""
    return paddle_ops.cast.default(x, out_dtype)


def concat(x: Sequence[Tensor], axis: int = 0) -> Tensor:
    """Join tensors of one dtype and rank along `axis`. Empty ones are checked like any other."""
    return paddle_ops.concat.default(x, axis)


def dot(x: Tensor, y: Tensor) -> Tensor:
    """Return the inner product of two vectors, or of each pair of rows, conjugating neither."""
    return paddle_ops.dot.default(x, y)


def matmul(x: Tensor, y: Tensor, transpose_x: bool = False, transpose_y: bool = False) -> Tensor:
    """Return `x @ y`. A flag swaps the last two axes of its operand, and is ignored on a vector."""
    return paddle_ops.matmul.default(x, y, transpose_x, transpose_y)


def conj(x: Tensor) -> Tensor:
    """Return the complex conjugate in new memory; for other dtypes, a copy."""
    return paddle_ops.conj.default(x)


def flatten(x: Tensor, start_axis: int = 0, stop_axis: int = -1) -> Tensor:
    """Merge the axes from `start_axis` to `stop_axis` inclusive, as a view where strides allow."""
    return paddle_ops.flatten.default(x, start_axis, stop_axis)


def reshape(x: Tensor, shape: Sequence[int]) -> Tensor:
    """Return `x` in `shape`, as a view where strides allow.

    A size of -1 is inferred. A size of 0 copies the size of `x` there, unless `x` has no elements.
    """
    return paddle_ops.reshape.default(x, shape)


def empty(shape: Sequence[int], dtype: torch.dtype | None = None, device: Device = None) -> Tensor:
    """Return an uninitialised tensor, of float32 by default."""
    return paddle_ops.empty.default(shape, dtype, device)


def empty_like(x: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """Return an uninitialised row-major tensor with the shape and device of `x`."""
    return paddle_ops.empty_like.default(x, dtype)


def full(
    shape: Sequence[int], value: Number, dtype: torch.dtype | None = None, device: Device = None
) -> Tensor:
    """Return a tensor of `value`, which is cast with no range check.

    The default dtype is float32; for a bool value it is bool, for a complex one complex128.
    """
    return paddle_ops.full.default(shape, value, dtype, device)


def full_like(x: Tensor, value: Number, dtype: torch.dtype | None = None) -> Tensor:
    """Return a row-major tensor of `value` with the shape and device of `x`.

    The value is rounded to float64 first. A finite one outside a real dtype's range raises.
    """
    return paddle_ops.full_like.default(x, value, dtype)


def mean(x: Tensor, dims: Dims = (), keep_dim: bool = False, reduce_all: bool = False) -> Tensor:
    """Return the mean over `dims`, or over everything if they are empty or `reduce_all` is set.

    Integers and bools are averaged in float32 and cast back.
    """
    return paddle_ops.mean.default(x, listed(dims), keep_dim, reduce_all)


def sum(
    x: Tensor,
    dims: Dims = (),
    keep_dim: bool = False,
    reduce_all: bool = False,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """Return the sum over `dims`, or over everything if they are empty or `reduce_all` is set.

    Elements are cast to `out_dtype` first. By default that is int64 for bool and int32, and the
    dtype of `x` for the rest.
    """
    return paddle_ops.sum.default(x, listed(dims), keep_dim, reduce_all, out_dtype)


def scale(x: Tensor, scale: Number = 1, bias: Number = 0, bias_after_scale: bool = True) -> Tensor:
    """Return `scale * x + bias`, or else `scale * (x + bias)`, in one pass.

    Both numbers are cast to the dtype of `x` first, so for integers a scale of 2.5 acts as 2.
    """
    return paddle_ops.scale.default(x, scale, bias, bias_after_scale)
