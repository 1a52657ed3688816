"""scatter_reduce and index_reduce as a dense reduction over the terms of each place.

aten's own derivatives of the two cannot judge bten's. They take no complex numbers, give excluded
elements a share, and have no forward mode for `index_reduce` or for a product.
"""

import torch

from bten._check import oracle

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
