"""vmap rules for the operators that take a list of indices."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from bten._dtypes import MASKS
from bten._vmap.batch import (
    Batch,
    Op,
    Operand,
    any_batch,
    refuse_ragged,
    stacked,
    with_batch_before,
)

Indices = Sequence[Operand | None]


class _Selection(NamedTuple):
    table: Tensor
    indices: list[Tensor | None]
    batch_in_table: int
    dims_after_batch: int  # in what is selected


def _is_mask(index: Operand) -> bool:
    return index.dtype in MASKS


def _select(table: Operand, indices: Indices, size: int) -> _Selection | None:
    """One selection that holds every example's."""
    given = {dim: index for dim, index in enumerate(indices) if index is not None}
    covered = sum(i.ndim if i is not None and _is_mask(i) else 1 for i in indices)
    if not given or covered > table.ndim:
        return None
    shared = [index for index in indices if not isinstance(index, Batch)]
    if len(shared) == len(indices):
        return _Selection(stacked(table, size).movedim(0, -1), shared, -1, 0)
    if any(map(_is_mask, given.values())):
        return None

    # The batch becomes the last dimension of the indices.
    first, last = min(given), max(given)
    is_adjacent = last - first + 1 == len(given)
    slice_dims_after = table.ndim - (last + 1 if is_adjacent else len(given))
    combined = [None if index is None else with_batch_before(index, 0) for index in indices]
    if isinstance(table, Batch):
        combined.insert(first, torch.arange(size, device=table.device))
        table = table.examples.movedim(0, first)
    return _Selection(table, combined, first, slice_dims_after)


def index(op: Op, size: int, table: Operand, indices: Indices) -> Any:
    if any(isinstance(each, Batch) and _is_mask(each) for each in indices):
        raise refuse_ragged("index")
    if (selection := _select(table, indices, size)) is None:
        return NotImplemented
    return op(selection.table, selection.indices).movedim(-1 - selection.dims_after_batch, 0)


def index_put(
    op: Op, size: int, table: Operand, indices: Indices, values: Operand, accumulate: bool = False
) -> Any:
    selection = _select(Batch(stacked(table, size)), indices, size)
    # A lone value may have another dtype or device, and a batch of them may not.
    if selection is None or (values.dtype, values.device) != (table.dtype, table.device):
        return NotImplemented
    values = with_batch_before(values, selection.dims_after_batch)
    result = op(selection.table, selection.indices, values, accumulate)
    return None if result is None else result.movedim(selection.batch_in_table, 0)


def index_summed(op: Op, size: int, table: Operand, indices: Indices, sizes: list[int]) -> Any:
    selection = _select(table, indices, size)
    if selection is None or any_batch(*indices):
        return NotImplemented
    return op(selection.table, selection.indices, [*sizes, size]).movedim(-1, 0)
