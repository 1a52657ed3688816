"""Recognises message passing: gathered rows, perhaps weighted, that are scattered or summed.

Each reader takes a node and then the arguments of the call that it is named after, under torch's
names, and returns None for a call that the fused operators cannot stand for.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import guard_or_false, statically_known_true

from bten._dtypes import POSITIONS
from bten._inductor.dynamo_graph import (
    element_users,
    is_plain,
    name_of,
    read_call,
    run_in_one_mode,
    same_sizes,
    value,
)

_WIDE = torch.float32, torch.float64
_FLOATS = *_WIDE, torch.float16, torch.bfloat16
_HELD = "bten_messages"  # where a node notes its messages during a search
_EXPANSIONS = "expand", "expand_as", "broadcast_to"


@dataclass(frozen=True)
class Operand:
    """A tensor as it is when `reader` runs."""

    node: Node
    reader: Node


@dataclass(frozen=True)
class Index(Operand):
    """One row number for each edge, along `dim`. Any other dimension repeats them."""

    dim: int = 0
    may_be_negative: bool = False


@dataclass(frozen=True)
class Weight(Operand):
    """It varies along the edges and the dimensions that follow them, `rank` in all."""

    rank: int = 0


@dataclass(frozen=True)
class Messages:
    """The rows `index` of `table` along `dim`, times each factor."""

    table: Operand
    dim: int
    index: Index
    nodes: tuple[Node, ...]  # those that hold them, from the gather on
    factors: tuple[Weight | float, ...] = ()

    @property
    def value(self) -> Any:
        return value(self.nodes[-1])

    @property
    def count(self) -> Any:
        return self.value.size(self.dim)

    @property
    def weights(self) -> list[Weight]:
        return [factor for factor in self.factors if isinstance(factor, Weight)]

    @property
    def weight_rank(self) -> int:
        return max((weight.rank for weight in self.weights), default=0)


@dataclass(frozen=True)
class Aggregation:
    """A scatter of messages into `base`."""

    call: Node
    messages: Messages
    base: Node
    index: Index
    reduce: str
    include_base: bool
    is_into_zeros: bool

    @property
    def sources(self) -> tuple[Messages, ...]:
        return (self.messages,)

    @property
    def nodes(self) -> tuple[Node, ...]:
        return self.messages.nodes


@dataclass(frozen=True)
class EdgeDot:
    """The sum of a product of two gathers over the last dimension."""

    call: Node
    sources: tuple[Messages, ...]
    product: Node
    keepdim: bool

    @property
    def nodes(self) -> tuple[Node, ...]:
        return *self.sources[0].nodes, *self.sources[1].nodes, self.product


Match = Aggregation | EdgeDot


def _axis(tensor: Any, dim: Any) -> int | None:
    rank = value(tensor).dim() if is_plain(tensor) else 0
    return dim % rank if isinstance(dim, int) and rank else None


def _others(sizes: Any, dim: int) -> list[Any]:
    return [*sizes[:dim], *sizes[dim + 1 :]]


def _is_one(size: Any) -> bool:
    return statically_known_true(size == 1)


def _before_expansion(node: Node, reader: Node) -> Node:
    while name_of(node) in _EXPANSIONS and node.args and run_in_one_mode(node, reader):
        if not is_plain(source := node.args[0]):
            break
        node = source
    return node


def _is_index(node: Any) -> bool:
    return is_plain(node) and value(node).dtype in POSITIONS


def _vector(node: Any, reader: Node, may_be_negative: bool = False) -> Index | None:
    is_vector = _is_index(node) and value(node).dim() == 1
    return Index(node, reader, 0, may_be_negative) if is_vector else None


def _spread_vector(node: Any, dim: int, reader: Node) -> Index | None:
    """The index of a `gather` or `scatter`, if it names whole rows."""
    if not _is_index(node):
        return None
    whole = value(node)
    if name_of(node) == "repeat" and element_users(node) == [reader] and node.args:
        node, reader = node.args[0], node
    node = _before_expansion(node, reader)
    line = value(node)
    dim_in_line = dim - whole.dim() + line.dim()
    if dim_in_line < 0 or not same_sizes([line.size(dim_in_line)], [whole.size(dim)]):
        return None
    repeats = all(
        _is_one(size) or (statically_known_true(stride == 0) and guard_or_false(size > 0))
        for size, stride in _others(list(zip(line.shape, line.stride(), strict=True)), dim_in_line)
    )
    return Index(node, reader, dim_in_line) if repeats else None


def _subscript(tensor: Any, key: Any, reader: Node) -> tuple[int, Index | None]:
    """The dimension and the index in `x[i]`, `x[:, i]`, `x[..., i, :]` or aten's list for them."""
    items = list(key) if isinstance(key, tuple | list) else [key]
    skip = None if isinstance(key, list) and name_of(reader) != "getitem" else slice(None)
    places = [at for at, item in enumerate(items) if item is not ... and item != skip]
    if len(places) != 1 or not is_plain(tensor):
        return 0, None
    (at,) = places
    dim = at + value(tensor).dim() - len(items) if ... in items[:at] else at
    return dim, _vector(items[at], reader, may_be_negative=True)


def _rows(node: Node, table: Any, dim: int | None, index: Index | None) -> Messages | None:
    if dim is None or index is None or not is_plain(table) or value(table).dtype not in _FLOATS:
        return None
    if not same_sizes(_others(value(node).shape, dim), _others(value(table).shape, dim)):
        return None
    return Messages(Operand(table, node), dim, index, (node,))


def _getitem(node: Node, input: Any, key: Any) -> Messages | None:
    return _rows(node, input, *_subscript(input, key, node))


def _index_select(node: Node, input: Any, dim: Any, index: Any) -> Messages | None:
    return _rows(node, input, _axis(input, dim), _vector(index, node))


def _gather(node: Node, input: Any, dim: Any, index: Any) -> Messages | None:
    dim = _axis(input, dim)
    return None if dim is None else _rows(node, input, dim, _spread_vector(index, dim, node))


def _embedding(
    node: Node,
    input: Any,
    weight: Any,
    padding_idx: Any = None,
    max_norm: Any = None,
    norm_type: Any = None,
    scale_grad_by_freq: Any = False,
    sparse: Any = False,
) -> Messages | None:
    is_gather = padding_idx is None and max_norm is None and not (scale_grad_by_freq or sparse)
    return _rows(node, weight, 0, _vector(input, node)) if is_gather else None


def _passed_on(node: Node, source: Any) -> Messages | None:
    """The messages in `source`, if `node` has their shape and a dtype that holds them."""
    messages = _messages(source)
    if messages is None or not same_sizes(messages.value.shape, value(node).shape):
        return None
    dtype = value(node).dtype
    if dtype not in _FLOATS or torch.promote_types(messages.value.dtype, dtype) != dtype:
        return None
    return replace(messages, nodes=(*messages.nodes, node))


def _cast(node: Node, input: Any, *_: Any, **__: Any) -> Messages | None:
    return _passed_on(node, input)


def _weight(factor: Any, messages: Messages, reader: Node) -> Weight | None:
    if not is_plain(factor):
        return None
    factor = _before_expansion(factor, reader)
    wanted, dim = messages.value.shape, messages.dim
    sizes = [1] * (len(wanted) - value(factor).dim()) + list(value(factor).shape)
    sizes, wanted = ([each[dim], *_others(each, dim)] for each in (sizes, wanted))
    while sizes and _is_one(sizes[-1]):
        sizes.pop()
    return Weight(factor, reader, len(sizes)) if same_sizes(sizes, wanted[: len(sizes)]) else None


def _scaled(messages: Messages | None, factor: Any, reader: Node) -> Messages | None:
    if messages is None:
        return None
    weight = factor if isinstance(factor, int | float) else _weight(factor, messages, reader)
    # A narrow float may hold the messages, but not a number or the product of two weights.
    is_exact = isinstance(weight, Weight) and value(weight.node).dim() and not messages.factors
    if weight is None or not (is_exact or messages.value.dtype in _WIDE):
        return None
    return replace(messages, factors=(*messages.factors, weight))


def _mul(node: Node, input: Any, other: Any) -> Messages | None:
    return _scaled(_passed_on(node, input), other, node) or _scaled(
        _passed_on(node, other), input, node
    )


def _mul_(node: Node, input: Any, other: Any) -> Messages | None:
    messages = _scaled(_passed_on(node, input), other, node)
    if messages is None or any(len(element_users(n)) > 1 for n in messages.nodes[:-1]):
        return None  # another user might see them before or after the write
    return messages if value(other) is None or value(other).dtype == value(node).dtype else None


_MESSAGE_READERS: dict[str, Callable[..., Messages | None]] = {
    "getitem": _getitem,
    "index": _getitem,
    "index_select": _index_select,
    "gather": _gather,
    "functional.embedding": _embedding,
    **dict.fromkeys(("to", "type", "type_as", "float", "double", "contiguous"), _cast),
    **dict.fromkeys(("mul", "multiply"), _mul),
    **dict.fromkeys(("mul_", "imul"), _mul_),
}


def _messages(node: Any) -> Messages | None:
    return node.meta.get(_HELD) if isinstance(node, Node) else None


def _is_zeros_until(base: Node, call: Node) -> bool:
    return (
        name_of(base) in ("zeros", "new_zeros", "zeros_like")
        and not base.kwargs.keys() & {"out", "requires_grad"}
        and all(user >= call for user in element_users(base))
    )


def _aggregation(
    call: Node,
    base: Any,
    dim: int | None,
    index: Index | None,
    messages: Messages | None,
    reduce: Any = "sum",
    include_base: Any = True,
) -> Aggregation | None:
    if messages is None or index is None or dim != messages.dim or not is_plain(base):
        return None
    is_into_zeros = _is_zeros_until(base, call)
    fits = (
        reduce in ("sum", "mean", "amax", "amin")
        and isinstance(include_base, bool)
        and value(call).dtype == value(base).dtype == messages.value.dtype
        and same_sizes([value(index.node).size(index.dim)], [messages.count])
        and same_sizes(_others(value(base).shape, dim), _others(messages.value.shape, dim))
        # A few rows of a large table are cheaper to update than to add a whole table to.
        and (is_into_zeros or guard_or_false(messages.count >= value(base).size(dim)))
    )
    if not fits:
        return None
    return Aggregation(call, messages, base, index, reduce, include_base, is_into_zeros)


def _index_add(
    node: Node, input: Any, dim: Any, index: Any, source: Any, *, alpha: Any = 1
) -> Aggregation | None:
    messages = _messages(source) if alpha == 1 else _scaled(_messages(source), alpha, node)
    return _aggregation(node, input, _axis(input, dim), _vector(index, node), messages)


def _index_reduce(
    node: Node, input: Any, dim: Any, index: Any, source: Any, reduce: Any, include_self: Any = True
) -> Aggregation | None:
    dim, index = _axis(input, dim), _vector(index, node)
    return _aggregation(node, input, dim, index, _messages(source), reduce, include_self)


def _index_put(
    node: Node, input: Any, indices: Any, values: Any, accumulate: Any = False
) -> Aggregation | None:
    if accumulate is not True or not isinstance(indices, tuple | list):
        return None
    return _aggregation(node, input, *_subscript(input, list(indices), node), _messages(values))


def _scatter_reduce(
    node: Node, input: Any, dim: Any, index: Any, src: Any, reduce: Any, include_self: Any = True
) -> Aggregation | None:
    dim, messages = _axis(input, dim), _messages(src)
    if dim is None or messages is None or not same_sizes(value(index).shape, messages.value.shape):
        return None
    index = _spread_vector(index, dim, node)
    return _aggregation(node, input, dim, index, messages, reduce, include_self)


def _sum(node: Node, input: Any, dim: Any, keepdim: Any = False) -> EdgeDot | None:
    if not is_plain(input) or name_of(input) not in ("mul", "multiply") or len(input.args) != 2:
        return None
    left, right = (_passed_on(input, factor) for factor in input.args)
    if left is None or right is None or left.factors or right.factors:
        return None
    only_dim = dim[0] if isinstance(dim, tuple | list) and len(dim) == 1 else dim
    fits = (
        left.dim == right.dim
        and left.dim != _axis(input, only_dim) == value(input).dim() - 1
        and value(node).dtype == value(input).dtype
        and isinstance(keepdim, bool)
    )
    sources = tuple(replace(each, nodes=each.nodes[:-1]) for each in (left, right))
    return EdgeDot(node, sources, input, keepdim) if fits else None


_SCATTER_READERS: dict[str, Callable[..., Match | None]] = {
    "index_add": _index_add,
    "index_reduce": _index_reduce,
    "index_put": _index_put,
    "scatter_add": partial(_scatter_reduce, reduce="sum"),
    "scatter_reduce": _scatter_reduce,
}
_READERS = {
    **_SCATTER_READERS,
    **{f"{name}_": reader for name, reader in _SCATTER_READERS.items()},
    "sum": _sum,
}


def find_matches(nodes: list[Node]) -> list[Match]:
    """`nodes` are in the order in which they run."""
    for node in nodes:
        node.meta[_HELD] = read_call(node, _MESSAGE_READERS)
    matches = [found for node in nodes if (found := read_call(node, _READERS))]
    for node in nodes:
        del node.meta[_HELD]
    return matches
