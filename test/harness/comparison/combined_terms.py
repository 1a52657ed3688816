"""The segment operators as a dense reduction over the terms of each place.

aten's own derivatives of them cannot judge bten's. They take no complex numbers, give excluded
elements a share, and mostly have no forward mode or second order.
"""

import torch

from bten._check import oracle
from bten._check.call import Call
from bten._check.formulas import FORMULAS
from bten._check.segments import Lookups, Segments, reduction_of

_IDENTITIES = {"sum": 0, "mean": 0, "prod": 1, "amax": -torch.inf, "amin": torch.inf}


def _product(terms):
    """By halves, since the derivative of `prod` divides, and so leaves noise where 0 is right."""
    while terms.size(1) > 1:
        terms = torch.cat([terms, torch.ones_like(terms[:, : terms.size(1) % 2])], 1)
        terms = terms[:, ::2] * terms[:, 1::2]
    return terms


def term_by_term(call):
    """The result of `call`, computed in float64 and rounded once."""
    table, dim, index, source, reduce = call.args
    if call.name == "index_reduce" and source.dim() > 0:
        index = index.view([-1 if d == dim % source.dim() else 1 for d in range(source.dim())])
        index = index.expand(source.shape)
    numbers = torch.arange(table.numel())
    places = numbers.view(table.shape).gather(dim, index.long()).flatten()
    entries = torch.atleast_1d(source)[tuple(map(slice, index.shape))] if len(places) else source
    entries = entries.flatten()[: len(places)]

    is_reached = places == numbers[:, None]
    keeps_own = ~is_reached.any(1, keepdim=True) | call.kwargs.get("include_self", True)
    counts = torch.cat([keeps_own, is_reached], 1)
    own, entries = (each.to(oracle.widest(table.dtype)) for each in (table.reshape(-1, 1), entries))
    terms = torch.cat([own, entries.expand(is_reached.shape)], 1).where(counts, _IDENTITIES[reduce])
    if reduce == "mean":
        result = terms.sum(1) / counts.sum(1)
    else:
        result = _product(terms) if reduce == "prod" else getattr(terms, reduce)(1)
    return result.view(table.shape).to(table.dtype)


def segment_by_segment(call):
    data, initial, reduce = call.args[0], call.named["initial"], reduction_of(call)
    segments, combine = Segments.of(data, call.named), "sum" if reduce == "mean" else reduce
    start = data.new_full(segments.shape, _IDENTITIES[combine] if initial is None else initial)
    scatter = Call("scatter_reduce.two", (start, segments.axis, segments.index, data, combine))
    result = term_by_term(scatter)
    if reduce == "mean":
        result = result / segments.total(torch.ones(data.shape)).clamp(min=1)
    return result.narrow(segments.axis, 0, segments.count)


def bag_by_bag(call):
    table, lookups, reduce = call.args[0], Lookups.in_call(call), reduction_of(call)
    if reduce == "amax":
        return table.gather(0, lookups.winners(table.detach())) * (lookups.sizes()[:, None] > 0)
    scales = lookups.scales(call.named["per_sample_weights"])
    return FORMULAS["gather_reduce"](
        table, lookups.rows, lookups.bags, lookups.count, scales, reduce
    )
