"""Reductions over a sharded dimension that are more than a sum of each process's results."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor, Placement, Replicate, Shard
from torch.utils._pytree import tree_map_only

from bten._ops import ops

from .call import ShardedCall, has_empty_part, is_narrow, largest_across, sharded_dims
from .labels import reduced_dims


def in_float32(call: ShardedCall) -> Tensor:
    """A sum of narrow floats, whose parts would be rounded or overflow, is completed in float32."""
    dtype = call.check().dtype
    wide = {
        name: ops.cast.default(_as(call[name], dtype), torch.float32)
        for name in ("self", "tensor", "x", "weight", "a", "b")
        if call.has_tensor(name)
    }
    return ops.cast.default(call.run(**wide), dtype)


def _as(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    return tensor if tensor.dtype == dtype else ops.cast.default(tensor, dtype)


def _cut_dims(call: ShardedCall) -> list[int]:
    """The reduced dimensions that are sharded."""
    call.check()
    return [dim for dim in reduced_dims(call) if dim in sharded_dims(call["self"])]


def _total(call: ShardedCall, is_mean: bool) -> Any:
    """What is divided, or narrow, is summed across processes before it is rounded."""
    x, dims = call["self"], reduced_dims(call)
    dtype = call["dtype"] or x.dtype
    if not _cut_dims(call) or not (dtype.is_floating_point if is_mean else is_narrow(dtype)):
        return NotImplemented
    # A sum rounds its terms to the result's dtype, and a mean only its result.
    terms, wide = x if is_mean else _as(x, dtype), torch.float32 if is_narrow(dtype) else dtype
    total = ops.sum.dim_IntList(terms, dims, call.arguments.get("keepdim", False), dtype=wide)
    if is_mean:
        total = ops.div.Scalar(total, prod(x.shape[dim] for dim in dims))
    return _as(total, dtype)


def _best_of_bests(call: ShardedCall, over_dims: Any) -> Any:
    """The processes' results are gathered, since a back end's own maximum may drop a NaN."""
    x, cut, dims = call["self"], _cut_dims(call), reduced_dims(call)
    counts = [
        [call.mesh.size(along) for along, each in enumerate(sharded_dims(x)) if each == dim]
        for dim in range(x.dim())
    ]
    if not cut or any(has_empty_part(x.shape[dim], counts[dim]) for dim in cut):
        return NotImplemented

    def sharded_but_for(whole: list[int]) -> list[Placement]:
        return [
            Replicate() if dim is None or dim in whole else Shard(dim) for dim in sharded_dims(x)
        ]

    placements = sharded_but_for([])
    sizes = [prod(counts[dim]) if dim in dims else size for dim, size in enumerate(x.shape)]
    bests = call.distributed(over_dims(call.local(x, placements), dims, True), placements, sizes)
    return over_dims(
        bests.redistribute(placements=sharded_but_for(cut)),
        dims,
        call.arguments.get("keepdim", False),
    )


def _extreme_of_all(call: ShardedCall, over_dims: Any) -> Any:
    return NotImplemented if "dim" in call.arguments else _best_of_bests(call, over_dims)


def unscale(call: ShardedCall) -> None:
    """Every process learns of an infinity in any part."""
    gradients, flag = call["self"], call["found_inf"]
    found, inverse = (
        call.local(each) if isinstance(each, DTensor) else each
        for each in (flag, call["inv_scale"])
    )
    parts = tree_map_only(DTensor, lambda each: each._local_tensor, gradients)
    call.run(self=parts, found_inf=found, inv_scale=inverse)
    for mesh in dict.fromkeys(each.device_mesh for each in gradients if isinstance(each, DTensor)):
        if mesh.get_coordinate() is not None:
            found.copy_(largest_across(mesh, found))
    if isinstance(flag, DTensor) and found is not flag._local_tensor:
        call.store(flag, call.whole(found))


HANDLERS: dict[str, Callable[[ShardedCall], Any]] = {
    "sum": partial(_total, is_mean=False),
    "mean": partial(_total, is_mean=True),
    "amax": partial(_best_of_bests, over_dims=ops.amax.default),
    "amin": partial(_best_of_bests, over_dims=ops.amin.default),
    "all": partial(_best_of_bests, over_dims=ops.all.dims),
    "any": partial(_best_of_bests, over_dims=ops.any.dims),
    "max": partial(_extreme_of_all, over_dims=ops.amax.default),
    "min": partial(_extreme_of_all, over_dims=ops.amin.default),
}
