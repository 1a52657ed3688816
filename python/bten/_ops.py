"""`torch.ops.bten`, with the types that the public functions rely on."""

from collections.abc import Callable
from typing import Any, Protocol, cast

import torch
from torch import Tensor

Number = bool | int | float | complex


class _Overloads(Protocol):
    def __getattr__(self, overload: str) -> Callable[..., Tensor]: ...


class _Namespace(Protocol):
    def __getattr__(self, operator: str) -> _Overloads: ...


# For the few operators that return something other than one tensor.
untyped_ops: Any = torch.ops.bten
ops = cast(_Namespace, untyped_ops)
