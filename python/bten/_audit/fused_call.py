"""An intercepted call of a fused operator, for which aten's side is the unfused formula."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload

from bten._audit.aten_call import AtenCall, name_of
from bten._check.call import Call
from bten._declarations import overload_of

FUSED = {
    overload_of(torch.ops.bten, name): name
    for name in ("gather_reduce", "gather_dot", "scatter_softmax")
}


@dataclass(frozen=True)
class FusedCall(AtenCall):
    as_formula: bool = False

    def __call__(self) -> Any:
        return self._with_defaults().on_aten()() if self.as_formula else super().__call__()

    def _with_defaults(self) -> Call:
        return Call(name_of(self.op), tuple(self._named.values()))

    def _map(self, convert: Callable[[Tensor], Tensor]) -> AtenCall:
        converted = super()._map(convert)
        return replace(self, args=converted.args, kwargs=converted.kwargs)

    def for_oracle(self, result: torch.dtype, position: int | None = None) -> Call:
        return self._with_defaults()


def call_of(op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> AtenCall:
    return (FusedCall if op in FUSED else AtenCall)(op, args, kwargs)
