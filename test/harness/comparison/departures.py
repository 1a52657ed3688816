"""The calls that bten answers or refuses where aten does otherwise. See `value_departures` too.

No row excuses a call. Each names its place in docs/differences.md, and says what bten has to do.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from bten._audit.aten_call import AtenCall, name_of
from bten._check import oracle
from bten._check.call import Call
from bten._check.order_oracle import side_of_range
from bten._dtypes import DTYPES, INEXACT, INTEGERS
from harness.comparison import references
from harness.verify import ATEN_LACKS_BOOL

_INDEX_POSITION = {"take": 1, "put": 1, "index_fill": 2, "index_copy": 2}
FILLS = ("masked_fill", "index_fill")


def operator_of(call):
    return Call(name_of(call.op), ()).name


def is_narrow(dtype):
    return dtype in INEXACT and oracle.wider(dtype) != dtype


def _converted(tensor, dtype):
    """With the same strides and bits, which decide those of a result."""
    whole = torch.empty(0, dtype=tensor.dtype).set_(tensor.untyped_storage()).to(dtype)
    view = whole.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
    view = view.conj() if tensor.is_conj() else view
    return torch._neg_view(view) if tensor.is_neg() else view


def _with_argument(call, position, value):
    return replace(call, args=(*call.args[:position], value, *call.args[position + 1 :]))


@dataclass(frozen=True)
class OtherCall:
    """aten cannot answer the call, but can answer `rewrite(call)`, which means the same."""

    rule: str
    reason: str
    rewrite: Callable[[AtenCall], AtenCall | None]  # None if the row does not apply
    under_drop_in: bool = True


def _with_int64_index(call):
    position = _INDEX_POSITION.get(operator_of(call))
    if position is None or call.args[position].dtype != torch.int32:
        return None
    return _with_argument(call, position, _converted(call.args[position], torch.int64))


def _counted_from_the_front(call):
    if operator_of(call) != "index_copy":
        return None
    target, dim, index = call.args[:3]
    if index.dtype != torch.int64 or not (index < 0).any():
        return None
    size = target.size(dim) if target.dim() else 1
    return _with_argument(call, 2, torch.where(index < 0, index + size, index))


def _with_expanded_index_as_int64(call):
    if operator_of(call) not in ("gather", "scatter", "scatter_add", "scatter_reduce"):
        return None
    index = call.args[2]
    if index.dtype != torch.int32 or 0 not in index.stride():
        return None
    return _with_argument(call, 2, _converted(index, torch.int64))


def _with_plain_strides(call):
    if operator_of(call) != "segment_reduce" or 1 not in call.args[0].shape:
        return None
    data = call.args[0].clone(memory_format=torch.contiguous_format)
    return _with_argument(call, 0, data.view(-1).view(data.shape))


def _with_bounds_in_range(call):
    """A bound past the end of the range is as good as that end, if it cannot be the result."""
    if operator_of(call) not in oracle.CLAMPS or any(isinstance(x, Tensor) for x in call.args[1:]):
        return None
    dtype, bounds = call.args[0].dtype, call.args[1:]
    sides = [side_of_range(bound, dtype) for bound in bounds]
    if not any(sides) or any(isinstance(bound, float | complex) for bound in bounds):
        return None
    limits = torch.iinfo(dtype)
    ends = {-1: limits.min, 1: limits.max}
    return replace(call, args=(call.args[0], *map(ends.get, sides, bounds)))


KEEPS_ITS_VALUE = "A number outside an integer dtype keeps its value"
_INDICES = "Indices may be int32 everywhere, and negative throughout the indexing family"
OTHER_INDICES = (
    OtherCall(KEEPS_ITS_VALUE, "aten wraps or refuses a bound", _with_bounds_in_range),
    OtherCall(_INDICES, "int32 index", _with_int64_index, under_drop_in=False),
    OtherCall(_INDICES, "negative index_copy", _counted_from_the_front, under_drop_in=False),
    OtherCall(
        "An expanded int32 index is read as int32",
        "expanded int32 index",
        _with_expanded_index_as_int64,
    ),
    OtherCall(
        "The stride of a dimension of size 1 does not matter",
        "aten's segment_reduce steps by it",
        _with_plain_strides,
    ),
)


def lacks_kernel(error):
    lacking = "not implemented for|Unsupported dtype|'weight' to have one of the following scalar"
    lacking += "|does not support bool"
    return re.search(lacking, str(error)) is not None


def _fails_its_assertion(call, error):
    """As aten's 16-bit `index_reduce` does, when it multiplies by slices that hold one number."""
    is_product = operator_of(call) == "index_reduce" and call.args[4] == "prod"
    return is_product and call.args[0].itemsize == 2 and "traits::arity" in str(error)


def cannot_compute(call, error):
    return lacks_kernel(error) or _fails_its_assertion(call, error)


def _by_way_of(dtype, value):
    """`value`, which has to fit `dtype`, as the wider type has it."""
    number, held = value.item() if isinstance(value, Tensor) else value, torch.empty(2, dtype=dtype)
    if dtype == torch.complex32:  # whose range `fill_` does not check
        held.masked_fill_(torch.tensor(True), number)
    held.fill_(number)
    held = held[0].to(oracle.wider(dtype))
    return held if isinstance(value, Tensor) else held.item()


def _wrapped(dtype, divisor):
    """A divisor that does not fit `dtype` wraps, perhaps to zero."""
    if isinstance(divisor, Tensor):
        return _converted(divisor, dtype)
    return oracle.as_tensor(divisor).to(dtype).item()


def _in_wider_dtypes(call):
    operator = operator_of(call)
    if operator in ("segment_reduce", "embedding_bag"):
        values = (0, 6) if operator == "embedding_bag" else (0,)
        for position in (each for each in values if call.args[each] is not None):
            call = _with_argument(call, position, _converted(call.args[position], torch.float64))
        return call
    counts_bools = operator in (*ATEN_LACKS_BOOL, "mm", "bmm", "div", "cumsum")
    reduce = call.args[4] if operator == "index_reduce" else None
    counts_bools |= reduce in ("prod", "amax", "amin")

    def wider(dtype):
        if dtype.is_complex and reduce in ("prod", "mean"):
            return torch.float64  # which shows the strides and errors; the oracle has the values
        return torch.uint8 if dtype == torch.bool and counts_bools else oracle.wider(dtype)

    args, kwargs = call.args, tree_map_only(torch.dtype, wider, call.kwargs)
    if operator in FILLS or (operator == "scatter" and not isinstance(args[-1], Tensor)):
        args = (*args[:-1], _by_way_of(args[0].dtype, args[-1]))
    elif operator in oracle.CLAMPS and args[0].dtype == torch.uint64:
        # int64 shows the strides, and the oracle has the values.
        args = tree_map_only(int, lambda bound: min(bound, 2**63 - 1), args)
    elif operator == "div":
        args = tree_map_only(bool, int, args)
        if kwargs.get("rounding_mode") and (dtype := torch.result_type(*args)) in INTEGERS:
            args = (args[0], _wrapped(dtype, args[1]))
    elif "alpha" in kwargs:
        dtype = args[0].dtype if operator == "index_add" else torch.result_type(*args)
        if dtype in INTEGERS and (operator == "index_add" or type(kwargs["alpha"]) is int):
            kwargs["alpha"] = _by_way_of(dtype, kwargs["alpha"])
    return AtenCall(call.op, args, kwargs)._map(lambda x: _converted(x, wider(x.dtype)))


NO_KERNEL = OtherCall("Every operator takes all 20 dtypes", "aten has no kernel", _in_wider_dtypes)
NARROW_ARITHMETIC = (
    "Narrow arithmetic is float32 arithmetic, whatever the position or operand order"
)
LARGE_ALPHA = OtherCall(NARROW_ARITHMETIC, "alpha does not fit the narrow type", _in_wider_dtypes)
_ASSERTION = OtherCall("No input kills the process", "aten fails an assertion", _in_wider_dtypes)


def widening_for(call, error):
    """The row, if any, by which bten answers a call for which aten raises `error`."""
    if lacks_kernel(error):
        return NO_KERNEL
    if _fails_its_assertion(call, error):
        return _ASSERTION
    has_alpha = "alpha" in call.kwargs and "without overflow" in str(error)
    return LARGE_ALPHA if has_alpha and re.search("Half|BFloat16", str(error)) else None


@dataclass(frozen=True)
class Refusal:
    """bten raises an error that `says` this, where aten may answer or raise another type."""

    rule: str
    reason: str
    applies: Callable[[AtenCall], bool]
    says: str


def _indexes_an_empty_dimension(call):
    has_dim = operator_of(call) in ("index_fill", "index_copy", "index_add", "index_reduce")
    return has_dim and call.args[0].size(call.args[1]) == 0 and call.args[2].numel() > 0


def _promotes_to_another_dtype(call):
    if operator_of(call) == "cat":
        return reduce(torch.promote_types, [x.dtype for x in call.args[0]]) not in DTYPES
    if operator_of(call) == "where" and len(call.args) == 3:
        return torch.result_type(*call.args[1:]) not in DTYPES
    promotes = operator_of(call) in oracle.ARITHMETIC + oracle.COMPARISONS
    return promotes and torch.result_type(*call.args) not in DTYPES


def _clamps_to_outside_the_range(call):
    if operator_of(call) not in oracle.CLAMPS:
        return False
    given = call._named
    low, high = (side_of_range(given.get(name), given["self"].dtype) for name in ("min", "max"))
    return high < 0 or (low > 0 and (high > 0 or given.get("max") is None))


def _is_complex(value):
    return value.is_complex() if isinstance(value, Tensor) else isinstance(value, complex)


def _orders_complex_numbers(call):
    operands = call.args[: 2 if operator_of(call) in oracle.SEARCHES else 1]
    return any(map(_is_complex, operands))


REFUSALS = (
    Refusal(
        KEEPS_ITS_VALUE,
        "the result would not fit",
        _clamps_to_outside_the_range,
        says="without overflow",
    ),
    Refusal(
        "Bools have no mean",
        "aten has no kernel for bools at all",
        lambda call: operator_of(call) in oracle.SEGMENTED and call.args[0].dtype == torch.bool,
        says="bools have no mean",
    ),
    Refusal(
        "Complex numbers have no maximum",
        "aten returns before it looks for a kernel",
        _orders_complex_numbers,
        says="complex numbers have no order",
    ),
    Refusal(
        "the bound of a `clamp`",
        "aten may take the real part of a bound",
        lambda call: operator_of(call) in oracle.CLAMPS and any(map(_is_complex, call.args[1:])),
        says="complex numbers have no order",
    ),
    Refusal(
        "An index into a dimension of size 0 always raises",
        "aten's outcome hangs on the size of the storage",
        _indexes_an_empty_dimension,
        says="with size 0",
    ),
    Refusal(
        "a dtype outside the twenty",
        "bfloat16 promotes to bcomplex32",
        _promotes_to_another_dtype,
        says="is not supported",
    ),
)


def kills_aten(call):
    """Whether the lowest integer is divided by -1, for which aten dies of SIGFPE."""
    if operator_of(call) != "div" or call.kwargs.get("rounding_mode") is None:
        return False
    try:
        a, b = references.operands(Call("div", call.args))
    except RuntimeError:
        return False
    traps = a.dtype in (torch.int32, torch.int64)
    return traps and bool(((a == torch.iinfo(a.dtype).min) & (b == -1)).any())


def has_no_size_in_aten(call):
    """NaN upsets the order of slices there, and complex numbers have no runs."""
    x, operator = call.args[0], operator_of(call)
    if operator == "unique_dim":
        return x.is_floating_point() and bool(x.double().isnan().any())
    return operator == "unique_consecutive" and x.is_complex()


def is_declined_but_reaches_bten(call):
    """bten has no mean of bools. aten's kernel for it lacks only a division, which bten has."""
    is_mean = operator_of(call) in oracle.COMBINING_SCATTERS and call.args[4] == "mean"
    return is_mean and call.args[0].dtype == torch.bool


def has_other_gradient_layout(call):
    """aten's strides there come from the transposes by which it folds a product into `mm`."""
    if operator_of(call) != "matmul" or not is_narrow(call.args[0].dtype):
        return False
    left, right = (operand.shape for operand in call.args)
    return 1 in (len(left), len(right)) or (len(right) > 2 and left[:-2] != right[:-2])


_GRADIENT_LAYOUT = "a gradient of `matmul` may have other strides"
_MEAN_OF_BOOLS = "`index_reduce` takes a mean of bools"

RULES = {_GRADIENT_LAYOUT, _MEAN_OF_BOOLS} | {
    row.rule for row in (*OTHER_INDICES, NO_KERNEL, LARGE_ALPHA, _ASSERTION, *REFUSALS)
}
