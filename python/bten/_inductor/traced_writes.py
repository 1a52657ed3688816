"""One description of a bten write, for the three forms that tracing leaves it in."""

import operator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch._higher_order_ops.auto_functionalize import (
    get_mutable_args,
    read_view_information_from_args,
)
from torch._ops import OpOverload
from torch.fx import Node, map_arg
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq
from torch.utils._pytree import tree_map

from bten._inductor.aliases import taking_views
from bten._ops import untyped_ops


@dataclass
class Base:
    """A tensor that the call writes to all or part of."""

    node: Node
    traced: Tensor  # as the call first saw it; later passes may have put a view in its place
    result: Node | None  # its new value, if anything reads that


@dataclass
class Part:
    """A written argument, as a view of the `traced` tensor of the base at that position."""

    base: int
    view: Tensor


@dataclass
class TracedWrite:
    operator: OpOverload  # a `_write_` one
    bases: list[Base]
    written: dict[str, Part | list[Part]]
    operands: dict[str, Any]
    is_optional: bool = False  # the node is also right as it stands


def _is_ours(target: object) -> bool:
    return isinstance(target, OpOverload) and target.namespace == "bten"


def _item(node: Node | None, position: int) -> Node | None:
    users = node.users if node else ()
    items = [user for user in users if user.target is operator.getitem and user.args[1] == position]
    for repeat in items[1:]:
        repeat.replace_all_uses_with(items[0])
    return items[0] if items else None


def _values(arguments: Any) -> Any:
    return map_arg(arguments, lambda node: node.meta["val"])


def _names(op: OpOverload) -> list[str]:
    return [argument.name for argument in op._schema.arguments]


def _of_functional(call: Node, op: Any) -> TracedWrite | None:
    """A call such as `index_add`, if it has an in-place twin that would give the same result."""
    twins = getattr(untyped_ops, f"_write_{op._opname}_", None)
    twin = getattr(twins, op._overloadname, None)
    names = _names(op)
    if twin is None or _names(twin)[1:] != names[1:] or len(get_mutable_args(twin)[0]) != 1:
        return None
    operands = dict(zip(names, call.args, strict=False)) | call.kwargs
    destination: Any = operands.pop(names[0])
    old, new = _values((destination, call))
    if not (
        isinstance(old, Tensor)
        and (old.dtype, old.device) == (new.dtype, new.device)
        and statically_known_true(sym_eq(old.shape, new.shape))
    ):
        return None
    written = _names(twin)[0]
    return TracedWrite(
        twin, [Base(destination, old, call)], {written: Part(0, old)}, operands, True
    )


def _of_views(call: Node, op: Any) -> TracedWrite:
    """`auto_functionalized`: each written argument is its own base."""
    write = TracedWrite(op, [], {}, dict(call.kwargs))

    def part(node: Node, result: Node | None) -> Part:
        write.bases.append(Base(node, node.meta["val"], result))
        return Part(len(write.bases) - 1, node.meta["val"])

    for position, name in enumerate(get_mutable_args(op)[0], 1):
        argument, result = write.operands.pop(name), _item(call, position)
        write.written[name] = (
            part(argument, result)
            if isinstance(argument, Node)
            else [part(node, _item(result, i)) for i, node in enumerate(argument)]
        )
    return write


def _of_bases(call: Node, op: Any) -> TracedWrite:
    """`auto_functionalized_v2`: further arguments say how to view the bases."""
    given = _values(call.kwargs)
    tensors = call.meta.get("eager_input_vals", (None, given))[1]["_all_bases"]
    rest = {name: value for name, value in given.items() if name != "_all_bases"}
    views = read_view_information_from_args(*get_mutable_args(op), rest, tensors)
    with taking_views():
        written = tree_map(lambda view: Part(view.base_index, view.regenerate_view(tensors)), views)
    nodes: Any = call.kwargs["_all_bases"]
    bases = [Base(node, tensors[i], _item(call, i + 1)) for i, node in enumerate(nodes)]
    return TracedWrite(op, bases, written, {name: call.kwargs[name] for name in rest})


def traced_write(call: Node) -> TracedWrite | None:
    if _is_ours(call.target):
        return _of_functional(call, call.target)
    if call.target is torch.ops.higher_order.auto_functionalized and _is_ours(call.args[0]):
        return _of_views(call, call.args[0])
    if call.target is torch.ops.higher_order.auto_functionalized_v2 and _is_ours(call.args[0]):
        return _of_bases(call, call.args[0])
    return None
