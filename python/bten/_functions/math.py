"""Elementwise exp, log, log1p and tan, real and complex.

Integers and bools give the default floating dtype. Real results on the CPU are within 1 ULP.
"""

from torch import Tensor

from bten._ops import ops


def exp(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Return e to the power of each element, in `out` if given."""
    return ops.exp.default(input) if out is None else ops.exp.out(input, out=out)


def exp_(input: Tensor) -> Tensor:
    """Replace each element with its exponential, and return `input`."""
    return ops.exp_.default(input)


def log(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Return the natural logarithm of each element, in `out` if given."""
    return ops.log.default(input) if out is None else ops.log.out(input, out=out)


def log_(input: Tensor) -> Tensor:
    """Replace each element with its natural logarithm, and return `input`."""
    return ops.log_.default(input)


def log1p(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Return `log(1 + input)`, accurate near zero, in `out` if given."""
    return ops.log1p.default(input) if out is None else ops.log1p.out(input, out=out)


def log1p_(input: Tensor) -> Tensor:
    """Replace each element with the logarithm of one more than it, and return `input`."""
    return ops.log1p_.default(input)


def tan(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Return the tangent of each element, given in radians, in `out` if given."""
    return ops.tan.default(input) if out is None else ops.tan.out(input, out=out)


def tan_(input: Tensor) -> Tensor:
    """Replace each element with its tangent, and return `input`."""
    return ops.tan_.default(input)


def fast_exp(input: Tensor) -> Tensor:
    """Return `exp(input)`; on CUDA, by the hardware's approximation for float32 and narrower."""
    return ops.fast_exp.default(input)


def fast_log(input: Tensor) -> Tensor:
    """Return `log(input)`; on CUDA, by the hardware's approximation for float32 and narrower."""
    return ops.fast_log.default(input)


def fast_log1p(input: Tensor) -> Tensor:
    """Return `log1p(input)` by way of `fast_log`, keeping its relative accuracy near zero."""
    return ops.fast_log1p.default(input)


def fast_tan(input: Tensor) -> Tensor:
    """Return `tan(input)`; on CUDA, by the hardware's approximation for float32 and narrower."""
    return ops.fast_tan.default(input)
