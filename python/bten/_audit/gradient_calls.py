"""aten's backward operators, each as a call that the oracle can answer with the same values."""

from collections.abc import Callable
from typing import Any

import torch

from bten._check.call import Call
from bten._check.oracle import widened
from bten._check.segments import BAG_REDUCTIONS, Lookups, Segments


def _embedding(given: dict[str, Any]) -> Call:
    gradient, indices = given["grad_output"], given["indices"]
    counted = indices != given["padding_idx"]
    table = gradient.new_zeros(given["num_weights"], gradient.size(-1))
    return Call("index_add", (table, 0, indices[counted], gradient[counted]))


def _lookups(given: dict[str, Any]) -> Lookups:
    return Lookups.of(given["indices"], given["offsets"], len(given["grad"]), given["padding_idx"])


def _bag_table(given: dict[str, Any]) -> Call:
    gradient, rows, sizes = given["grad"], given["num_weights"], given["bag_size"][:, None]
    reduce, lookups = BAG_REDUCTIONS[given["mode"]], _lookups(given)
    if reduce == "amax":
        zeros, counted = gradient.new_zeros(rows, gradient.size(1)), gradient.where(sizes != 0, 0)
        return Call("scatter_add", (zeros, 0, given["maximum_indices"], counted))
    if reduce == "mean":
        gradient = widened(gradient) / sizes.clamp(min=1)
    scales = lookups.scales(given["per_sample_weights"])
    scales = None if scales is None else scales.conj()
    by_frequency = "mean" if given["scale_grad_by_freq"] else "sum"
    return Call("gather_reduce", (gradient, lookups.bags, lookups.rows, rows, scales, by_frequency))


def _bag_scales(given: dict[str, Any]) -> Call:
    """A lookup that does not count pairs two added rows of zeros."""
    lookups, sides = _lookups(given), []
    for table, rows in ((given["weight"].conj(), lookups.rows), (given["grad"], lookups.bags)):
        index = torch.full(lookups.kept.shape, len(table)).masked_scatter(lookups.kept, rows)
        sides += [torch.constant_pad_nd(table, [0, 0, 0, 1]), index]
    return Call("gather_dot", tuple(sides))


def _segments(given: dict[str, Any]) -> Call:
    data, reduce = widened(given["data"]), given["reduce"]
    segments = Segments.of(data, given)
    counted = torch.full(data.shape, True)
    if reduce not in ("sum", "mean"):
        counted = (data == segments.spread(widened(given["output"]))) | data.isnan()
    shares = segments.spread(widened(given["grad"]))
    if reduce != "sum":
        shares = shares / segments.spread(segments.total(counted.long())).clamp(min=1)
    return Call("cast", (shares.where(counted, 0), given["data"].dtype))


GRADIENT_CALLS: dict[str, Callable[[dict[str, Any]], Call]] = {
    "embedding_dense_backward": _embedding,
    "_embedding_bag_backward": _bag_table,
    "_embedding_bag_per_sample_weights_backward": _bag_scales,
    "_segment_reduce_backward": _segments,
}
