"""Joining, reshaping and making tensors."""

from collections.abc import Sequence

import torch
from torch import Tensor

from bten._ops import Device, Number, ops


def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join `tensors` along `dim`, promoting their dtypes."""
    return ops.cat.default(tensors, dim)


def reshape(input: Tensor, shape: Sequence[int]) -> Tensor:
    """Return `input` in `shape`, where one size may be -1: a view if strides allow, else a copy."""
    return ops.reshape.default(input, shape)


def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merge dimensions `start_dim` to `end_dim` inclusive, as `reshape` would."""
    return ops.flatten.using_ints(input, start_dim, end_dim)


def empty(
    size: Sequence[int],
    *,
    dtype: torch.dtype | None = None,
    device: Device = None,
    pin_memory: bool | None = None,
    memory_format: torch.memory_format | None = None,
) -> Tensor:
    """Return an uninitialised tensor."""
    return ops.empty.memory_format(
        size, dtype=dtype, device=device, pin_memory=pin_memory, memory_format=memory_format
    )


def empty_like(
    input: Tensor,
    *,
    dtype: torch.dtype | None = None,
    device: Device = None,
    memory_format: torch.memory_format | None = None,
) -> Tensor:
    """Return an uninitialised tensor with the shape and dimension order of `input`."""
    return ops.empty_like.default(input, dtype=dtype, device=device, memory_format=memory_format)


def full(
    size: Sequence[int],
    fill_value: Number,
    *,
    dtype: torch.dtype | None = None,
    device: Device = None,
    pin_memory: bool | None = None,
) -> Tensor:
    """Return a tensor filled with `fill_value`, whose type gives the dtype unless `dtype` does."""
    return ops.full.default(size, fill_value, dtype=dtype, device=device, pin_memory=pin_memory)


def full_like(
    input: Tensor,
    fill_value: Number,
    *,
    dtype: torch.dtype | None = None,
    device: Device = None,
    memory_format: torch.memory_format | None = None,
) -> Tensor:
    """Return a tensor filled with `fill_value`, with the shape and dimension order of `input`."""
    return ops.full_like.default(
        input, fill_value, dtype=dtype, device=device, memory_format=memory_format
    )
