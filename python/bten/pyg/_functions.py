"""torch_geometric's `scatter`, `softmax`, `degree` and link decoders, on bten's operators.

Pooling and the aggregation modules call `scatter`. A call with a bad index goes on to the original,
so that it fails as it always has.
"""

from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch_geometric import utils
from torch_geometric.nn import InnerProductDecoder, LightGCN
from torch_geometric.utils.num_nodes import maybe_num_nodes

from bten._ops import ops
from bten.pyg._diversion import divert
from bten.pyg._operands import index_into, is_plain, is_tracing, own_copy

_SUMS = ("sum", "add")
_OTHER_REDUCTIONS = {"mean": "mean", "max": "amax", "amax": "amax", "min": "amin", "amin": "amin"}


def _groups_of(src: Any, index: Any, dim: int) -> Tensor | None:
    groups = index_into(src, index, dim)
    return groups if groups is not None and len(groups) == src.size(dim) else None


def _scatter(original: Any, src: Any, index: Any, dim: int, dim_size: Any, reduce: str) -> Any:
    groups = _groups_of(src, index, dim)
    if groups is not None and (reduce in _SUMS or reduce in _OTHER_REDUCTIONS):
        sizes = list(src.shape)
        sizes[dim] = maybe_num_nodes(groups, dim_size)
        with suppress(IndexError):
            if reduce in _SUMS:
                return ops.index_add_.default(src.new_zeros(sizes), dim, groups, src)
            return ops.index_reduce.default(
                src.new_zeros(sizes),
                dim,
                groups,
                src,
                _OTHER_REDUCTIONS[reduce],
                include_self=False,
            )
    return original(src, index, dim, dim_size, reduce)


def _softmax(original: Any, src: Any, index: Any, ptr: Any, num_nodes: Any, dim: int) -> Any:
    if ptr is None and (groups := _groups_of(src, index, dim)) is not None:
        size = maybe_num_nodes(groups, num_nodes)
        with suppress(IndexError):
            if dim == 0:
                return own_copy(ops.scatter_softmax.default(src, groups, size))
            shares = ops.scatter_softmax.default(src.movedim(dim, 0), groups, size)
            return shares.movedim(0, dim).clone(memory_format=torch.contiguous_format)
    return original(src, index, ptr, num_nodes, dim)


def _degree(original: Any, index: Any, num_nodes: Any, dtype: Any) -> Any:
    if not is_tracing() and is_plain(index) and index.ndim == 1:
        ones = torch.ones((), dtype=dtype, device=index.device).expand(len(index))
        if index_into(ones, index, 0) is not None:
            return utils.scatter(ones, index, 0, num_nodes)
    return original(index, num_nodes, dtype)


def _inner_products(z: Any, pairs: Any) -> Tensor | None:
    if is_tracing() or not is_plain(z):
        return None
    left, right = index_into(z, pairs[0], 0), index_into(z, pairs[1], 0)
    if left is None or right is None or z.ndim != 2 or len(left) != len(right):
        return None
    if z.is_cuda:  # the original takes negative indices, and a GPU's refusal cannot be caught
        left, right = (torch.where(each < 0, each + len(z), each) for each in (left, right))
    z = own_copy(z)
    with suppress(IndexError):
        return ops.gather_dot.default(z, left, z, right)
    return None


def _decode(original: Any, decoder: Any, z: Any, edge_index: Any, sigmoid: bool) -> Any:
    if (scores := _inner_products(z, edge_index)) is None:
        return original(decoder, z, edge_index, sigmoid)
    return scores.sigmoid() if sigmoid else scores


def _rank(
    original: Any, model: Any, edge_index: Any, edge_label_index: Any, edge_weight: Any
) -> Any:
    pairs = edge_index if edge_label_index is None else edge_label_index
    if is_tracing() or utils.is_sparse(pairs):
        return original(model, edge_index, edge_label_index, edge_weight)
    z = model.get_embedding(edge_index, edge_weight)
    scores = _inner_products(z, pairs)
    return (z[pairs[0]] * z[pairs[1]]).sum(-1) if scores is None else scores


def install() -> None:
    divert(utils.scatter, _scatter)
    divert(utils.softmax, _softmax)
    divert(utils.degree, _degree)
    divert(InnerProductDecoder.forward, _decode)
    divert(LightGCN.forward, _rank)
