"""Lets Inductor run a bten scatter in place when nothing reads the old destination again.

Tracing turns `x.index_add_(...)` into a functional call and a copy back to `x`. Without this, an
update of one row would copy all of `x` twice.
"""

from collections.abc import Callable
from typing import Any

from torch._inductor import ir
from torch._inductor.fx_passes.reinplace import InplaceableOp, inplaceable_ops
from torch._inductor.fx_utils import get_node_storage
from torch._inductor.lowering import register_lowering
from torch.fx import Node, map_arg
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

from bten._ops import untyped_ops


def _can_overwrite(node: Node) -> bool:
    """Whether the destination has the result's layout, and no other operand lies in it."""
    operands: list[Node] = []
    map_arg((node.args, node.kwargs), operands.append)
    destination, *others = operands
    old, new = destination.meta["val"], node.meta["val"]
    return (
        statically_known_true(sym_eq(old.shape, new.shape))
        and statically_known_true(sym_eq(old.stride(), new.stride()))
        and get_node_storage(destination) not in map(get_node_storage, others)
    )


def _lowering(write: Any) -> Callable[..., Any]:
    def lower(destination: Any, *args: Any, **kwargs: Any) -> Any:
        # Inductor may have to copy a view to make it a real tensor; the copy is then the result.
        written = ir.TensorBox(ir.ExternKernel.realize_input(destination))
        ir.FallbackKernel.create(write, written, *args, **kwargs)
        return written

    return lower


def _register(name: str) -> None:
    functional, in_place, write = (
        getattr(untyped_ops, form).default for form in (name, f"{name}_", f"_write_{name}_")
    )
    inplaceable_ops[functional] = InplaceableOp(in_place, 0, _can_overwrite)
    register_lowering(in_place, type_promotion_kind=None)(_lowering(write))


for _name in ("index_put", "index_add", "scatter_add", "masked_scatter"):
    _register(_name)
