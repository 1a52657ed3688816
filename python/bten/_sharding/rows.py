"""Lookups in a table whose rows are sharded, and updates of it. The table never moves.

Every process sees all the ids and keeps those of its own rows, so a lookup is a partial sum.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard
from torch.utils.weak import WeakIdKeyDictionary

from bten._ops import ops

from .call import ShardedCall, can_be_summed, is_in_derivative, is_narrow, sharded_dims
from .totals import in_float32

_SUM, _MEAN = 0, 1  # modes of embedding_bag

# For the memory of some ids, the dimensions of the mesh that cut the tables they were looked up in,
# by mesh and rows. A gradient is cut likewise, which saves room and never changes a value.
_cuts_by_ids: Any = WeakIdKeyDictionary()


def _cuts_of(table: Tensor, dim: int) -> list[bool]:
    return [each == dim % max(table.dim(), 1) for each in sharded_dims(table)]


def _cuts_seen_with(call: ShardedCall, ids: Tensor, rows: int) -> list[bool]:
    if not is_in_derivative() or not isinstance(ids, DTensor) or call.is_traced:
        return []
    seen = _cuts_by_ids.get(ids._local_tensor.untyped_storage(), {})
    return list(seen.get((call.mesh, rows), []))


def _can_read_ids(call: ShardedCall) -> bool:
    """Dynamo leaves a call that raises out of its graph. A backward graph, which is traced later
    and on other tensors, has no such way out, so there the rows are gathered.
    """
    parts = [each._local_tensor for each in call.tensors if isinstance(each, DTensor)]
    if any(isinstance(each, FakeTensor) for each in parts):
        raise NotImplementedError(
            f"{call.name}: a call on a table that is sharded by rows cannot be traced, since each "
            "process's work depends on the ids. Compile without fullgraph=True."
        )
    return not call.is_traced


def _checked(call: ShardedCall, ids: Tensor, rows: int, wraps: bool = False) -> Tensor:
    """All the ids. Each process has to raise for a bad one, or the others would wait for it."""
    whole = call.local(ids).flatten()
    if (outside := whole[(whole < (-rows if wraps else 0)) | (whole >= rows)]).numel():
        raise IndexError(f"{call.name}: index {outside[0]} is out of bounds for {rows} rows")
    return whole % rows if wraps else whole


class _OwnRows:
    """The ids that name this process's part of `rows` rows, which `cuts` divide."""

    def __init__(
        self,
        call: ShardedCall,
        ids: Tensor,
        rows: int,
        cuts: list[bool],
        wraps: bool = False,
        padding: int = -1,
    ) -> None:
        self._cuts = cuts
        self.first, self.count = 0, rows
        for along in (along for along, is_cut in enumerate(cuts) if is_cut):
            full = -(-self.count // call.mesh.size(along))
            before = min(full * call.mesh.get_local_rank(along), self.count)
            self.first, self.count = self.first + before, min(full, self.count - before)
        call.check()
        shifted = _checked(call, ids, rows, wraps) - self.first
        self.mask = (shifted >= 0) & (shifted < self.count) & (shifted != padding - self.first)
        self.places = ops.nonzero.default(self.mask).flatten()
        self.ids = shifted[self.places]
        if isinstance(ids, DTensor):
            _cuts_by_ids.setdefault(ids._local_tensor.untyped_storage(), {})[call.mesh, rows] = cuts

    def cut(self, dim: int) -> list[Placement]:
        return [Shard(dim) if cuts else Replicate() for cuts in self._cuts]

    def summed(self) -> list[Placement]:
        return [Partial() if cuts else Replicate() for cuts in self._cuts]

    def among(self, whole: Tensor | None, dim: int = 0) -> Tensor | None:
        return None if whole is None else ops.index_select.default(whole, dim, self.places)


def _look_up(call: ShardedCall, ids: Tensor, dim: int, wraps: bool) -> Any:
    table = call["self"]
    cuts = _cuts_of(table, dim)
    if not (any(cuts) and can_be_summed(table.dtype) and _can_read_ids(call)):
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
        cuts = _cuts_seen_with(call, ids, table.shape[dim])
    if not (any(cuts) and _can_read_ids(call)):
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
    cuts, dtype = _cuts_of(table, 0), table.dtype
    adds = call["mode"] in (_SUM, _MEAN) and (can_be_summed(dtype) or is_narrow(dtype))
    if not (any(cuts) and adds and _can_read_ids(call)):
        return NotImplemented
    own = _OwnRows(call, call["indices"], len(table), cuts, padding=call["padding_idx"])
    whole = {
        name: call.local(call[name])
        for name in ("indices", "offsets", "per_sample_weights")
        if call.has_tensor(name)
    }
    part = call.local(table, own.cut(0))
    # The other results say nothing of the table's values.
    _, *others = call.run(weight=part.new_zeros(1, 1).expand(len(table), 1), **whole)
    own_before = torch.nn.functional.pad(own.mask.cumsum(0), (1, 0)).to(whole["offsets"].dtype)
    ids, scales = own.ids, own.among(whole.get("per_sample_weights"))
    if is_narrow(dtype):  # as `in_float32` does, but only for the rows that are read
        part = ops.cast.default(ops.index_select.default(part, 0, ids), torch.float32)
        ids = torch.arange(len(ids), device=ids.device)
        scales = None if scales is None else ops.cast.default(scales, torch.float32)
    bags = call.run(
        weight=part,
        indices=ids,
        offsets=own_before[whole["offsets"]],
        mode=_SUM,
        per_sample_weights=scales,
        padding_idx=-1,
    )[0]
    if call["mode"] == _MEAN:
        bags = ops.div.Tensor(bags, others[1][: len(bags)].clamp_min(1).unsqueeze(1))
    summed = call.distributed(bags, own.summed(), list(bags.shape))
    return ops.cast.default(summed, dtype) if is_narrow(dtype) else summed, *map(call.whole, others)


def _gather_reduce(call: ShardedCall) -> Any:
    x, src, dst, size = call["x"], call["src"], call["dst"], call["size"]
    from_own, to_own = _cuts_of(x, 0), _cuts_seen_with(call, dst, size)
    has_cut_edges = any(_cuts_of(src, 0) + _cuts_of(dst, 0))
    if call["reduce"] not in ("sum", "mean") or not (any(from_own + to_own) or has_cut_edges):
        return NotImplemented
    dtype, is_mean = call.check().dtype, call["reduce"] == "mean"
    if is_narrow(dtype) and (any(from_own) or (is_mean and has_cut_edges)):
        return in_float32(call)
    if is_mean and dtype.is_floating_point and (any(from_own) or has_cut_edges):
        counts = ops.clamp_min.default(ops._group_sizes.default(dst, size), 1)
        return ops.div.Tensor(call.run(reduce="sum"), counts.view(size, *[1] * (x.dim() - 1)))
    if is_mean or not (any(from_own + to_own) and can_be_summed(dtype) and _can_read_ids(call)):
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
