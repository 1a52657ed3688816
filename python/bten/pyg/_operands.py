"""Which of torch_geometric's calls bten's operators may take."""

from typing import Any, TypeGuard

import torch
from torch import Tensor
from torch.nn import Parameter
from torch_geometric import Index

from bten._dtypes import POSITIONS

device_types: frozenset[str] = frozenset()

_FLOATS = frozenset((torch.float16, torch.bfloat16, torch.float32, torch.float64))


def is_tracing() -> bool:
    """A compiler or an exporter gets torch_geometric's own formulas, which all of them know."""
    return torch.compiler.is_compiling() or torch._C._is_tracing()


def is_plain(value: object) -> TypeGuard[Tensor]:
    return (
        (type(value) is Tensor or type(value) is Parameter)
        and value.layout is torch.strided
        and not value.is_nested
    )


def is_features(value: object) -> TypeGuard[Tensor]:
    return is_plain(value) and value.dtype in _FLOATS and value.device.type in device_types


def index_into(features: Any, index: Any, dim: int) -> Tensor | None:
    """`index` as a plain tensor, if bten takes it with `features` along `dim`."""
    if is_tracing() or not (is_features(features) and -features.ndim <= dim < features.ndim):
        return None
    if type(index) is Index:
        index = index.as_tensor()
    if not is_plain(index) or index.ndim != 1 or index.device != features.device:
        return None
    return index if index.dtype in POSITIONS else None


def own_copy(tensor: Tensor) -> Tensor:
    """For what only a fused operator saves for backward, since a program may write to it."""
    return tensor.clone() if tensor.requires_grad and torch.is_grad_enabled() else tensor
