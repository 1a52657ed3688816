"""vmap rules, by the names that operators declare. `batch.py` says what a rule must do."""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any

import torch
from torch import Tensor

from bten._dtypes import INEXACT, accumulate_type
from bten._ops import ops
from bten._vmap import indexing, segment, sorting
from bten._vmap.batch import (
    Batch,
    Op,
    Operand,
    any_batch,
    has_dims,
    name_of,
    past_batch,
    refuse_ragged,
    stacked,
    with_batch_before,
)


def _broadcasting(op: Op, size: int, *args: Any, **kwargs: Any) -> Any:
    rank = max(each.ndim for each in args if isinstance(each, Operand))
    if op._schema.is_mutable and rank > args[0].ndim:
        return NotImplemented
    return op(*(with_batch_before(a, rank) if isinstance(a, Batch) else a for a in args), **kwargs)


def _is_plain_as_a_vector(a: Operand, b: Operand) -> bool:
    """A 0-d tensor has less say in promotion, is not rounded to a narrow dtype, and may be on the
    CPU. A batch of them has none of these rights.
    """
    if not any(isinstance(each, Batch) and each.ndim == 0 for each in (a, b)):
        return True
    if a.dtype == b.dtype or a.device != b.device:
        return a.device == b.device

    def promoted(*ranks: int) -> torch.dtype:
        pairs = zip((a, b), ranks, strict=True)
        return torch.result_type(*(torch.empty([1] * rank, dtype=x.dtype) for x, rank in pairs))

    dtype = promoted(a.ndim, b.ndim)
    is_narrow = dtype in INEXACT and dtype.to_real().itemsize < 4
    return not is_narrow and dtype == promoted(*(x.ndim + isinstance(x, Batch) for x in (a, b)))


def _promoting(op: Op, size: int, *args: Any, **kwargs: Any) -> Any:
    """The last two tensors decide the dtype. `where` has a condition before them."""
    operands = [each for each in args if isinstance(each, Operand)]
    if len(operands) > 1 and not _is_plain_as_a_vector(*operands[-2:]):
        return NotImplemented
    return _broadcasting(op, size, *args, **kwargs)


def _all_promoting(op: Op, size: int, *args: Any, **kwargs: Any) -> Any:
    operands = [each for each in args if isinstance(each, Operand)]
    if not all(_is_plain_as_a_vector(*pair) for pair in combinations(operands, 2)):
        return NotImplemented
    return _broadcasting(op, size, *args, **kwargs)


def _masked_fill(op: Op, size: int, self: Operand, mask: Operand, value: Any) -> Any:
    if isinstance(value, Batch):
        return NotImplemented
    return _broadcasting(op, size, self, mask, value)


def _flip(op: Op, size: int, self: Batch, dims: Sequence[int]) -> Any:
    if not has_dims(self, *dims):
        return NotImplemented
    return op(self.examples, [past_batch(dim) for dim in dims])


def _reduction(
    op: Op, size: int, self: Batch, dims: list[int] | None = None, keep: bool = False, **kwargs: Any
) -> Any:
    if self.ndim == 0 and not dims:
        self, keep = Batch(self.examples.unsqueeze(1)), False
    dims = dims or list(range(self.ndim))
    if not has_dims(self, *dims):
        return NotImplemented
    overloads: dict[str, Op] = {"sum": ops.sum.dim_IntList, "mean": ops.mean.dim}
    along_dims = overloads.get(name_of(op)) or op
    return along_dims(self.examples, [past_batch(dim) for dim in dims], keep, **kwargs)


def _along_dim(op: Op, size: int, self: Batch, dim: int, *rest: Any, **kwargs: Any) -> Any:
    if not has_dims(self, dim):
        return NotImplemented
    return op(self.examples, past_batch(dim), *rest, **kwargs)


def _position_of_extreme(
    op: Op, size: int, self: Batch, dim: int | None = None, keep: bool = False
) -> Any:
    if dim is not None:
        return _along_dim(op, size, self, dim, keep)
    positions = op(self.examples.unsqueeze(1).flatten(1), 1)
    return positions.view(size, *[1] * self.ndim) if keep else positions


def _truth(
    op: Op, size: int, self: Batch, dims: int | list[int] | None = None, keep: bool = False
) -> Any:
    """An empty list of dimensions means none."""
    dims = list(range(self.ndim)) if dims is None else [dims] if isinstance(dims, int) else dims
    if dims and not has_dims(self, *dims):
        return NotImplemented
    return op.overloadpacket.dims(self.examples, [past_batch(dim) for dim in dims], keep)


def _quantize(op: Op, size: int, self: Batch, dtype: torch.dtype, block: Sequence[int]) -> Any:
    return op(self.examples, dtype, [1, *block]) if len(block) == self.ndim else NotImplemented


def _dequantize(
    op: Op, size: int, self: Operand, scale: Operand, block: Sequence[int], dtype: torch.dtype
) -> Any:
    if len(block) != self.ndim:
        return NotImplemented
    return op(stacked(self, size), stacked(scale, size), [1, *block], dtype)


def _extreme_of_all(op: Op, size: int, self: Batch) -> Any:
    """Not if it needs a gradient, which `amax` would not share among NaNs."""
    if self.dtype.is_floating_point and torch.is_grad_enabled():
        return NotImplemented
    return _reduction(getattr(ops, "a" + name_of(op)).default, size, self)


def _dot(op: Op, size: int, self: Operand, other: Operand) -> Any:
    """Not a matmul, which would add in a narrower type than `dot` does."""
    a, b = stacked(self, size), stacked(other, size)
    if a.ndim != 2 or (a.shape, a.dtype) != (b.shape, b.dtype):
        return NotImplemented
    wide = accumulate_type(a.dtype, "cuda" if a.is_cuda else "cpu")
    products = ops.mul.Tensor(ops.cast.default(a, wide), ops.cast.default(b, wide))
    return ops.cast.default(ops.sum.dim_IntList(products, [1]), a.dtype)


def _cat(op: Op, size: int, tensors: Sequence[Operand], dim: int = 0) -> Any:
    if len({each.ndim for each in tensors}) > 1 or not has_dims(tensors[0], dim):
        return NotImplemented
    return op([stacked(each, size) for each in tensors], past_batch(dim))


def _stacked_operands(arguments: Sequence[Any], size: int) -> list[Any]:
    return [stacked(each, size) if isinstance(each, Operand) else each for each in arguments]


def _have_rank(rank: int, arguments: Sequence[Any]) -> bool:
    return all(each.ndim == rank for each in arguments if isinstance(each, Operand))


def _by_element(op: Op, size: int, self: Operand, dim: int, *rest: Any, **kwargs: Any) -> Any:
    """gather and the scatters."""
    if not (has_dims(self, dim) and _have_rank(self.ndim, rest)):
        return NotImplemented
    return op(stacked(self, size), past_batch(dim), *_stacked_operands(rest, size), **kwargs)


def _by_slice(
    op: Op, size: int, self: Operand, dim: int, index: Operand, *rest: Any, **kwargs: Any
) -> Any:
    """index_select, index_copy, index_add and index_reduce."""
    if isinstance(index, Batch) or not (has_dims(self, dim) and _have_rank(self.ndim, rest)):
        return NotImplemented
    return op(stacked(self, size), past_batch(dim), index, *_stacked_operands(rest, size), **kwargs)


def _index_select(op: Op, size: int, self: Operand, dim: int, index: Operand) -> Any:
    if isinstance(self, Tensor) and has_dims(self, dim) and index.ndim == 1:
        ids = stacked(index, size)
        dim %= self.ndim
        return op(self, dim, ids.flatten()).unflatten(dim, ids.shape).movedim(dim, 0)
    return _by_slice(op, size, self, dim, index)


def _index_fill(op: Op, size: int, self: Operand, dim: int, index: Operand, value: Any) -> Any:
    if any_batch(index, value) or not has_dims(self, dim):
        return NotImplemented
    return op(stacked(self, size), past_batch(dim), index, value)


def _take(op: Op, size: int, self: Operand, index: Operand) -> Any:
    return NotImplemented if isinstance(self, Batch) else op(self, stacked(index, size))


def _sized_by_first_argument(op: Op, size: int, self: Operand, *args: Any, **kwargs: Any) -> Any:
    if isinstance(self, Batch) and kwargs.get("output_size") is None:
        raise refuse_ragged(name_of(op))
    return NotImplemented


def _sized_by_last_argument(op: Op, size: int, *args: Operand) -> Any:
    if isinstance(args[-1], Batch):
        raise refuse_ragged(name_of(op))
    return NotImplemented


Rule = Callable[..., Any]

RULES: dict[str, Rule] = {
    "loop": lambda *args, **kwargs: NotImplemented,
    "broadcasting": _broadcasting,
    "promoting": _promoting,
    "all_promoting": _all_promoting,
    "reduction": _reduction,
    "along_dim": _along_dim,
    "extreme_of_all": _extreme_of_all,
    "position_of_extreme": _position_of_extreme,
    "truth": _truth,
    "sorting": sorting.sorting,
    "searchsorted": sorting.searchsorted,
    "bucketize": sorting.bucketize,
    "sized_by_first_argument": _sized_by_first_argument,
    "quantize": _quantize,
    "dequantize": _dequantize,
    "by_element": _by_element,
    "by_slice": _by_slice,
    "sized_by_last_argument": _sized_by_last_argument,
    "index": indexing.index,
    "index_put": indexing.index_put,
    "index_summed": indexing.index_summed,
    "index_select": _index_select,
    "index_fill": _index_fill,
    "take": _take,
    "masked_fill": _masked_fill,
    "flip": _flip,
    "dot": _dot,
    "cat": _cat,
    "gather_reduce": segment.gather_reduce,
    "gather_dot": segment.gather_dot,
    "by_rows": segment.by_rows,
    "segment_reduce": segment.segment_reduce,
}
