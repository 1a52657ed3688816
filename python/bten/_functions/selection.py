"""Choosing between values, element by element."""

from typing import overload

from torch import Tensor

from bten._ops import Number, ops, untyped_ops


@overload
def where(condition: Tensor) -> tuple[Tensor, ...]: ...
@overload
def where(
    condition: Tensor, input: Tensor | Number, other: Tensor | Number, *, out: Tensor | None = None
) -> Tensor: ...
def where(
    condition: Tensor,
    input: Tensor | Number | None = None,
    other: Tensor | Number | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor | tuple[Tensor, ...]:
    """Return `input` where `condition` is true and `other` elsewhere, in `out` if given.

    With `condition` alone, return the coordinates of its nonzero elements, a vector for each
    dimension.
    """
    if input is None and other is None and out is None:
        return tuple(untyped_ops.where.default(condition))
    if input is None or other is None:
        raise TypeError("bten.where takes a condition alone, or with both input and other")
    if out is not None:
        # Dynamo cannot trace `torch.result_type`.
        a, b = (each.to("meta") if isinstance(each, Tensor) else each for each in (input, other))
        dtype = where(condition.to("meta"), a, b).dtype
        input, other = (
            each if isinstance(each, Tensor) else ops.full.default([], each, dtype=dtype)
            for each in (input, other)
        )
        return ops.where.self_out(condition, input, other, out=out)
    if isinstance(input, Tensor):
        op = ops.where.self if isinstance(other, Tensor) else ops.where.ScalarOther
    else:
        op = ops.where.ScalarSelf if isinstance(other, Tensor) else ops.where.Scalar
    return op(condition, input, other)
