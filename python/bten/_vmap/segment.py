"""vmap rules for message passing. Examples that share a graph become more columns of its rows."""

from typing import Any

from torch import Tensor

from bten._vmap.batch import Batch, Op, Operand, any_batch, has_dims, stacked


def _as_heads(operand: Operand, size: int) -> Tensor:
    return stacked(operand, size).movedim(0, 1)


def gather_reduce(
    op: Op,
    size: int,
    x: Operand,
    src: Operand,
    dst: Operand,
    rows: int,
    weight: Operand | None = None,
    reduce: str = "sum",
) -> Any:
    if any_batch(src, dst) or x.ndim == 0 or (weight is not None and weight.ndim == 0):
        return NotImplemented
    if weight is not None and (isinstance(weight, Batch) or weight.ndim > 1):
        weight = _as_heads(weight, size)
    return op(_as_heads(x, size), src, dst, rows, weight, reduce).movedim(1, 0)


def gather_dot(op: Op, size: int, a: Operand, i: Operand, b: Operand, j: Operand) -> Any:
    if any_batch(i, j) or min(a.ndim, b.ndim) < 2:
        return NotImplemented
    return op(_as_heads(a, size), i, _as_heads(b, size), j).movedim(1, 0)


def by_rows(op: Op, size: int, *args: Any) -> Any:
    """The tensors have a row for each value of the index, which follows them."""
    *tensors, index, groups = args
    if any_batch(index) or any(each.ndim == 0 for each in tensors):
        return NotImplemented
    return op(*(_as_heads(each, size) for each in tensors), index, groups).movedim(1, 0)


def segment_reduce(
    op: Op, size: int, data: Any, reduce: str, lengths: Any, offsets: Any, axis: int, *rest: Any
) -> Any:
    if any_batch(lengths, offsets) or not has_dims(data, axis):
        return NotImplemented
    rows = op(data.examples.movedim(0, -1), reduce, lengths, offsets, axis % data.ndim, *rest)
    return rows.movedim(-1, 0)
