"""Elementwise arithmetic, with torch's broadcasting and type promotion.

Narrow floats compute in float32 and round once. Integers wrap.
"""

from typing import Literal

from torch import Tensor

from bten._ops import Number, ops

RoundingMode = Literal["trunc", "floor"] | None


def add(
    input: Tensor, other: Tensor | Number, *, alpha: Number = 1, out: Tensor | None = None
) -> Tensor:
    """Return `input + alpha * other` with one rounding, in `out` if given."""
    if out is not None:
        op = ops.add.out if isinstance(other, Tensor) else ops.add.Scalar_out
        return op(input, other, alpha=alpha, out=out)
    op = ops.add.Tensor if isinstance(other, Tensor) else ops.add.Scalar
    return op(input, other, alpha=alpha)


def add_(input: Tensor, other: Tensor | Number, *, alpha: Number = 1) -> Tensor:
    """Add `alpha * other` to `input`, and return it."""
    op = ops.add_.Tensor if isinstance(other, Tensor) else ops.add_.Scalar
    return op(input, other, alpha=alpha)


def sub(
    input: Tensor, other: Tensor | Number, *, alpha: Number = 1, out: Tensor | None = None
) -> Tensor:
    """Return `input - alpha * other` with one rounding, in `out` if given. Bools are refused."""
    if out is not None:
        op = ops.sub.out if isinstance(other, Tensor) else ops.sub.Scalar_out
        return op(input, other, alpha=alpha, out=out)
    op = ops.sub.Tensor if isinstance(other, Tensor) else ops.sub.Scalar
    return op(input, other, alpha=alpha)


def sub_(input: Tensor, other: Tensor | Number, *, alpha: Number = 1) -> Tensor:
    """Subtract `alpha * other` from `input`, and return it."""
    op = ops.sub_.Tensor if isinstance(other, Tensor) else ops.sub_.Scalar
    return op(input, other, alpha=alpha)


def mul(input: Tensor, other: Tensor | Number, *, out: Tensor | None = None) -> Tensor:
    """Return `input * other`, in `out` if given."""
    if out is not None:
        op = ops.mul.out if isinstance(other, Tensor) else ops.mul.Scalar_out
        return op(input, other, out=out)
    op = ops.mul.Tensor if isinstance(other, Tensor) else ops.mul.Scalar
    return op(input, other)


def mul_(input: Tensor, other: Tensor | Number) -> Tensor:
    """Multiply `input` by `other`, and return it."""
    op = ops.mul_.Tensor if isinstance(other, Tensor) else ops.mul_.Scalar
    return op(input, other)


def div(
    input: Tensor,
    other: Tensor | Number,
    *,
    rounding_mode: RoundingMode = None,
    out: Tensor | None = None,
) -> Tensor:
    """Return `input / other`, in `out` if given.

    With no `rounding_mode`, integers give the default floating dtype. "trunc" rounds toward zero
    and "floor" downward, both keeping the dtype.
    """
    if out is not None:
        op = ops.div.out_mode if isinstance(other, Tensor) else ops.div.Scalar_mode_out
        return op(input, other, rounding_mode=rounding_mode, out=out)
    op = ops.div.Tensor_mode if isinstance(other, Tensor) else ops.div.Scalar_mode
    return op(input, other, rounding_mode=rounding_mode)


def div_(input: Tensor, other: Tensor | Number, *, rounding_mode: RoundingMode = None) -> Tensor:
    """Divide `input` by `other`, rounding as `div` does, and return it."""
    op = ops.div_.Tensor_mode if isinstance(other, Tensor) else ops.div_.Scalar_mode
    return op(input, other, rounding_mode=rounding_mode)


def conj_physical(input: Tensor) -> Tensor:
    """Return the complex conjugate, computed rather than marked. A real `input` is returned."""
    return ops.conj_physical.default(input)
