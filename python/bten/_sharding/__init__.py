"""Lets `torch.ops.bten` take DTensors. `bten._import_hooks` imports this after DTensor itself.

DTensor's public rules cannot describe an operator that returns nothing, or one whose indices have
to be shifted on each process. So every kernel gets a handler, as a few of aten's do.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._compile import _disable_dynamo
from torch.distributed.tensor import DTensor, Replicate
from torch.utils._pytree import tree_map_only

from bten._declarations import DECLARATIONS, Declaration, kernel_of

from . import labels, rows, totals
from .call import ShardedCall
from .placing import run_by_labels

# These are tried first, and return NotImplemented for a call that labels can describe.
_SPECIAL: dict[str, Callable[[ShardedCall], Any]] = rows.HANDLERS | totals.HANDLERS


def _stand_by(call: ShardedCall) -> Any:
    """A process outside the mesh holds no values, but has to know the shapes."""

    def without_values(meta: Tensor) -> DTensor:
        nothing = meta.new_empty(0, device=call.mesh.device_type)
        return call.distributed(nothing, [Replicate()] * call.mesh.ndim, list(meta.shape))

    return tree_map_only(Tensor, without_values, call.check())


@_disable_dynamo  # which would trace this after a graph break
def _handle(declared: Declaration, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    call, name = ShardedCall.of(op, args, kwargs), declared.name.partition(".")[0]
    if "out" in call.arguments:
        call.check()
    with torch.no_grad():
        if name == "_amp_foreach_non_finite_check_and_unscale_":  # which may span several meshes
            return totals.unscale(call)
        if call.mesh.get_coordinate() is None:
            return _stand_by(call)
        result = _SPECIAL[name](call) if name in _SPECIAL else NotImplemented
        if result is NotImplemented:
            return run_by_labels(call, labels.of(declared, call))
        return result


def _register() -> None:
    for each in DECLARATIONS:
        if each.batching:  # a composite reaches DTensor as the operators that it calls
            for form in each.forms:
                DTensor._op_dispatcher._custom_op_handlers[kernel_of(form)] = partial(_handle, each)


_register()
