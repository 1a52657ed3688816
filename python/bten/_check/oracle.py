"""What a call should return, worked out by aten on the CPU in a type wide enough to be right.

aten has no kernel for many float8, complex32 and unsigned cases, rounds narrow floats too often,
and is repeatable only on one thread. So operands are widened, aten runs on one thread, and the
result is rounded once.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from bten._check.call import Call
from bten._dtypes import FLOAT8, INEXACT, UNSIGNED

MATH = ("exp", "log", "log1p", "tan")
FAST_MATH = tuple(f"fast_{name}" for name in MATH)
ARITHMETIC = ("add", "sub", "mul", "div")
ADDED_PRODUCTS = ("addmm", "baddbmm", "addmv")  # which only the drop-in has
REDUCTIONS = ("sum", "mean", "dot", "matmul")
ADDS = ("index_add", "scatter_add")
EXTREMES = ("amax", "amin", "max", "min")
COMBINING_SCATTERS = ("scatter_reduce", "index_reduce")
SEGMENTED = ("segment_reduce", "embedding_bag", "gather_reduce")
OVER_GROUPS = (*SEGMENTED, "gather_dot", "scatter_softmax")
COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
CLAMPS = ("clamp", "clamp_min", "clamp_max")
SORTS = ("sort", "argsort", "topk")
UNIQUES = ("_unique2", "unique_dim", "unique_consecutive")
SEARCHES = ("searchsorted", "bucketize")
_MOVES = (
    *("index", "index_put", "index_fill", "index_copy", "put", "take", "flip"),
    *("masked_fill", "masked_select", "masked_scatter", "index_select", "gather", "scatter"),
)

_WIDER = {
    **dict.fromkeys((*FLOAT8, torch.float16, torch.bfloat16), torch.float32),
    **dict.fromkeys((torch.uint16, torch.uint32, torch.uint64), torch.int64),
    torch.complex32: torch.complex64,
}


def wider(dtype: torch.dtype) -> torch.dtype:
    """The type that `dtype` computes in. uint64 wraps into int64, which only division notices."""
    return _WIDER.get(dtype, dtype)


def widened(tensor: Tensor) -> Tensor:
    return tensor.to(wider(tensor.dtype))


def _in_double(tensor: Tensor) -> Tensor:
    return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64)


def widest(dtype: torch.dtype) -> torch.dtype:
    if dtype.is_complex:
        return torch.complex128
    return torch.float64 if dtype.is_floating_point else torch.int64


@contextmanager
def threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def plain(tensor: Tensor) -> Tensor:
    """The same values, contiguous on the CPU, with no conjugate or negative bit."""
    # The bits go first: aten's copy from a GPU applies them twice to a view that has gaps.
    return tensor.detach().resolve_conj().resolve_neg().cpu().contiguous()


def as_tensor(number: complex) -> Tensor:
    if isinstance(number, int):
        return torch.tensor(number, dtype=torch.uint64 if number >= 2**63 else torch.int64)
    is_complex = isinstance(number, complex)
    return torch.tensor(number, dtype=torch.complex128 if is_complex else torch.float64)


def _aten(call: Call) -> Tensor:
    result: Tensor = call.on_aten()()
    return result


def _in_wider(call: Call) -> Tensor:
    return _aten(call.map(widened))


def _in_dtype_of_input(call: Call) -> Tensor:
    return _in_wider(call).to(call.args[0].dtype)


def _inexact(dtype: torch.dtype) -> torch.dtype:
    return dtype if dtype in INEXACT else torch.get_default_dtype()


def _in_widest(call: Call, dtype: torch.dtype) -> Tensor:
    wide = call.map(lambda tensor: tensor.to(dtype).to(widest(dtype)))
    if call.name == "dot":  # aten's sum is pairwise, but the error of its dot grows with the length
        wide = Call("sum", (wide.args[0] * wide.args[1],))
    return _aten(replace(wide, kwargs={})).to(dtype)


def _complex_log1p(z: Tensor) -> Tensor:
    """aten's gives NaN at both ends of the range, where simpler formulas are accurate."""
    far = torch.complex(z.real + 1, z.imag).log()
    return torch.where(z.abs() > 4, far, torch.where(z.abs() < 2**-30, z - z * z / 2, z.log1p()))


def _math(call: Call) -> Tensor:
    if call.name.endswith("log1p") and call.args[0].is_complex():
        return _complex_log1p(call.args[0].to(torch.complex128)).to(call.args[0].dtype)
    return _in_widest(call, _inexact(call.args[0].dtype))


def _reduction(call: Call) -> Tensor:
    dtype = call.args[0].dtype
    if call.name == "sum" and dtype not in INEXACT:
        dtype = torch.int64
    dtype = call.kwargs.get("dtype") or dtype
    # A sum rounds its terms to the dtype. A mean rounds them to no less than float32.
    return _in_widest(call, wider(dtype) if call.name == "mean" else dtype).to(dtype)


def _unsigned_quotient(call: Call, dtype: torch.dtype) -> Tensor:
    def converted(operand: Any) -> Tensor:
        if not isinstance(operand, Tensor):
            return as_tensor(operand).to(dtype)
        return operand.to(dtype)

    a, b = torch.ops.aten.broadcast_tensors([converted(operand) for operand in call.args])
    if dtype != torch.uint64:
        return torch.div(a.long(), b.long(), rounding_mode="trunc").to(dtype)
    quotients = [x // y for x, y in zip(a.flatten().tolist(), b.flatten().tolist(), strict=True)]
    return torch.tensor(quotients, dtype=dtype).view(a.shape)


def with_rounded_operands(call: Call, dtype: torch.dtype) -> Call:
    """Scalars keep their precision, and so does a real factor or divisor of one element."""
    scales = call.name in ("mul", "div") and dtype.is_floating_point

    def rounded(operand: Any, is_second: bool) -> Any:
        if not isinstance(operand, Tensor) or operand.dim() == 0:
            return operand
        return operand if scales and is_second and operand.numel() == 1 else operand.to(dtype)

    first, second, *rest = call.args
    return replace(call, args=(rounded(first, False), rounded(second, True), *rest))


def _arithmetic(call: Call) -> Tensor:
    dtype = torch.result_type(call.args[0], call.args[1])
    if call.name == "div" and call.kwargs.get("rounding_mode") is None:
        dtype = _inexact(dtype)
    elif call.name == "div" and dtype in (torch.bool, *UNSIGNED):
        return _unsigned_quotient(call, dtype)
    operands = with_rounded_operands(call, dtype)
    return _aten(operands.map(lambda tensor: tensor.to(wider(dtype)))).to(dtype)


def _in_order(compute: Callable[[Call], Tensor], call: Call) -> Tensor:
    """`compute(call)` for an operator that only compares, on a dtype with the same order."""
    dtype = call.args[0].dtype
    top_bit = -(2**63) if dtype == torch.uint64 else 0

    def convert(tensor: Tensor) -> Tensor:
        wide = widened(tensor)
        return wide ^ top_bit if top_bit and tensor.dtype == dtype else wide

    result = compute(call.map(convert))
    return result if call.result else (result ^ top_bit if top_bit else result).to(dtype)


def _extreme(call: Call) -> Tensor:
    """Where no position is asked for, +0 is larger than -0."""
    x, result = call.args[0], _aten(call)
    if call.result is not None or not x.is_floating_point():
        return result
    sign = -1.0 if call.name.endswith("min") else 1.0
    is_better_zero = (x == 0) & (x.signbit() == (sign < 0))
    has_it = _aten(
        replace(call, op=call.op.replace("min", "max"), args=(is_better_zero, *call.args[1:]))
    )
    return torch.where(result == 0, torch.where(has_it, sign, -sign).to(x.dtype) * 0, result)


def _choice(call: Call) -> Tensor:
    condition, *operands = call.args
    if not operands:
        return _in_wider(call)
    dtype = torch.result_type(*operands)
    yes, no = (
        each if isinstance(each, Tensor) else torch.scalar_tensor(each, dtype=dtype)
        for each in operands
    )
    yes, no = (x.to(dtype).to(wider(dtype)) for x in (yes, no))
    return torch.where(condition, yes, no).to(dtype)


def mean_of(sums: Tensor, counts: Tensor, dtype: torch.dtype) -> Tensor:
    """`sums` are not yet rounded to `dtype`. Integers wrap first, and then round downward."""
    counts = counts.clamp(min=1)
    if dtype.is_complex:
        return torch.view_as_complex(torch.view_as_real(sums) / counts[..., None]).to(dtype)
    if dtype in INEXACT:
        return (sums / counts).to(dtype)
    if dtype == torch.uint64:
        return _unsigned_quotient(Call("div", (sums.to(dtype), counts)), dtype)
    return sums.to(dtype).long().div(counts, rounding_mode="floor").to(dtype)


def _by_elements(call: Call) -> Call:
    """`index_reduce` as a `scatter_reduce`, for which aten has more dtypes."""
    if call.name != "index_reduce":
        return call
    table, dim, index, source, reduce = call.args
    along = [-1 if d == dim % table.dim() else 1 for d in range(table.dim())]
    index = index.view(along).expand(source.shape).contiguous()
    return Call("scatter_reduce.two", (table, dim, index, source, reduce), call.kwargs)


def _combining_scatter(call: Call) -> Tensor:
    call = _by_elements(call)
    table, dim, index, source, reduce = call.args
    if reduce in EXTREMES:
        return _in_order(_aten, call)
    if reduce != "mean":
        return _in_dtype_of_input(call)
    ones = (torch.ones(each.shape, dtype=torch.int64) for each in (table, source))
    counts = _aten(replace(call, args=(next(ones), dim, index, next(ones), "sum")))
    return mean_of(_in_wider(replace(call, args=(*call.args[:4], "sum"))), counts, table.dtype)


_ORACLES: dict[str, Callable[[Call], Tensor]] = {
    **dict.fromkeys((*_MOVES, *ADDS, "paddle_scale"), _in_dtype_of_input),
    **dict.fromkeys(("isnan", "isinf", "isfinite", "nonzero", "all", "any"), _in_wider),
    **dict.fromkeys(MATH + FAST_MATH, _math),
    **dict.fromkeys(ARITHMETIC, _arithmetic),
    **dict.fromkeys(REDUCTIONS, _reduction),
    **dict.fromkeys(EXTREMES, partial(_in_order, _extreme)),
    **dict.fromkeys(COMBINING_SCATTERS, _combining_scatter),
    "where": _choice,
}


def terms(call: Call) -> Call:
    """The functional form on plain tensors, with `index_add`'s source already times `alpha`."""
    call = call.functional().map(plain)
    if call.name != "index_add" or call.kwargs.get("alpha", 1) == 1:
        return call
    *rest, source = call.args
    alpha = call.kwargs["alpha"]
    if not source.is_complex():  # alpha takes the source's type, and does not promote it
        alpha = alpha.real if source.dtype in INEXACT else source.new_full((), alpha)
    scaled = _arithmetic(Call("mul.Tensor", (source, alpha)))
    return Call(call.op, (*rest, scaled.to(source.dtype)))


def expected(call: Call) -> Tensor:
    """The values and dtype that the functional form of `call` should return."""
    from bten._check import order_oracle, segment_oracle  # which are made of this module's parts

    if call.name in OVER_GROUPS:
        return segment_oracle.expected(call)
    if call.name in ADDED_PRODUCTS:
        return in_float64(call).to(call.args[0].dtype)
    compute = _ORACLES.get(call.name) or order_oracle.ORACLES.get(call.name, _aten)
    with threads(1):
        return plain(compute(terms(call)))


def in_float64(call: Call) -> Tensor:
    """The result of `call` with no operand or result rounded to less than float64."""
    if call.name == "cast":
        return plain(call.args[0]).to(widest(call.args[1]))
    if call.name in ("quantize", "dequantize"):  # their roundings are their definition
        return expected(call).double()
    has_indices = call.name not in (*MATH, *ARITHMETIC, *REDUCTIONS, "cumsum")

    def widen(tensor: Tensor) -> Tensor:
        if has_indices and tensor.dtype not in INEXACT:
            return plain(tensor)
        return _in_double(plain(tensor))

    kwargs = {key: value for key, value in call.kwargs.items() if key != "dtype"}
    wide = replace(call, kwargs=kwargs).functional().map(widen)
    with threads(1):
        is_atens = call.name not in (*OVER_GROUPS, *SORTS, *UNIQUES)
        return _aten(_by_elements(wide)) if is_atens else expected(wide)


def accumulated_exactly(call: Call) -> Tensor:
    """A scatter that accumulates, without the error of adding in index order.

    Each operand is split into a float32 part and the rest, whose float64 sums barely round.
    """
    dtype = call.args[0].dtype
    short = torch.complex64 if dtype.is_complex else torch.float32

    def part(tensor: Tensor, leading: bool) -> Tensor:
        if tensor.dtype != dtype:
            return tensor
        whole = tensor.to(widest(dtype))
        head = whole.to(short).to(whole.dtype)
        rest = torch.where(head.isfinite(), whole - head, 0)
        return whole - rest if leading else rest

    call = _by_elements(terms(call))
    heads, rests = (call.map(partial(part, leading=each)) for each in (True, False))
    return (_aten(heads) + _aten(rests)).to(dtype)


def magnitudes(call: Call) -> Tensor:
    """For a call that adds terms: the same sum over their magnitudes, which bounds its rounding."""
    data = call.args[0].dtype

    def magnitude(tensor: Tensor) -> Tensor:
        if tensor.dtype != data and tensor.dtype not in INEXACT:
            return tensor
        return _in_double(tensor).abs()

    if call.name == "bincount":
        index, weights, minlength = call.map(plain).named.values()
        return torch.bincount(index.long(), weights.to(torch.complex128).abs(), minlength)
    if call.name in ADDED_PRODUCTS:
        factors = {key: abs(value) for key, value in call.kwargs.items()}
        return _aten(replace(terms(call).map(magnitude), kwargs=factors))
    if call.name == "scatter_softmax":  # an error in an exponent is a relative one in its power
        shares = in_float64(call)
        return shares - torch.xlogy(shares, shares)
    if call.name in OVER_GROUPS:
        initial = {key: abs(x) for key, x in call.kwargs.items() if key == "initial" and x}
        return expected(replace(call, kwargs=call.kwargs | initial).map(plain).map(magnitude))
    kwargs = {key: value for key, value in call.kwargs.items() if key == "include_self"}
    return _aten(replace(terms(call).map(magnitude), kwargs=kwargs))
