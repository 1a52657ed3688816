"""Where bten's values may differ from aten's, and what judges them there.

Each row names its place in docs/differences.md.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from bten._check import agreement, oracle
from bten._check.call import Call
from bten._check.order_oracle import side_of_range
from bten._dtypes import INEXACT, INTEGERS
from harness.comparison import references
from harness.comparison.departures import KEEPS_ITS_VALUE, NARROW_ARITHMETIC, is_narrow

_SCATTERS = ("index_put", "put", "index_copy", "scatter", *oracle.ADDS, *oracle.COMBINING_SCATTERS)
_ACCUMULATIONS = ("accumulate", "segment sum", "product", "complex product")


def _near_oracle_by_parts(call, got, exact, device):
    call = oracle.terms(call)
    if dtype := call.kwargs.get("dtype"):
        call = replace(call.map(lambda x: x.to(dtype)), kwargs={})

    def near(part):
        real = call.map(lambda x: part(x).contiguous() if x.is_complex() else x)
        return agreement.acceptable(real, part(got).contiguous(), oracle.expected(real), device)

    return near(torch.real) & near(torch.imag)


def _is_fused(call, got, exact, device):
    return agreement.same_bits(got, references.fused(call))


@dataclass(frozen=True)
class OtherValues:
    """Elements that lack aten's bits have to satisfy `judge`.

    `applies` gets the call's functional form and the dtype of its result. `judge` gets that form,
    bten's result, the oracle's, and the device type.
    """

    rule: str
    reason: str
    applies: Callable[[Call, torch.dtype], bool]
    judge: Callable[[Call, Tensor, Tensor, str], Tensor] = agreement.acceptable


def _of_kind(*kinds):
    return lambda call, dtype: agreement.kind_of(call, dtype) in kinds


def _scatters_out_of_memory_order(call, dtype):
    return call.name in _SCATTERS and not all(tensor.is_contiguous() for tensor in call.tensors)


def _adds_with_real_alpha(call):
    return call.name in ("add", "sub") and call.kwargs.get("alpha", 1).imag == 0


def _adds_up_parts(call, dtype):
    return call.name in ("sum", "mean") or agreement.kind_of(call, dtype) == "accumulate"


def _has_indices_after_last_bag(call, dtype):
    if call.name != "embedding_bag" or not call.named["include_last_offset"]:
        return False
    return bool(call.args[2][-1] < call.args[1].numel())


def _has_number_out_of_range(call, dtype):
    compares = call.name in (*oracle.COMPARISONS, *oracle.SEARCHES)
    return compares and any(side_of_range(each, call.tensors[0].dtype) for each in call.args)


def _orders_a_nan(call, dtype):
    orders = call.name in (*oracle.UNIQUES, *oracle.SEARCHES)
    return orders and any(x.isnan().any() for x in call.tensors if x.dtype in INEXACT)


def _has_nan_for_a_bound(call, dtype):
    numbers = (each for each in call.args if isinstance(each, float))
    return call.name in oracle.CLAMPS and any(each != each for each in numbers)


def _picks_among_zeros(call, dtype):
    has_tensor_bounds = call.name in oracle.CLAMPS and call.op.endswith(".Tensor")
    return call.name in ("maximum", "minimum") or has_tensor_bounds


def _is_the_right_zero(call, got, exact, device):
    return agreement.same_bits(got, exact) & (got.double() == 0)


def _casts_to_integers(call, dtype):
    return call.name == "cast" and dtype in INTEGERS and call.args[0].dtype in INEXACT


def _unspecified_only_out_of_range(call, got, exact, device):
    """Even there, the value may not depend on the layout or the call path."""
    source, dtype = oracle.plain(call.args[0]), call.args[1]
    is_repeatable = agreement.same_bits(got, torch.ops.bten.cast(source, dtype))
    return is_repeatable & ~references.fits_integer_type(source, dtype)


OTHER_VALUES = (
    OtherValues(
        "Narrow floats accumulate in float32 and round once",
        "aten rounds after each term",
        lambda call, dtype: is_narrow(dtype) and agreement.kind_of(call, dtype) in _ACCUMULATIONS,
    ),
    OtherValues(
        "`index_add` with `alpha`",
        "aten fuses alpha on some paths",
        lambda call, dtype: call.name == "index_add" and call.kwargs.get("alpha", 1) != 1,
    ),
    OtherValues(
        "CPU accumulation runs in index order",
        "aten takes duplicates in memory order",
        _scatters_out_of_memory_order,
    ),
    OtherValues(
        "`sum`, `mean` and `dot` use the [accumulate type]",
        "aten adds in another type and order",
        _of_kind("reduction", "matmul"),
    ),
    OtherValues(
        "Complex parts do not poison each other",
        "aten multiplies a sum or its terms by a complex number",
        lambda call, dtype: dtype.is_complex and _adds_up_parts(call, dtype),
        _near_oracle_by_parts,
    ),
    OtherValues(
        "Complex parts do not poison each other",
        "aten multiplies by a complex alpha, even 1",
        lambda call, dtype: dtype.is_complex and _adds_with_real_alpha(call),
        _is_fused,
    ),
    OtherValues(
        "Complex `mul`, `div` and math",
        "last bits and range of complex arithmetic",
        lambda call, dtype: (
            dtype.is_complex and call.name in oracle.ARITHMETIC and not _adds_with_real_alpha(call)
        ),
        lambda call, got, exact, device: references.near_complex_result(call, got),
    ),
    OtherValues(
        NARROW_ARITHMETIC,
        "aten rounds a scalar or quotient on the way",
        lambda call, dtype: (
            is_narrow(dtype)
            and dtype.is_floating_point
            and call.name in oracle.ARITHMETIC
            and call.kwargs.get("alpha", 1) == 1
        ),
    ),
    OtherValues(
        "`add` and `sub` with `alpha`",
        "aten fuses alpha in some positions",
        lambda call, dtype: (
            dtype.is_floating_point
            and _adds_with_real_alpha(call)
            and call.kwargs.get("alpha", 1) != 1
        ),
        _is_fused,
    ),
    OtherValues(
        "The maximum of -0 and +0 is +0",
        "aten keeps whichever zero its loop meets",
        lambda call, dtype: call.name in oracle.EXTREMES and call.result is None,
    ),
    OtherValues(
        "The maximum of -0 and +0 is +0",
        "aten keeps one zero in its vectors and the other in its tail",
        _picks_among_zeros,
        _is_the_right_zero,
    ),
    OtherValues(
        "`abs` and `neg` change nothing but the sign",
        "aten keeps the sign of some zeros",
        lambda call, dtype: call.name in ("abs", "neg") and dtype == call.args[0].dtype,
    ),
    OtherValues(KEEPS_ITS_VALUE, "aten wraps the number", _has_number_out_of_range),
    OtherValues("A bound of NaN gives NaN", "torch 2.11 may ignore it", _has_nan_for_a_bound),
    OtherValues("NaN sorts last everywhere", "NaN upsets aten's order", _orders_a_nan),
    OtherValues(
        "Ties go to the lowest index",
        "aten promises no order among ties",
        lambda call, dtype: call.name in oracle.SORTS and not call.named.get("stable"),
    ),
    OtherValues(
        "The first of equal elements stands for them all",
        "aten may keep either zero",
        lambda call, dtype: call.name in oracle.UNIQUES and call.result == 0,
        _is_the_right_zero,
    ),
    OtherValues(
        "A mean counts in integers",
        "aten counts in the dtype of the terms",
        lambda call, dtype: call.name in oracle.COMBINING_SCATTERS and call.args[4] == "mean",
    ),
    OtherValues(
        "Complex `mul`, `div` and math", "last bits of products", _of_kind("complex product")
    ),
    OtherValues(
        "The last offset ends the last bag",
        "aten adds later indices to the last bag",
        _has_indices_after_last_bag,
    ),
    OtherValues(
        "`embedding_bag` with `per_sample_weights`",
        "aten fuses the weights on some paths",
        lambda call, dtype: (
            call.name == "embedding_bag" and call.named["per_sample_weights"] is not None
        ),
    ),
    OtherValues("Real `exp`, `log`, `log1p`, `tan`", "last bit of real math", _of_kind("math")),
    OtherValues(
        "Complex `mul`, `div` and math", "last bits of complex math", _of_kind("complex math")
    ),
    OtherValues(
        "A float outside an integer type's range casts to an unspecified value",
        "cast out of range",
        _casts_to_integers,
        _unspecified_only_out_of_range,
    ),
)
