"""Reads the graph that Dynamo hands a backend, whose calls are spelled as the program spells them.

That graph is not functional, and each node shows its tensor as it is when the program ends.
"""

import inspect
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeGuard, TypeVar

import torch
from torch import Tensor
from torch._ops import OpOverload, OpOverloadPacket
from torch._subclasses import FakeTensor
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import guard_or_false
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._pytree import tree_leaves

from bten._inductor.aliases import is_input

T = TypeVar("T")

# torch_geometric wraps `torch.index_select`, and Dynamo then records the function underneath.
_OWNERS = [torch, torch._C._VariableFunctions, Tensor, operator]
_DESCRIBE_FIRST_ARGUMENT = {
    *("size", "sym_size", "numel", "sym_numel", "dim"),
    *(f"new_{filling}" for filling in ("empty", "zeros", "ones", "full")),
    *(f"{filling}_like" for filling in ("empty", "zeros", "ones", "full")),
}
_DESCRIBE_SECOND_ARGUMENT = {"expand_as", "view_as", "reshape_as", "type_as", "to"}
# Those that update lists of tensors, as `_foreach_add_` does, and running statistics.
_UNCOUNTED_WRITERS = re.compile(r"^_[^_].*_$|batch_norm|instance_norm|moving_avg")


def value(node: Any) -> Any:
    return node.meta.get("example_value") if isinstance(node, Node) else None


def is_plain(node: object) -> TypeGuard[Node]:
    """Whether it is a dense CPU tensor, and neither a subclass nor inside a `torch.func` call."""
    tensor = value(node)
    return (
        type(tensor) is FakeTensor
        and tensor.device.type == "cpu"
        and tensor.layout == torch.strided
    )


def same_sizes(ours: Iterable[Any], theirs: Iterable[Any]) -> bool:
    """The function is compiled again for inputs that change the answer."""
    ours, theirs = list(ours), list(theirs)
    return len(ours) == len(theirs) and all(map(guard_or_false, map(operator.eq, ours, theirs)))


def name_of(node: Node) -> str:
    """One name for torch's function, the method, the Python operator and the aten operator."""
    target: Any = node.target
    if node.op == "call_method":
        return str(target)
    if node.op != "call_function":
        return ""
    if isinstance(target, OpOverload):
        target = target.overloadpacket
    if target is torch.nn.functional.embedding:
        return "functional.embedding"  # its arguments are in another order than aten's
    name = getattr(target, "__name__", "")
    owners = [torch.ops.aten] if isinstance(target, OpOverloadPacket) else _OWNERS
    return name if any(getattr(owner, name, None) is target for owner in owners) else ""


def read_call(node: Node, readers: Mapping[str, Callable[..., T | None]]) -> T | None:
    """Pass the node and its arguments to the reader of that name, if it takes such arguments."""
    reader = readers.get(name_of(node))
    if reader is None or not is_plain(node):
        return None
    try:
        inspect.signature(reader).bind(node, *node.args, **node.kwargs)
    except TypeError:
        return None
    return reader(node, *node.args, **node.kwargs)


def element_users(node: Node) -> list[Node]:
    """The users that need more than its shape and dtype."""

    def describes(user: Node) -> bool:
        if user.target is getattr:
            return user.args[1] in ("shape", "dtype", "device", "ndim")
        if name_of(user) in _DESCRIBE_SECOND_ARGUMENT:
            return user.args[0] is not node
        return name_of(user) in _DESCRIBE_FIRST_ARGUMENT and user.args[:1] == (node,)

    return [user for user in node.users if not describes(user)]


def _switches_mode(node: Node) -> bool:
    """As entering `no_grad` or `autocast` does: such a call touches neither tensors nor sizes."""
    touched = tree_leaves([value(n) for n in (node, *node.all_input_nodes)])
    data = Tensor | torch.SymInt | torch.SymBool | torch.SymFloat
    return node.op == "call_function" and not any(isinstance(item, data) for item in touched)


def run_in_one_mode(first: Node, last: Node) -> bool:
    while first is not last:
        if _switches_mode(first := first.next):
            return False
    return True


def changes_metadata(node: Node) -> bool:
    """As `x.t_()` does, after which no earlier node can be trusted to describe its own tensor."""
    if (name := name_of(node)) == "requires_grad_":
        return True
    packet = getattr(torch.ops.aten, name, None) if name.endswith("_") else None
    return isinstance(packet, OpOverloadPacket) and any(
        torch.Tag.inplace_view in getattr(packet, overload).tags for overload in packet
    )


def _storage(node: Node) -> StorageWeakRef:
    return StorageWeakRef(value(node).untyped_storage())  # type: ignore[no-untyped-call]


def _may_write_uncounted(call: Node) -> bool:
    """Whether it could write to an argument and leave that tensor's version as it was."""
    target = call.target
    if isinstance(target, OpOverloadPacket) and not name_of(call):
        return any(getattr(target, overload)._schema.is_mutable for overload in target)
    if isinstance(target, OpOverload) and not name_of(call):
        return bool(target._schema.is_mutable)
    return bool(_UNCOUNTED_WRITERS.search(name_of(call) or getattr(target, "__name__", "")))


class Writes:
    """Which tensors share memory with one that these nodes write to, at any time."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        tensors = list(filter(is_plain, nodes))
        self._inputs = {_storage(node) for node in tensors if is_input(node)}
        self._written = {
            _storage(node)
            for node in tensors
            if value(node)._version or any(map(_may_write_uncounted, node.users))
        }

    def reach(self, node: Node) -> bool:
        return _storage(node) in self._written

    def reach_input(self, node: Node) -> bool:
        """Whether it is a written input, or comes from that alone and so may be a mere copy."""
        while not (self.reach(node) and _storage(node) in self._inputs):
            sources = list(filter(is_plain, node.all_input_nodes))
            if len(sources) != 1:
                return False
            (node,) = sources
        return True
