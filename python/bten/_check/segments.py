"""The segment operators and message passing, each taken apart into rows and where they go."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from bten._check.call import Call
from bten._check.formulas import along_rows

BAG_REDUCTIONS = ("sum", "mean", "amax")


def reduction_of(call: Call) -> str:
    """Under the name that `scatter_reduce` has for it."""
    given = call.named
    if call.name == "embedding_bag":
        return BAG_REDUCTIONS[given["mode"]]
    return str({"max": "amax", "min": "amin"}.get(given["reduce"], given["reduce"]))


def segment_ids(offsets: Tensor, rows: int) -> Tensor:
    """For each row, its segment along the last dimension. One outside them all gets their count."""
    places = torch.arange(rows, device=offsets.device).expand(*offsets.shape[:-1], rows)
    ids = torch.searchsorted(offsets.long().contiguous(), places.contiguous(), right=True) - 1
    return ids.masked_fill(ids < 0, offsets.size(-1) - 1)


@dataclass(frozen=True)
class Segments:
    """A `segment_reduce` as a scatter along `axis`, into a spare segment after its own."""

    axis: int
    count: int
    index: Tensor

    @classmethod
    def of(cls, data: Tensor, given: dict[str, Any]) -> "Segments":
        offsets = given.get("offsets")
        if offsets is None:
            offsets = torch.constant_pad_nd(given["lengths"].cumsum(-1), [1, 0])
        axis = offsets.dim() - 1
        index = along_rows(segment_ids(offsets, data.size(axis)), data).expand(data.shape)
        return cls(axis, offsets.size(-1) - 1, index.contiguous())

    @property
    def shape(self) -> list[int]:
        sizes = enumerate(self.index.shape)
        return [self.count + 1 if dim == self.axis else size for dim, size in sizes]

    def total(self, terms: Tensor) -> Tensor:
        return terms.new_zeros(self.shape).scatter_add_(self.axis, self.index, terms)

    def spread(self, per_segment: Tensor) -> Tensor:
        """Each row's value of its segment, or zero."""
        padding = [0, 0] * (per_segment.dim() - 1 - self.axis)
        padded = torch.constant_pad_nd(per_segment, [*padding, 0, 1])
        return padded.narrow(self.axis, 0, self.count + 1).gather(self.axis, self.index)


@dataclass(frozen=True)
class Lookups:
    """Those of an `embedding_bag` that count: they are in a bag, and are not padding."""

    count: int  # of the bags
    kept: Tensor
    rows: Tensor
    bags: Tensor

    @classmethod
    def of(cls, indices: Tensor, offsets: Tensor, count: int, padding_row: int) -> "Lookups":
        indices = indices.flatten().long()
        bags = segment_ids(offsets, len(indices)) if count else torch.zeros_like(indices)
        kept = (bags < count) & (indices != padding_row)
        return cls(count, kept, indices[kept], bags[kept])

    @classmethod
    def in_call(cls, call: Call) -> "Lookups":
        given = call.named
        count = len(given["offsets"]) - given["include_last_offset"]
        padding = given.get("padding_idx")
        padding_row = -1 if padding is None else padding % len(given["weight"])
        return cls.of(given["indices"], given["offsets"], count, padding_row)

    def sizes(self) -> Tensor:
        return torch.bincount(self.bags, minlength=self.count)

    def scales(self, per_sample_weights: Tensor | None) -> Tensor | None:
        if per_sample_weights is None:
            return None
        # As rows, since torch 2.11 selects single elements of only some dtypes.
        return per_sample_weights[:, None].index_select(0, self.kept.nonzero()[:, 0])[:, 0]

    def winners(self, table: Tensor) -> Tensor:
        """A bag's first row if that is NaN, and else the first with its maximum; or 0."""
        terms, total = table[self.rows], len(self.rows)
        index = self.bags[:, None].expand(terms.shape).contiguous()

        def first_where(holds: Tensor) -> Tensor:
            places = torch.where(holds, torch.arange(total)[:, None], total)
            none = torch.full((self.count, table.size(1)), total)
            return none.scatter_reduce(0, index, places, "amin")

        is_first = self.bags.diff(prepend=torch.tensor([-1])) != 0
        ordered = terms.nan_to_num(-torch.inf, torch.inf, -torch.inf)
        best = table.new_zeros(self.count, table.size(1))
        best = best.scatter_reduce(0, index, ordered, "amax", include_self=False)
        wins = (terms == best[self.bags]) | (is_first[:, None] & terms.isnan())
        return torch.cat([self.rows, torch.tensor([0])])[first_where(wins)]
