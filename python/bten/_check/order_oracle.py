"""The oracle for the operators that compare, sort, search or count.

aten lacks several dtypes here, lets NaN upset a search, and wraps a number that an integer dtype
cannot hold. So most of these work on int64 keys that have the elements' order.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor

from bten._check import oracle
from bten._check.call import Call
from bten._dtypes import FLOAT8, INEXACT, INTEGERS

_HIGHEST = 2**63 - 1


def _keys(tensor: Tensor) -> Tensor:
    """The two zeros share a key, and every NaN has the highest."""
    if not tensor.is_floating_point():
        return tensor.long() ^ (-_HIGHEST - 1) if tensor.dtype == torch.uint64 else tensor.long()
    wide = tensor.double()
    size = wide.abs().view(torch.int64)
    return torch.where(wide.isnan(), _HIGHEST, torch.where(wide < 0, -size, size))


def _is_nan(tensor: Tensor) -> Tensor:
    return oracle.widened(tensor).isnan()


def _moved(move: Callable[[Tensor], Tensor], tensor: Tensor) -> Tensor:
    return move(oracle.widened(tensor)).to(tensor.dtype)


def side_of_range(number: Any, dtype: torch.dtype) -> int:
    """1 if `number` is an integer above the range of the integer `dtype`, -1 if below, else 0."""
    if dtype not in INTEGERS or type(number) is not int:
        return 0
    return (number > torch.iinfo(dtype).max) - (number < torch.iinfo(dtype).min)


def _as(operand: Any, dtype: torch.dtype) -> Tensor:
    return (operand if isinstance(operand, Tensor) else oracle.as_tensor(operand)).to(dtype)


def _comparison(call: Call) -> Tensor:
    a, b = call.args
    dtype, compare = torch.result_type(a, b), getattr(torch, call.name)
    if side := side_of_range(b, dtype):
        return torch.full(a.shape, bool(compare(torch.tensor(0), side)))
    keeps_scalars = dtype in FLOAT8 and call.name not in ("eq", "ne")

    def converted(operand: Any) -> Tensor:
        is_scalar = not isinstance(operand, Tensor) or operand.dim() == 0
        rounded = _as(operand, torch.float32 if keeps_scalars and is_scalar else dtype)
        return rounded.to(oracle.wider(dtype)) if dtype in INEXACT else _keys(rounded)

    result: Tensor = compare(converted(a), converted(b))
    return result


def _extreme_of_two(is_maximum: bool, a: Tensor, b: Tensor) -> Tensor:
    x, y = _keys(a), _keys(b)
    dtype, a, b = a.dtype, oracle.widened(a), oracle.widened(b)
    wins = x > y if is_maximum else x < y
    if dtype.is_floating_point:
        wins = a.isnan() | (~b.isnan() & (wins | ((x == y) & (a.signbit() != is_maximum))))
    return torch.where(wins, a, b).to(dtype)


def promoted(*operands: Any) -> torch.dtype:
    """`torch.result_type` of any number of operands, the first of them a tensor."""

    def rank(operand: Any) -> int:
        return 2 if not isinstance(operand, Tensor) else 1 if operand.dim() == 0 else 0

    def joined(a: Tensor, b: Any) -> Tensor:
        return torch.empty([1] * (min(rank(a), rank(b)) == 0), dtype=torch.result_type(a, b))

    # Within each rank first, and then from the lowest say to the highest.
    groups = [[each for each in operands if rank(each) == level] for level in range(3)]
    zero_dim, numbers = (reduce(joined, groups[1]) if groups[1] else None), groups[2]
    rest = [reduce(joined, numbers, zero_dim)] if zero_dim is not None else numbers
    dtype: torch.dtype = reduce(joined, [*groups[0], *rest]).dtype
    return dtype


def _between_tensors(call: Call) -> Tensor:
    given = call.named
    if "other" in given:
        given["min" if call.name == "maximum" else "max"] = given.pop("other")
    present = {name: value for name, value in given.items() if value is not None}
    dtype = promoted(*present.values())
    result = _as(present.pop("self"), dtype)
    for name, bound in present.items():
        result = _extreme_of_two(
            name == "min", *torch.ops.aten.broadcast_tensors([result, _as(bound, dtype)])
        )
    return result


def _clamp(call: Call) -> Tensor:
    if call.op.endswith(".Tensor"):
        return _between_tensors(call)
    bounds = {name: value for name, value in call.named.items() if value is not None}
    dtype = promoted(*bounds.values())
    works_in = torch.float32 if dtype in FLOAT8 else dtype
    result = bounds.pop("self").to(dtype).to(works_in)
    for name, number in bounds.items():
        if side := side_of_range(number, dtype):
            number = torch.iinfo(dtype).max if side > 0 else torch.iinfo(dtype).min
        bound = _as(number, works_in)
        x, limit = _keys(result), _keys(bound)
        passes = ~_is_nan(result) & (_is_nan(bound) | (x < limit if name == "min" else x > limit))
        choose: Callable[..., Any] = partial(torch.where, passes, bound.to(oracle.wider(works_in)))
        result = _moved(choose, result)
    final: Tensor = result.to(dtype)
    return final


def _absolute(call: Call) -> Tensor:
    x: Tensor = call.args[0]
    if x.is_complex():
        return x.to(torch.complex128).abs().to(x.dtype.to_real())
    return _moved(torch.abs, x) if x.dtype.is_signed else x


def _negated(call: Call) -> Tensor:
    """By parts, since aten gives a complex zero either sign."""
    x = call.args[0]
    return torch.view_as_complex(-torch.view_as_real(x)) if x.is_complex() else _moved(torch.neg, x)


def _position_of_extreme(call: Call) -> Tensor:
    def ordered(x: Tensor) -> Tensor:
        return x.double() if x.is_floating_point() else _keys(x)

    result: Tensor = call.map(ordered).on_aten()()
    return result


def _sorted(call: Call) -> Tensor:
    given = call.named
    x, dim = given["self"], given["dim"]
    descending = given["largest" if call.name == "topk" else "descending"]
    order = _keys(x).sort(stable=True, dim=dim, descending=descending).indices
    if call.name == "topk" and x.dim():
        order = order.narrow(dim, 0, given["k"])
    return _moved(lambda wide: wide.gather(dim, order), x) if call.result == 0 else order


def _distinct(call: Call) -> Tensor:
    given = call.named
    x, dim = given["self"], given.get("dim")
    is_flat = dim is None or (call.name == "unique_consecutive" and (dim, x.dim()) == (0, 1))
    slices = x.flatten() if is_flat else x.movedim(dim, 0)
    parts = torch.view_as_real(slices) if x.is_complex() else slices
    rows = parts.unsqueeze(1).flatten(1)
    keys, order = _keys(rows), torch.arange(len(rows))
    if call.name != "unique_consecutive":
        for column in reversed(keys.unbind(1)):
            order = order[column[order].sort(stable=True).indices]
    starts = _is_nan(rows).any(1)[order]
    starts[:1] = True
    starts[1:] |= (keys[order][1:] != keys[order][:-1]).any(1)
    places = starts.cumsum(0) - 1
    if call.result == 0:
        return _moved(lambda wide: wide[order[starts]], slices).movedim(0, dim or 0)
    if is_flat and not given["return_inverse" if call.result == 1 else "return_counts"]:
        return places[:0]
    if call.result == 2:
        return places.bincount()
    inverse: Tensor = torch.empty_like(places).index_copy_(0, order, places)
    return inverse.view(x.shape) if is_flat else inverse


def _search(call: Call) -> Tensor:
    given = call.named
    queries, sequence = given.pop("self"), given.pop("sorted_sequence", None)
    sequence = given.pop("boundaries", sequence)
    dtype = torch.result_type(sequence, queries)
    if side := side_of_range(queries, dtype):
        kind = torch.int32 if given["out_int32"] else torch.int64
        return torch.tensor(len(sequence) if side > 0 else 0, dtype=kind)
    if dtype in FLOAT8 and getattr(queries, "dtype", None) != sequence.dtype:
        dtype = torch.float32
    return torch.searchsorted(_keys(_as(sequence, dtype)), _keys(_as(queries, dtype)), **given)


def _cumsum(call: Call) -> Tensor:
    x = call.args[0]
    dtype = call.kwargs.get("dtype") or (x.dtype if x.dtype in INEXACT else torch.int64)
    if dtype == torch.complex32 and x.dim():
        parts = torch.view_as_real(x.to(dtype))
        return torch.view_as_complex(parts.cumsum(call.args[1] % x.dim()))
    is_native = dtype.is_floating_point and dtype not in FLOAT8
    terms: Tensor = x.to(dtype) if is_native else x.to(dtype).to(oracle.widest(dtype))
    return terms.cumsum(call.args[1]).to(dtype)


def _bincount(call: Call) -> Tensor:
    index, weights, minlength = call.named.values()
    if weights is not None and weights.dtype != torch.float32:
        weights = weights.double()
    return torch.bincount(index.long(), weights, minlength)


def _repeated(call: Call) -> Tensor:
    x, *rest = call.args
    rest = [each.long() if isinstance(each, Tensor) else each for each in rest]
    if call.op == "repeat_interleave.Tensor":
        return torch.repeat_interleave(x.long(), **call.kwargs).to(x.dtype)
    return _moved(lambda wide: replace(call, args=(wide, *rest)).on_aten()(), x)


ORACLES: dict[str, Callable[[Call], Tensor]] = {
    **dict.fromkeys(oracle.COMPARISONS, _comparison),
    **dict.fromkeys(("maximum", "minimum"), _between_tensors),
    **dict.fromkeys(oracle.CLAMPS, _clamp),
    "abs": _absolute,
    "neg": _negated,
    **dict.fromkeys(("argmax", "argmin"), _position_of_extreme),
    **dict.fromkeys(oracle.SORTS, _sorted),
    **dict.fromkeys(oracle.UNIQUES, _distinct),
    **dict.fromkeys(oracle.SEARCHES, _search),
    "cumsum": _cumsum,
    "bincount": _bincount,
    "repeat_interleave": _repeated,
}
