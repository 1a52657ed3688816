"""`torch.ops.bten` and `bten_paddle`, with the types that the public functions rely on."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, cast

import torch
from torch import Tensor

Number = bool | int | float | complex
Device = torch.device | str | None
Dims = int | Sequence[int] | None


def listed(dims: Dims) -> Sequence[int]:
    """For an operator to which an empty list means every dimension."""
    return [] if dims is None else [dims] if isinstance(dims, int) else dims


class _Overloads(Protocol):
    def __getattr__(self, overload: str) -> Callable[..., Tensor]: ...


class _Namespace(Protocol):
    def __getattr__(self, operator: str) -> _Overloads: ...


# For the few operators that return something other than one tensor.
untyped_ops: Any = torch.ops.bten
ops = cast(_Namespace, untyped_ops)
paddle_ops = cast(_Namespace, torch.ops.bten_paddle)
