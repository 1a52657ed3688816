"""Copies that keep an in-place write from changing a value that is still needed.

Inductor removes `clone`, `* 1` and the like while a graph is functional, and then brings writes
back without asking whether those copies kept two tensors apart. This restores the ones that did.
"""

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch._higher_order_ops.auto_functionalize import get_mutable_args
from torch._inductor.fx_passes.reinplace import inplaceable_foreach_ops, inplaceable_ops
from torch._ops import OpOverload
from torch.fx import Graph, Node, map_arg
from torch.utils._pytree import tree_leaves

from bten._inductor import lowerings
from bten._inductor.aliases import (
    aten,
    copy_before,
    is_input,
    is_write_back,
    mutates,
    nodes_in,
    owner_of,
    read_by,
    readers_of,
    viewed_by,
    written_inputs,
)

_higher_order = torch.ops.higher_order


def _gather_write_backs(graph: Graph) -> None:
    """Move the write-backs behind the computations that tracing left between them."""
    end = graph.output_node()
    for node in reversed(list(graph.nodes)):
        if is_write_back(node) and all(user >= end for user in node.users):
            end.prepend(node)
            end = node
        elif mutates(node):
            return


def _late_reads(graph: Graph, views: set[int]) -> Iterator[tuple[Node, Node, Node]]:
    """Each reader from the first write-back on, a tensor from before it, and that write-back."""
    first = next(filter(is_write_back, graph.nodes), graph.output_node())
    for reader in [node for node in graph.nodes if node >= first]:
        values = read_by(reader)
        if reader.op == "output":
            values = nodes_in([r for i, r in enumerate(_results(reader)) if i not in views])
        for value in dict.fromkeys(values):
            if value < first and isinstance(value.meta.get("val"), torch.Tensor):
                yield reader, value, first


def _results(output: Node) -> list[Node | None]:
    return tree_leaves(output.args[0])


def _redirect(reader: Node, old: Node, new: Node, views: set[int]) -> None:
    if is_write_back(reader):
        reader.update_arg(1, new)
    elif reader.op == "output" and views:
        results = enumerate(_results(reader))
        reader.update_arg(0, tuple(new if r is old and i not in views else r for i, r in results))
    else:
        reader.replace_input_with(old, new)


@contextmanager
def averted(graph: Graph, views: set[int]) -> Iterator[None]:
    """Around the passes that write in place: keep late readers out of the inputs that change.

    Those are the write-backs, and the graph's results except at the positions `views`.
    """
    inputs = written_inputs(graph)
    if not inputs:
        yield
        return
    _gather_write_backs(graph)
    for reader, value, first in _late_reads(graph, views):
        if owner_of(value) in inputs and reader.args[:2] != (value, value):
            _redirect(reader, value, copy_before(first, value), views)
    candidates = {node for node in graph.nodes if _destinations(node)}
    yield
    for reader, value, first in _late_reads(graph, views):
        owner = owner_of(value)
        may_be_input = owner in candidates or owner in inputs or owner.target is operator.getitem
        if may_be_input or is_write_back(reader):
            # Only lowering knows for sure where this value ends up.
            destination = reader.args[0] if is_write_back(reader) else None
            with graph.inserting_before(first):
                safe = graph.call_function(lowerings.outside, (value, inputs, destination))
            safe.meta["val"] = value.meta["val"]
            _redirect(reader, value, safe, views)


def separate_saved(graph: Graph, first_saved: int) -> None:
    """Copy what is saved for backward if it shares memory with another tensor of the caller's.

    A view that Inductor returns has a version of its own, so autograd would miss a write to it.
    """
    output = graph.output_node()
    results = _results(output)
    returned, saved = results[:first_saved], results[first_saved:]
    owners = set(map(owner_of, nodes_in(returned)))

    def unshared(node: Node) -> Node:
        if is_input(node) or not isinstance(node.meta.get("val"), torch.Tensor):
            return node
        owner = owner_of(node)
        is_shared = is_input(owner) or (owner in owners and node not in returned)
        return copy_before(output, node) if is_shared else node

    if saved:
        output.update_arg(0, (*returned, *map_arg(saved, unshared)))


def _destinations(node: Node) -> list[int | str]:
    """The positions or names of the arguments that may be overwritten."""
    if node.target in inplaceable_ops:
        written = inplaceable_ops[node.target].mutated_arg
        return [written] if isinstance(written, int) else list(written)
    if node.target in inplaceable_foreach_ops or isinstance(node.target, lowerings.Write):
        return [0]
    if node.target is _higher_order.auto_functionalized_v2:
        return ["_all_bases"]
    if node.target is _higher_order.auto_functionalized and isinstance(node.args[0], OpOverload):
        return list(get_mutable_args(node.args[0])[0])
    return []


def _is_placed_in_cat(owner: Node) -> bool:
    """Inductor computes the pieces of a `cat` directly into its result, so they share memory."""
    is_piece = not is_input(owner) and any(r.target is aten.cat.default for r in readers_of(owner))
    return is_piece or owner.target is aten.cat.default


def _is_computed_from(node: Node, owners: set[Node]) -> bool:
    """Whether a loop fused from this node and its ancestors may read one of `owners`."""
    pending, seen, earliest = [node], {node}, min(owners)
    while pending:
        if (node := pending.pop()) in owners:
            return True
        if node > earliest and (node.target is not operator.getitem or viewed_by(node)):
            pending += (new := set(node.all_input_nodes) - seen)
            seen |= new
    return False


def separate_operands(graph: Graph) -> None:
    """Give a call that may write in place a copy of each operand that lies in its destination."""
    for node in list(graph.nodes):
        if written := _destinations(node):
            _separate(node, written)


def _separate(node: Node, written: list[int | str]) -> None:
    arguments: dict[int | str, Any] = dict([*enumerate(node.args), *node.kwargs.items()])
    destinations = nodes_in([arguments[key] for key in written])
    owners = set(map(owner_of, destinations))
    is_loop = node.target in inplaceable_ops or node.target in inplaceable_foreach_ops

    def destination(tensor: Node) -> Node:
        return copy_before(node, tensor) if _is_placed_in_cat(owner_of(tensor)) else tensor

    def operand(tensor: Node) -> Node:
        if not isinstance(tensor.meta.get("val"), torch.Tensor):
            return tensor
        if not is_loop:
            return copy_before(node, tensor) if owner_of(tensor) in owners else tensor
        is_own_element = node.target in inplaceable_foreach_ops and tensor in destinations
        if is_own_element or not _is_computed_from(tensor, owners):
            return tensor
        # Inductor's loop inlines its operands, and stores straight into the destination.
        copy = copy_before(node, tensor)
        copy.meta["inductor_realize_to_strides"] = True
        return copy

    separated = {
        key: map_arg(value, destination if key in written else operand)
        for key, value in arguments.items()
    }
    node.args = tuple(separated[position] for position in range(len(node.args)))
    node.kwargs = {name: separated[name] for name in node.kwargs}
