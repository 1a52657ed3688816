"""Elementwise tests for NaN and infinity, on every dtype."""

from torch import Tensor

from bten._ops import ops


def isnan(input: Tensor) -> Tensor:
    """Return whether each element is NaN. A complex number is if either part is."""
    return ops.isnan.default(input)


def isinf(input: Tensor) -> Tensor:
    """Return whether each element is infinite. Of the float8 types, only e5m2 can be."""
    return ops.isinf.default(input)


def isfinite(input: Tensor) -> Tensor:
    """Return whether each element is neither NaN nor infinite."""
    return ops.isfinite.default(input)
