"""vmap rules for sorts and searches."""

from typing import Any

from torch import Tensor

from bten._ops import ops
from bten._vmap.batch import Batch, Op, Operand, has_dims, past_batch, stacked


def sorting(op: Op, size: int, self: Batch, *args: Any, **kwargs: Any) -> Any:
    """`dim` is a keyword in some overloads, and is left out where it has its default."""
    names = [argument.name for argument in op._schema.arguments[1:]]
    named = dict(zip(names, args, strict=False)) | kwargs
    if not has_dims(self, dim := named.get("dim", -1)):
        return NotImplemented
    return op(self.examples, **named | {"dim": past_batch(dim)})


def _is_a_lone_vector(sequence: Operand) -> bool:
    return isinstance(sequence, Tensor) and sequence.ndim == 1


def searchsorted(op: Op, size: int, sequence: Operand, self: Any, *rest: Any) -> Any:
    *options, sorter = rest
    # A batch of 0-d queries would have another say in promotion.
    if not isinstance(self, Operand) or (self.ndim == 0 and self.dtype != sequence.dtype):
        return NotImplemented
    queries = stacked(self, size)
    if _is_a_lone_vector(sequence) and not isinstance(sorter, Batch):
        return op(sequence, queries, *rest)
    if sequence.ndim == 0 or sequence.ndim not in (1, self.ndim):
        return NotImplemented
    sorters = None if sorter is None else stacked(sorter, size)
    rows = queries.unsqueeze(1).flatten(1) if sequence.ndim == 1 else queries
    return op(stacked(sequence, size), rows, *options, sorters).view(queries.shape)


def bucketize(
    op: Op,
    size: int,
    self: Any,
    boundaries: Operand,
    *,
    out_int32: bool = False,
    right: bool = False,
) -> Any:
    if boundaries.ndim != 1:
        return NotImplemented
    return searchsorted(ops._searchsorted.Tensor, size, boundaries, self, out_int32, right, None)
