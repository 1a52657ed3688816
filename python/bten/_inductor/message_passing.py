"""Puts `gather_reduce` and `gather_dot` in place of the patterns that they stand for.

This happens before autograd is traced, so the backward graph is made of their gradients. The calls
that made the messages stay for those who ask their shape, and tracing then drops them as unused.
"""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch.fx import GraphModule, Node, Proxy
from torch.fx.experimental.symbolic_shapes import guard_or_false
from torch.fx.proxy import GraphAppendingTracer

from bten._inductor.dynamo_graph import (
    Writes,
    changes_metadata,
    element_users,
    name_of,
    run_in_one_mode,
    value,
)
from bten._inductor.patterns import (
    Aggregation,
    EdgeDot,
    Index,
    Match,
    Messages,
    Operand,
    Weight,
    find_matches,
)
from bten._ops import untyped_ops

_FEWEST_ROW_BYTES = 32


def _is_in_place(call: Node) -> bool:
    return name_of(call).endswith("_")


def _operands(found: Match) -> Iterator[Operand]:
    for messages in found.sources:
        yield from (messages.table, messages.index, *messages.weights)
    if isinstance(found, Aggregation):
        yield found.index


def _copies_unused_rows(messages: Messages, dtype: torch.dtype) -> bool:
    """A few rows of a large table are cheaper to gather than the table is to convert."""
    table = value(messages.table.node)
    is_ready = table.dtype == dtype and messages.dim == 0
    return not is_ready and guard_or_false(messages.count < table.size(messages.dim))


def _has_short_rows(messages: Messages) -> bool:
    """To group the edges would cost more than to write such messages out."""
    sizes = (size for dim, size in enumerate(messages.value.shape) if dim != messages.dim)
    return guard_or_false(math.prod(sizes) * messages.value.element_size() < _FEWEST_ROW_BYTES)


def _can_replace(found: Match, writes: Writes) -> bool:
    result = value(found.call)
    return (
        run_in_one_mode(min(found.nodes), found.call)
        and (_is_in_place(found.call) or result.is_contiguous())
        and not all(map(_has_short_rows, found.sources))
        and not any(_copies_unused_rows(messages, result.dtype) for messages in found.sources)
        # Inductor drops the copy of an input, and backward would find the input overwritten.
        and not (result.requires_grad and any(writes.reach_input(o.node) for o in _operands(found)))
    )


def _sole_users(matches: list[Match]) -> list[Match]:
    """Those whose messages nothing else needs. Other users may change them or their gradient."""
    while True:
        uses = {
            (node, user)
            for found in matches
            for node in found.nodes
            if all(node is not operand.node for operand in _operands(found))
            for user in (*found.nodes, found.call)
        }
        kept = [
            found
            for found in matches
            if all((node, user) in uses for node in found.nodes for user in element_users(node))
        ]
        if len(kept) == len(matches):
            return kept
        matches = kept


def _column(size: Any, messages: Messages) -> tuple[Any, ...]:
    """The shape that has `size` rows, and broadcasts along the rest of a message."""
    return size, *[1] * (messages.value.dim() - 1)


class _Rewriter:
    """Adds the calls that replace `call` in front of it, with the edges in dimension 0."""

    def __init__(self, call: Node, writes: Writes) -> None:
        self._call, self._writes, self._dtype = call, writes, value(call).dtype
        self._tracer = GraphAppendingTracer(call.graph)

    def _proxy(self, node: Node) -> Any:
        return Proxy(node, self._tracer)

    def _read(self, operand: Operand) -> Any:
        if not self._writes.reach(operand.node):
            return self._proxy(operand.node)
        with self._call.graph.inserting_before(operand.reader):
            return self._proxy(operand.node).clone()

    def _table(self, messages: Messages) -> Any:
        return self._read(messages.table).to(self._dtype).movedim(messages.dim, 0)

    def _index(self, index: Index, table: Any) -> Any:
        line = self._read(index)
        for dim in reversed(range(value(index.node).dim())):
            line = line if dim == index.dim else line.select(dim, 0)
        if not index.may_be_negative:
            return line
        rows = table.size(0)
        return torch.where((line < 0) & (line >= -rows), line + rows, line)  # errors name the value

    def _weight(self, messages: Messages, table: Any, source: Any) -> Any:
        if not messages.factors:
            return None
        rank = messages.weight_rank
        product: Any = None if rank else table.new_ones(_column(source.size(0), messages))
        for weight in messages.weights:
            missing = messages.value.dim() - value(weight.node).dim()
            factor = self._read(weight).to(self._dtype)[(None,) * missing].movedim(messages.dim, 0)
            product = factor if product is None else product * factor
        number = math.prod(f for f in messages.factors if not isinstance(f, Weight))
        return (product if number == 1 else product * number).flatten(max(rank - 1, 0))

    def aggregate(self, found: Aggregation) -> Any:
        dim, table = found.messages.dim, self._table(found.messages)
        base = self._proxy(found.base).movedim(dim, 0)
        source, target = self._index(found.messages.index, table), self._index(found.index, base)
        weight, size = self._weight(found.messages, table, source), base.size(0)
        joins_base = found.include_base and found.reduce != "sum"
        if joins_base:
            # Each row of the base is one more message, so it counts in a mean and shares a tie.
            own: Any = self._tracer.create_proxy(
                "call_function", torch.arange, (size,), {"device": "cpu"}
            )
            source = torch.where(source < 0, source, source.long() + size)  # a bad one stays bad
            table, source, target = (
                torch.cat(pair) for pair in ([base, table], [own, source], [own, target])
            )
            if weight is not None:
                padding = [0, 0] * (found.messages.weight_rank - 1) + [size, 0]
                weight = torch.constant_pad_nd(weight, padding, 1)
        result = untyped_ops.gather_reduce.default(
            table, source, target, size, weight, found.reduce
        )
        if found.is_into_zeros or joins_base:
            return result.movedim(0, dim)
        if found.include_base:
            return (base + result).movedim(0, dim)
        untouched = base.new_ones(_column(size, found.messages), dtype=torch.bool)
        untouched = untyped_ops.index_fill.int_Scalar(untouched, 0, target, False)
        return torch.where(untouched, base, result).movedim(0, dim)

    def dot(self, found: EdgeDot) -> Any:
        left, right = found.sources
        a, b = self._table(left), self._table(right)
        indices = self._index(left.index, a), self._index(right.index, b)
        result = untyped_ops.gather_dot.default(a, indices[0], b, indices[1]).movedim(0, left.dim)
        return result.unsqueeze(-1) if found.keepdim else result


def _replace(found: Match, writes: Writes) -> None:
    """The last call keeps its node, which later matches may have as an operand."""
    call, rewriter = found.call, _Rewriter(found.call, writes)
    with call.graph.inserting_before(call):
        result = rewriter.dot(found) if isinstance(found, EdgeDot) else rewriter.aggregate(found)
    if isinstance(found, Aggregation) and _is_in_place(call):
        call.target, call.args = "copy_", (found.base, result.node)
    else:
        call.target, call.args = "contiguous", (result.node,)
    call.op, call.kwargs = "call_method", {}


def fuse_message_passing(module: GraphModule) -> None:
    """In the graph and in its subgraphs."""
    parts = [part for part in module.modules() if isinstance(part, GraphModule)]
    nodes = [node for part in parts for node in part.graph.nodes]
    if any(map(changes_metadata, nodes)) or not (matches := find_matches(nodes)):
        return
    writes = Writes(nodes)
    for found in _sole_users([found for found in matches if _can_replace(found, writes)]):
        _replace(found, writes)
    for part in parts:
        part.recompile()
