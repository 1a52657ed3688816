"""Keeps the self-loops and normalisation that layers work out anew for the same graph.

Beside that work, this saves the grouping of the edges, which lasts as long as their tensor. An
entry is used only if the graph equals its copy of it, so no write can make it stale.
"""

import ctypes
import weakref
from collections import OrderedDict
from dataclasses import dataclass
from types import FrameType
from typing import Any

import torch
from torch import Tensor
from torch_geometric import nn, utils
from torch_geometric.nn.conv.gcn_conv import gcn_norm

from bten._forward_mode import has_tangent
from bten.pyg import _operands
from bten.pyg._diversion import caller, divert
from bten.pyg._layers import has_unwatched_edges

_MOST_ENTRIES = 16
# These neither write to the results nor hand them out, so they can share them.
_READERS = frozenset(
    (
        *(nn.GCNConv, nn.GCN2Conv, nn.LGConv, nn.APPNP, nn.SGConv, nn.SSGConv, nn.TAGConv),
        *(nn.ARMAConv, nn.MixHopConv, nn.GATConv, nn.GATv2Conv),
    )
)
# It compares bits, and several times faster than `torch.equal` compares values.
_memcmp = ctypes.CDLL(None).memcmp
_memcmp.argtypes = ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t


@dataclass(frozen=True)
class _Entry:
    storage: weakref.ref[torch.UntypedStorage]  # of the graph; its callback drops the entry
    arguments: list[Any]  # with copies of the tensors
    edge_index: Tensor | None  # None for the graph itself, which must not be kept alive
    edge_values: Tensor | None


_entries: OrderedDict[object, _Entry] = OrderedDict()


def _only_reads(frame: FrameType) -> bool:
    if not frame.f_globals.get("__name__", "").startswith("torch_geometric.nn.conv."):
        return False
    layer = frame.f_locals.get("self")
    if type(layer) not in _READERS or frame.f_locals.get("return_attention_weights") is not None:
        return False
    return not vars(layer).get("cached") and has_unwatched_edges(layer)


def _is_constant(value: object) -> bool:
    if not isinstance(value, Tensor):
        return isinstance(value, int | float | str | torch.dtype | None)
    # Comparing on a GPU would wait for it.
    is_comparable = _operands.is_plain(value) and value.is_cpu and not value._is_zerotensor()
    return is_comparable and not value.requires_grad and not has_tangent(value)


def _is_eager() -> bool:
    """A transform or a mode has to see every operator."""
    return not (torch._C._are_functorch_transforms_active() or torch._C._len_torch_dispatch_stack())


def _plain_memory(tensor: Tensor) -> Tensor:
    return tensor.resolve_conj().resolve_neg().contiguous()


def _same(kept: Any, given: Any) -> bool:
    if not (isinstance(kept, Tensor) and isinstance(given, Tensor)):
        return type(kept) is type(given) and bool(kept == given)
    if (kept.dtype, kept.shape) != (given.dtype, given.shape):
        return False
    given = _plain_memory(given)
    return not (kept.nbytes and _memcmp(kept.data_ptr(), given.data_ptr(), kept.nbytes))


def _recall(original: Any, *arguments: Any) -> Any:
    graph, values = arguments[:2]
    if (
        _operands.is_tracing()
        or "cpu" not in _operands.device_types
        or not (_only_reads(caller()) and _is_eager() and all(map(_is_constant, arguments)))
        or (values is not None and values.ndim > 1)  # a row for each edge is too much to keep
    ):
        return original(*arguments)

    storage = graph.untyped_storage()
    options = tuple(Tensor if isinstance(value, Tensor) else value for value in arguments)
    # What is made in inference mode cannot be saved for a backward pass.
    key = id(storage), original, options, torch.is_inference_mode_enabled()
    entry = _entries.pop(key, None)
    if entry is None or not all(map(_same, entry.arguments, arguments)):
        edge_index, edge_values = original(*arguments)
        entry = _Entry(
            weakref.ref(storage, lambda _: _entries.pop(key, None)),
            [_plain_memory(v).clone() if isinstance(v, Tensor) else v for v in arguments],
            None if edge_index is graph else edge_index,
            edge_values,
        )
    _entries[key] = entry
    if len(_entries) > _MOST_ENTRIES:
        _entries.popitem(last=False)
    return graph if entry.edge_index is None else entry.edge_index, entry.edge_values


def forget_all() -> None:
    _entries.clear()


def install() -> None:
    for function in (gcn_norm, utils.remove_self_loops, utils.add_self_loops):
        divert(function, _recall)
