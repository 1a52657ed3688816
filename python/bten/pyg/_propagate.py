"""Fuses the gather, `message` and `aggregate` of a `MessagePassing` layer.

The layer's own `propagate` still runs, so flow, sizes, decomposition and `update` are its affair.
Where it collects the arguments of `message`, it gets `DeferredRows` for those that need not be
gathered; where it aggregates them, `gather_reduce` runs.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from types import FrameType, FunctionType, ModuleType
from typing import Any

from torch import Tensor
from torch_geometric import template
from torch_geometric.nn import MessagePassing

from bten._ops import ops
from bten.pyg._deferred import DeferredRows, computed
from bten.pyg._diversion import caller, divert
from bten.pyg._layers import REDUCTIONS, has_unwatched_reduction
from bten.pyg._message_code import deferrable_arguments
from bten.pyg._operands import index_into, is_tracing


def _function_of(method: object) -> Any:
    return getattr(method, "__func__", None)


def _arguments_to_defer(layer: Any, collect: Any, collector: FrameType) -> frozenset[str]:
    message = _function_of(layer.message)
    is_standard = (
        collector.f_code.co_name == "propagate"
        and collector.f_globals is collect.__globals__
        and isinstance(message, FunctionType)
        and _function_of(layer.aggregate) is MessagePassing.aggregate
        and _function_of(layer._index_select) is MessagePassing._index_select
        and _function_of(layer._lift) is MessagePassing._lift
    )
    if not (is_standard and has_unwatched_reduction(layer)):
        return frozenset()
    return deferrable_arguments(message, message.__code__).difference(
        layer.inspector.get_param_dict("update")
    )


class _DeferringLayer:
    """All that collecting asks of a layer, but with the gathers put off."""

    _lift = MessagePassing._lift

    def __init__(self, layer: Any) -> None:
        self.flow, self.node_dim, self._set_size = layer.flow, layer.node_dim, layer._set_size
        self._gather: Callable[[Tensor, Tensor], Tensor] = layer._index_select

    def _index_select(self, x: Tensor, index: Tensor) -> DeferredRows | Tensor:
        if (plain_index := index_into(x, index, self.node_dim)) is None:
            return self._gather(x, index)
        return DeferredRows(self._gather, x, self.node_dim % x.ndim, plain_index)


def _generated_collect(original: Any, layer: Any, *arguments: Any) -> Any:
    """The one that torch_geometric writes for each class, which returns a named tuple."""
    if is_tracing() or not (names := _arguments_to_defer(layer, original, caller())):
        return original(layer, *arguments)
    found = original(_DeferringLayer(layer), *arguments)
    pairs = zip(found._fields, found, strict=True)
    return found._make([value if name in names else computed(value) for name, value in pairs])


def _general_collect(original: Any, layer: Any, args: Any, *rest: Any) -> Any:
    """The one for a layer that has no template or cannot use it, which returns a dictionary."""
    is_for_message = not is_tracing() and args is layer._user_args
    if not (is_for_message and (names := _arguments_to_defer(layer, original, caller()))):
        return original(layer, args, *rest)
    found = original(_DeferringLayer(layer), args, *rest)
    return {name: value if name in names else computed(value) for name, value in found.items()}


def _aggregate(original: Any, layer: Any, inputs: Any, index: Any, ptr: Any, dim_size: Any) -> Any:
    if type(inputs) is DeferredRows:
        targets = index_into(inputs._x, index, layer.node_dim)
        reduce = REDUCTIONS.get(type(layer.aggr_module))
        has_size = dim_size is not None and (ptr is None or len(ptr) == dim_size + 1)
        if targets is not None and reduce and has_size:
            fused = inputs._reduce(targets, dim_size, reduce)
            if fused is not None:
                return fused
    return original(layer, computed(inputs), index, ptr, dim_size)


def _index_select(original: Any, layer: Any, src: Any, index: Any) -> Any:
    """For what has to be gathered, such as attention scores. Most of the gain is in backward."""
    if (plain_index := index_into(src, index, layer.node_dim)) is not None:
        with suppress(IndexError):
            return ops.index_select.default(src, layer.node_dim, plain_index)
    return original(layer, src, index)


def _module_from_template(original: Any, *arguments: Any, **named: Any) -> ModuleType:
    module: ModuleType = original(*arguments, **named)
    _divert_if_generated(vars(module).get("collect"))
    return module


def _divert_if_generated(collect: Any) -> None:
    if {"CollectArgs", "propagate"} <= getattr(collect, "__globals__", {}).keys():
        divert(collect, _generated_collect)


def _descendants(cls: type[Any]) -> Iterator[type]:
    yield cls
    for child in cls.__subclasses__():
        yield from _descendants(child)


def install() -> None:
    divert(MessagePassing.aggregate, _aggregate)
    divert(MessagePassing._index_select, _index_select)
    divert(MessagePassing._collect, _general_collect)
    divert(template.module_from_template, _module_from_template)
    for cls in _descendants(MessagePassing):
        _divert_if_generated(vars(cls).get("collect"))
