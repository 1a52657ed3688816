"""Reductions over a sharded dimension that are more than a sum of each process's results."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import torch.distributed as dist
from torch.distributed.tensor import DTensor, Placement, Replicate, Shard

from bten._dtypes import accumulate_type
from bten._ops import ops

from .call import ShardedCall, sharded_dims
from .labels import reduced_dims


def _cut_dims(call: ShardedCall) -> list[int]:
    """The reduced dimensions that are sharded."""
    call.check()
    return [dim for dim in reduced_dims(call) if dim in sharded_dims(call["self"])]


def _total(call: ShardedCall, is_mean: bool) -> Any:
    """What is divided, or narrow, is summed across processes before it is rounded."""
    x, dims = call["self"], reduced_dims(call)
    dtype = call["dtype"] or x.dtype
    if not _cut_dims(call) or not dtype.is_floating_point or (not is_mean and dtype.itemsize >= 4):
        return NotImplemented
    wide = accumulate_type(dtype, x.device.type)
    terms = x if dtype == x.dtype else ops.cast.default(x, dtype)
    total = ops.sum.dim_IntList(terms, dims, call.arguments.get("keepdim", False), dtype=wide)
    if is_mean:
        total = ops.div.Scalar(total, prod(x.shape[dim] for dim in dims))
    return ops.cast.default(total, dtype)


def _best_of_bests(call: ShardedCall, over_dims: Any) -> Any:
    """The processes' results are gathered, since a back end's own maximum may drop a NaN."""
    x, cut, dims = call["self"], _cut_dims(call), reduced_dims(call)
    parts = [
        prod(call.mesh.size(i) for i, d in enumerate(sharded_dims(x)) if d == dim)
        for dim in range(x.dim())
    ]
    if not cut or any(x.shape[dim] % parts[dim] for dim in cut):  # a part may be empty
        return NotImplemented

    def sharded_but_for(whole: list[int]) -> list[Placement]:
        return [
            Replicate() if dim is None or dim in whole else Shard(dim) for dim in sharded_dims(x)
        ]

    placements = sharded_but_for([])
    sizes = [parts[dim] if dim in dims else size for dim, size in enumerate(x.shape)]
    bests = call.distributed(over_dims(call.local(x, placements), dims, True), placements, sizes)
    return over_dims(
        bests.redistribute(placements=sharded_but_for(cut)),
        dims,
        call.arguments.get("keepdim", False),
    )


def _extreme_of_all(call: ShardedCall, over_dims: Any) -> Any:
    return NotImplemented if "dim" in call.arguments else _best_of_bests(call, over_dims)


def _unscale(call: ShardedCall) -> None:
    """Every process learns of an infinity in any part."""
    parts = [each._local_tensor if isinstance(each, DTensor) else each for each in call["self"]]
    found, inverse = (
        each._local_tensor if isinstance(each, DTensor) else each
        for each in (call["found_inf"], call["inv_scale"])
    )
    call.run(self=parts, found_inf=found, inv_scale=inverse)
    for mesh in dict.fromkeys(
        each.device_mesh for each in call["self"] if isinstance(each, DTensor)
    ):
        for group in mesh.get_all_groups():
            dist.all_reduce(found, dist.ReduceOp.MAX, group)


HANDLERS: dict[str, Callable[[ShardedCall], Any]] = {
    "sum": partial(_total, is_mean=False),
    "mean": partial(_total, is_mean=True),
    "amax": partial(_best_of_bests, over_dims=ops.amax.default),
    "amin": partial(_best_of_bests, over_dims=ops.amin.default),
    "all": partial(_best_of_bests, over_dims=ops.all.dims),
    "any": partial(_best_of_bests, over_dims=ops.any.dims),
    "max": partial(_extreme_of_all, over_dims=ops.amax.default),
    "min": partial(_extreme_of_all, over_dims=ops.amin.default),
    "_amp_foreach_non_finite_check_and_unscale_": _unscale,
}
