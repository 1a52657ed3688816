"""Lookups in a table whose rows are sharded, and updates of it. The table never moves.

Every process sees all the ids and keeps those of its own rows, so a lookup is a partial sum.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard
from torch.distributed.tensor._utils import compute_local_shape_and_global_offset
from torch.utils.weak import WeakIdKeyDictionary

from bten._ops import ops

from .call import ShardedCall, can_be_summed, sharded_dims

_SUM, _MEAN = 0, 1  # modes of embedding_bag

# For the memory of some ids, the dimensions of the mesh that cut the tables they were looked up in,
# by their rows. A gradient is cut likewise, which saves room and never changes a value.
_cuts_by_ids: Any = WeakIdKeyDictionary()


def _cuts_of(table: Tensor, dim: int) -> list[bool]:
    return [each == dim % max(table.dim(), 1) for each in sharded_dims(table)]


def _cuts_seen_with(ids: Tensor, rows: int) -> list[bool]:
    if not isinstance(ids, DTensor):
        return []
    return list(_cuts_by_ids.get(ids._local_tensor.untyped_storage(), {}).get(rows, []))


def _checked(call: ShardedCall, ids: Tensor, rows: int, wraps: bool = False) -> Tensor:
    """All the ids. Each process has to raise for a bad one, or the others would wait for it."""
    whole = call.local(ids).flatten()
    if (outside := whole[(whole < (-rows if wraps else 0)) | (whole >= rows)]).numel():
        raise IndexError(f"{call.name}: index {outside[0]} is out of bounds for {rows} rows")
    return whole % rows if wraps else whole


class _OwnRows:
    """The ids that name this process's part of `rows` rows, which `cuts` divide."""

    def __init__(
        self, call: ShardedCall, ids: Tensor, rows: int, cuts: list[bool], wraps: bool = False
    ) -> None:
        self._cuts = cuts
        (self.count,), (self.first,) = compute_local_shape_and_global_offset(
            [rows], call.mesh, self.cut(0)
        )
        call.check()
        shifted = _checked(call, ids, rows, wraps) - self.first
        self.mask = (shifted >= 0) & (shifted < self.count)
        self.places = ops.nonzero.default(self.mask).flatten()
        self.ids = shifted[self.places]
        if isinstance(ids, DTensor):
            _cuts_by_ids.setdefault(ids._local_tensor.untyped_storage(), {})[rows] = cuts

    def cut(self, dim: int) -> list[Placement]:
        return [Shard(dim) if cuts else Replicate() for cuts in self._cuts]

    def summed(self) -> list[Placement]:
        return [Partial() if cuts else Replicate() for cuts in self._cuts]

    def among(self, whole: Tensor | None, dim: int = 0) -> Tensor | None:
        return None if whole is None else ops.index_select.default(whole, dim, self.places)


def _look_up(call: ShardedCall, ids: Tensor, dim: int, wraps: bool) -> Any:
    table = call["self"]
    if not any(cuts := _cuts_of(table, dim)) or not can_be_summed(table.dtype):
        return NotImplemented
    dim %= table.dim()
    own = _OwnRows(call, ids, table.shape[dim], cuts, wraps)
    found = ops.index_select.default(call.local(table, own.cut(dim)), dim, own.ids)
    sizes = [*table.shape[:dim], ids.numel(), *table.shape[dim + 1 :]]
    # Adding a negative zero changes no bit, not even that of another zero.
    nothing = ops.neg.default(found.new_zeros(())).expand(sizes)
    spread = ops.index_copy.default(nothing, dim, own.places, found)
    sizes[dim : dim + 1] = ids.shape if wraps else [ids.numel()]
    return call.distributed(spread.view(sizes), own.summed(), sizes)


def _lone_ids(call: ShardedCall) -> tuple[Tensor, int] | None:
    """The one index of `x[ids]` or `x[:, ids]`, and its dimension."""
    given = [(each, dim) for dim, each in enumerate(call["indices"]) if each is not None]
    is_lone = len(given) == 1 and given[0][0].dtype in (torch.int64, torch.int32)
    return given[0] if is_lone else None


def _index(call: ShardedCall) -> Any:
    return _look_up(call, *lone, wraps=True) if (lone := _lone_ids(call)) else NotImplemented


def _update(
    call: ShardedCall, ids: Tensor, dim: int, wraps: bool, write: Callable[[Tensor, _OwnRows], Any]
) -> Any:
    table = call["self"]
    if not isinstance(table, DTensor) or not -table.dim() <= dim < table.dim():
        return NotImplemented
    dim %= table.dim()
    cuts = _cuts_of(table, dim)
    if not any(cuts) and not call.written and table.stride(dim) == 0:  # the zeros of a gradient
        cuts = _cuts_seen_with(ids, table.shape[dim])
    if not any(cuts):
        return NotImplemented
    own = _OwnRows(call, ids, table.shape[dim], cuts, wraps)
    if call.written:
        is_in_place = list(table.placements) == own.cut(dim)
        return write(table._local_tensor, own) if is_in_place else NotImplemented
    is_whole = all(each.is_replicate() for each in table.placements)
    part = (
        table._local_tensor.narrow(dim, own.first, own.count)
        if is_whole
        else call.local(table, own.cut(dim))
    )
    return call.distributed(write(part, own), own.cut(dim), list(table.shape))


def _index_add(call: ShardedCall) -> Any:
    def add(part: Tensor, own: _OwnRows) -> Any:
        return call.run(
            self=part, index=own.ids, source=own.among(call.local(call["source"]), call["dim"])
        )

    return _update(call, call["index"], call["dim"], False, add)


def _index_fill(call: ShardedCall) -> Any:
    def fill(part: Tensor, own: _OwnRows) -> Any:
        value = call["value"]
        return call.run(
            self=part,
            index=own.ids.long(),
            value=call.local(value) if call.has_tensor("value") else value,
        )

    return _update(call, call["index"], call["dim"], True, fill)


def _index_put(call: ShardedCall) -> Any:
    if not (lone := _lone_ids(call)):
        return NotImplemented
    (ids, dim), sizes = lone, call["self"].shape

    def put(part: Tensor, own: _OwnRows) -> Any:
        before, after = sizes[:dim], sizes[dim + 1 :]
        values = call.local(call["values"])
        values = values.expand(
            *[-1] * (values.dim() - len(sizes) - ids.dim() + 1), *before, *ids.shape, *after
        )
        values = values.reshape(*before, ids.numel(), *after)
        return call.run(self=part, indices=[*[None] * dim, own.ids], values=own.among(values, dim))

    return _update(call, ids, dim, True, put)


def _embedding_bag(call: ShardedCall) -> Any:
    table = call["weight"]
    if not any(cuts := _cuts_of(table, 0)) or call["mode"] not in (_SUM, _MEAN):
        return NotImplemented
    own = _OwnRows(call, call["indices"], len(table), cuts)
    whole = {
        name: call.local(call[name])
        for name in ("indices", "offsets", "per_sample_weights")
        if call.has_tensor(name)
    }
    part = call.local(table, own.cut(0))
    # The other results say nothing of the table's values.
    _, *others = call.run(weight=part.new_zeros(()).expand(len(table), 1), **whole)
    own_before = torch.nn.functional.pad(own.mask.cumsum(0), (1, 0)).to(whole["offsets"].dtype)
    padding = call["padding_idx"] - own.first
    bags = call.run(
        weight=part,
        indices=own.ids,
        offsets=own_before[whole["offsets"]],
        mode=_SUM,
        per_sample_weights=own.among(whole.get("per_sample_weights")),
        padding_idx=padding if call["padding_idx"] >= 0 and 0 <= padding < own.count else -1,
    )[0]
    if call["mode"] == _MEAN:
        bags = ops.div.Tensor(bags, others[1][: len(bags)].clamp_min(1).unsqueeze(1))
    replicated: list[Placement] = [Replicate()] * call.mesh.ndim
    return call.distributed(bags, own.summed(), list(bags.shape)), *(
        call.distributed(each, replicated, list(each.shape)) for each in others
    )


def _gather_reduce(call: ShardedCall) -> Any:
    x, src, dst, size = call["x"], call["src"], call["dst"], call["size"]
    from_own, to_own = _cuts_of(x, 0), _cuts_seen_with(dst, size)
    has_cut_edges = any(_cuts_of(src, 0) + _cuts_of(dst, 0))
    if call["reduce"] == "mean" and (any(from_own) or has_cut_edges) and x.is_floating_point():
        counts = ops.clamp_min.default(ops._group_sizes.default(dst, size), 1)
        return ops.div.Tensor(call.run(reduce="sum"), counts.view(size, *[1] * (x.dim() - 1)))
    if call["reduce"] != "sum" or not any(from_own + to_own) or not can_be_summed(x.dtype):
        return NotImplemented
    weight = call.local(call["weight"]) if call.has_tensor("weight") else None
    sizes = [size, *x.shape[1:]]
    if any(from_own):
        own = _OwnRows(call, src, len(x), from_own)
        part = call.run(
            x=call.local(x, own.cut(0)),
            src=own.ids,
            dst=own.among(_checked(call, dst, size)),
            weight=own.among(weight),
        )
        return call.distributed(part, own.summed(), sizes)
    own = _OwnRows(call, dst, size, to_own)
    part = call.run(
        x=call.local(x),
        src=own.among(_checked(call, src, len(x))),
        dst=own.ids,
        size=own.count,
        weight=own.among(weight),
    )
    return call.distributed(part, own.cut(0), sizes)


HANDLERS: dict[str, Callable[[ShardedCall], Any]] = {
    "index_select": lambda call: _look_up(call, call["index"], call["dim"], wraps=False),
    "index": _index,
    "index_add": _index_add,
    "index_fill": _index_fill,
    "index_put": _index_put,
    "_embedding_bag": _embedding_bag,
    "gather_reduce": _gather_reduce,
}
