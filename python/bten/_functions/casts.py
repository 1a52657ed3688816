"""Conversion between any two dtypes."""

import torch
from torch import Tensor

from bten._ops import ops


def cast(input: Tensor, dtype: torch.dtype) -> Tensor:
    """Return a copy of `input` in `dtype`, as `input.to(dtype, copy=True)` does.

    Floats become integers by truncation; one outside the integer type's range gives an
    unspecified value.
    """
    return ops.cast.default(input, dtype)
