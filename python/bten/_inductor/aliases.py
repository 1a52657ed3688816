"""Which nodes of a functional graph share memory, and which of them read it when."""

import operator
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch._inductor.fx_passes.reinplace import META_ONLY_OPS, graph_call_function
from torch._inductor.fx_utils import get_node_storage
from torch._inductor.virtualized import V
from torch._ops import OpOverload
from torch.fx import Graph, Node, map_arg

aten = torch.ops.aten


def nodes_in(arguments: Any) -> list[Node]:
    """In order, with repeats."""
    found: list[Node] = []
    map_arg(arguments, found.append)
    return found


@contextmanager
def taking_views() -> Iterator[None]:
    """For views of the graph's fake tensors that are looked at and never enter it."""
    mode: Any = V.fake_mode
    with mode, mode.shape_env.ignore_fresh_unbacked_symbols() if mode.shape_env else nullcontext():
        yield


def is_input(node: Node) -> bool:
    return node.op in ("placeholder", "get_attr")


def is_write_back(node: Node) -> bool:
    """Tracing defers every change of an input to one such copy at the end of the graph."""
    return node.target is aten.copy_.default and is_input(nodes_in(node.args)[0])


def written_inputs(graph: Graph) -> list[Node]:
    return [node.args[0] for node in graph.nodes if is_write_back(node)]


def mutates(node: Node) -> bool:
    return isinstance(node.target, OpOverload) and node.target._schema.is_mutable


def viewed_by(node: Node) -> Node | None:
    """The node of which this one is a view."""
    if node.op != "call_function" or mutates(node) or not node.all_input_nodes:
        return None
    first = node.all_input_nodes[0]
    if node.target is operator.getitem:
        return first if viewed_by(first) else None
    storage = get_node_storage(node)
    shares_storage = storage is not None and storage == get_node_storage(first)
    return first if shares_storage or getattr(node.target, "is_view", False) else None


def owner_of(node: Node) -> Node:
    while (viewed := viewed_by(node)) is not None:
        node = viewed
    return node


def readers_of(node: Node) -> Iterator[Node]:
    """The nodes that need its elements, directly or through views."""
    for user in node.users:
        if viewed_by(user) is node:
            yield from readers_of(user)
        elif user.target not in META_ONLY_OPS and node in read_by(user):
            yield user


def read_by(node: Node) -> list[Node]:
    return nodes_in(node.args[1:]) if is_write_back(node) else node.all_input_nodes


def copy_before(place: Node, node: Node) -> Node:
    with place.graph.inserting_before(place):
        copy: Node = graph_call_function(place.graph, aten.clone.default, node)
    return copy
