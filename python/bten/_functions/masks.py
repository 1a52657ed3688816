"""Reading and writing where a boolean mask is true. Masks broadcast."""

from torch import Tensor

from bten._ops import Number, ops


def masked_fill(input: Tensor, mask: Tensor, value: Tensor | Number) -> Tensor:
    """Return `value` where `mask` is true and `input` elsewhere."""
    op = ops.masked_fill.Tensor if isinstance(value, Tensor) else ops.masked_fill.Scalar
    return op(input, mask, value)


def masked_fill_(input: Tensor, mask: Tensor, value: Tensor | Number) -> Tensor:
    """Set `input` to `value`, a number or 0-d tensor, where `mask` is true, and return it."""
    op = ops.masked_fill_.Tensor if isinstance(value, Tensor) else ops.masked_fill_.Scalar
    return op(input, mask, value)


def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """Return the elements of `input` where `mask` is true, as a vector in row-major order."""
    return ops.masked_select.default(input, mask)


def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """Return successive elements of `source` where `mask` is true and `input` elsewhere."""
    return ops.masked_scatter.default(input, mask, source)


def masked_scatter_(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """Store successive elements of `source` in `input` where `mask` is true, and return `input`.

    `source` needs at least as many elements as `mask` selects; the rest are ignored.
    """
    return ops.masked_scatter_.default(input, mask, source)
