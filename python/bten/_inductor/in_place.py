"""Runs a bten call in place when nothing reads the old destination again.

Tracing turns `x.index_add_(...)` into a call that returns a new tensor, and a copy back to `x`.
Left so, an update of one row would copy all of `x` twice. Inductor can undo this too, but not
through a view, and it misplaces a write to a view of an input that is itself a slice.
"""

import operator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch._inductor.fx_passes.reinplace import _generalized_scatter
from torch._inductor.fx_utils import get_node_storage
from torch.fx import Graph, Node, map_arg
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq
from torch.utils._pytree import tree_map_only

from bten._inductor.aliases import (
    aten,
    copy_before,
    is_input,
    is_write_back,
    mutates,
    nodes_in,
    owner_of,
    readers_of,
    taking_views,
)
from bten._inductor.lowerings import Window, Write
from bten._inductor.traced_writes import Base, Part, TracedWrite, traced_write


@dataclass
class _Placement:
    """Where a base is written, and what that makes of the graph."""

    owner: Node  # the tensor that is overwritten
    strides: Any  # of the owner
    start: Any  # of the base in the owner
    result: Node | None  # the node that the write replaces
    shown: Tensor  # the view of the owner that does so
    shown_start: Any


def _value(node: Node) -> Any:
    return node.meta["val"]


def _same(ours: Any, theirs: Any) -> bool:
    return statically_known_true(sym_eq(ours, theirs))


def _same_layout(ours: Tensor, theirs: Tensor) -> bool:
    return _same(ours.shape, theirs.shape) and all(
        _same(size, 1) or _same(a, b)
        for size, a, b in zip(ours.shape, ours.stride(), theirs.stride(), strict=True)
    )


def _viewed(tensor: Tensor, views: list[Any]) -> Any:
    with taking_views():
        for view in views:
            args, kwargs = map_arg((view.args, view.kwargs), _value)
            tensor = view.target(tensor, *args, **kwargs)
    return tensor


def _put_back(base: Base) -> Node | None:
    """The scatter that does no more than return the result to the view that it came from."""
    scatter = next(iter(base.result.users)) if base.result and len(base.result.users) == 1 else None
    if scatter is None or scatter.target is not _generalized_scatter:
        return None
    whole, source, views = scatter.args
    assert isinstance(whole, Node)
    if source is not base.result or owner_of(whole) is not owner_of(base.node):
        return None
    place, before = _viewed(_value(whole), views), _value(base.node)  # type: ignore[arg-type]
    is_there = _same_layout(place, before) and _same(
        place.storage_offset(), before.storage_offset()
    )
    return scatter if is_there else None


def _needed_by(node: Node) -> list[Node]:
    """A scatter keeps the sizes of its views where fx does not look."""
    views: Any = node.args[2] if node.target is _generalized_scatter else []
    return node.all_input_nodes + nodes_in([(view.args, view.kwargs) for view in views])


def _move_before(call: Node, readers: list[Node]) -> bool:
    """Have `readers` run before `call`, unless they need its result or their order matters."""
    moved: set[Node] = set()
    pending = list(readers)
    while pending:
        node = pending.pop()
        if node is call or (node > call and (node.is_impure() or isinstance(node.target, Write))):
            return False
        if node > call and node not in moved:
            moved.add(node)
            pending += _needed_by(node)
    crossed, last = call, max(moved, default=call)
    while crossed is not last:
        if mutates(crossed := crossed.next):
            return False
    for node in sorted(moved):
        call.prepend(node)
    return True


def _is_ours_to_change(owner: Node) -> bool:
    if is_input(owner):
        return any(is_write_back(user) and user.args[0] is owner for user in owner.users)
    return not mutates(owner)


def _is_only_written_back(node: Node) -> bool:
    return all(
        is_write_back(user) or (user.target is aten.permute.default and _is_only_written_back(user))
        for user in node.users
    )


def _stands_for(shown: Tensor, result: Node | None) -> bool:
    """Whether the users of `result` can take this view in its place."""
    return result is None or _is_only_written_back(result) or _same_layout(shown, _value(result))


def _in_place(call: Node, base: Base) -> _Placement | None:
    owner, scatter = owner_of(base.node), _put_back(base)
    result, shown_node = (scatter, scatter.args[0]) if scatter else (base.result, base.node)
    whole, shown = _value(owner), _value(shown_node)  # type: ignore[arg-type]
    if not (
        _is_ours_to_change(owner)
        and _is_plain_view(base.node)
        and _is_plain_view(shown_node)  # type: ignore[arg-type]
        and _same_layout(_value(base.node), base.traced)
        and _same(shown.numel(), whole.numel())
        and torch._debug_has_internal_overlap(whole) != 1
        and torch._debug_has_internal_overlap(shown) != 1
        and _stands_for(shown, result)
        and _move_before(call, [r for r in readers_of(owner) if r > call and r is not scatter])
    ):
        return None
    start, shown_start = (
        view.storage_offset() - whole.storage_offset() for view in (_value(base.node), shown)
    )
    return _Placement(owner, whole.stride(), start, result, shown, shown_start)


def _is_plain_view(node: Node) -> bool:
    """Whether sizes, strides and an offset are all that tell it from its owner."""
    owner = owner_of(node)
    if get_node_storage(node) is None or get_node_storage(node) != get_node_storage(owner):
        return False
    view, whole = _value(node), _value(owner)
    return view.dtype == whole.dtype and not (view.is_conj() or view.is_neg())


def _on_copy(call: Node, base: Base) -> _Placement:
    return _Placement(
        copy_before(call, base.node), base.traced.stride(), 0, base.result, base.traced, 0
    )


def _replace(call: Node, write: TracedWrite, placements: list[_Placement]) -> None:
    def window(part: Part) -> Window:
        inside = part.view.storage_offset() - write.bases[part.base].traced.storage_offset()
        start = placements[part.base].start + inside
        return Window(part.base, part.view.shape, part.view.stride(), start)

    step = Write(
        write.operator,
        [placement.strides for placement in placements],
        tree_map_only(Part, window, write.written),
        [
            Window(i, p.shown.shape, p.shown.stride(), p.shown_start)
            for i, p in enumerate(placements)
        ],
        [_value(p.result) if p.result else p.shown for p in placements],
    )
    graph = call.graph
    with graph.inserting_before(call):
        node = graph.call_function(step, ([p.owner for p in placements], write.operands))
        node.meta = call.meta | {"val": step.traced_results}
        for position, placement in enumerate(placements):
            if placement.result is not None:
                result = graph.call_function(operator.getitem, (node, position))
                result.meta["val"] = _value(placement.result)
                placement.result.replace_all_uses_with(result)
    _erase(call)


def _erase(node: Node) -> None:
    for user in list(node.users):
        _erase(user)
    node.graph.erase_node(node)


def _is_worth_it(write: TracedWrite) -> bool:
    """Not if an operand as large as the destination lies in it, and so would have to be copied."""
    destination = write.bases[0].node
    return not any(
        owner_of(operand) is owner_of(destination)
        and _same(_value(operand).numel(), _value(destination).numel())
        for operand in nodes_in(write.operands)
    )


def plan_writes(graph: Graph) -> None:
    """Turn each bten call that must or may write into a `Write`."""
    for call in list(graph.nodes):
        write = None if call._erased else traced_write(call)
        if write is None or (write.is_optional and not _is_worth_it(write)):
            continue
        owners = [owner_of(base.node) for base in write.bases]
        placements = [
            _in_place(call, base) if owners.count(owner) == 1 else None
            for base, owner in zip(write.bases, owners, strict=True)
        ]
        if all(placements) or not write.is_optional:
            pairs = zip(placements, write.bases, strict=True)
            _replace(call, write, [found or _on_copy(call, base) for found, base in pairs])
