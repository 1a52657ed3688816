"""Operators that take a `dtype`, beside aten, on values that the dtype cannot hold."""

import math
from itertools import product

import pytest
import torch
from torch import tensor

import bten
from bten._check.call import Call
from bten._dtypes import COMPLEX, DTYPES, FLOAT8, FLOATS, INEXACT, INTEGERS, dtype_name
from harness.case import naming
from harness.verify import assert_same

pytestmark = pytest.mark.filterwarnings("ignore:Casting complex", "ignore:ComplexHalf")

# Sums of these are exact in float32, so that only the rounding of terms and results can differ.
_BEYOND_FLOATS = [[70000, 0, 0, 0], [257, -256, 0, 0], [2049, -2048, 0, 0], [70000, -70000, 1, 1]]
_BEYOND_INTEGERS = [[300, -200, 100, 0], [0.75, 0.75, 0.5, 0], [256, 256, 0, 0], [1, -1, 0, 0]]
_SOURCES = (torch.float32, torch.float64, torch.bfloat16, torch.int32, torch.int64, torch.complex64)
_ATEN_REDUCES = [d for d in DTYPES if d not in (*FLOAT8, torch.complex32) and "uint" not in str(d)]


def _reductions(x, dtype):
    yield Call("sum.dim_IntList", (x, [1]), {"dtype": dtype})
    yield from (Call("sum", (row,), {"dtype": dtype}) for row in x)
    if dtype in INEXACT:
        yield Call("mean.dim", (x, [1]), {"dtype": dtype})
        yield Call("mean.dim", (x.t().contiguous(), [0]), {"dtype": dtype})
        yield Call("mean.dim", (x[:, :1], [1]), {"dtype": dtype})
        yield from (Call("mean", (row,), {"dtype": dtype}) for row in x)


@pytest.mark.parametrize("dtype", _ATEN_REDUCES, ids=dtype_name)
def test_sum_and_mean_round_where_aten_does(dtype, device):
    values = tensor(_BEYOND_FLOATS if dtype in INEXACT else _BEYOND_INTEGERS)
    for source in _SOURCES:
        for call in _reductions(values.to(source), dtype):
            with naming(source, call):
                got = call.map(lambda x: x.to(device.holds_tensors_on)).on_bten()()
                assert_same(got, call.on_aten()())


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=dtype_name)
def test_the_dtype_of_out_counts_as_dtype_under_the_drop_in(dtype):
    x = tensor(_BEYOND_FLOATS).float()
    for reduce in (torch.sum, torch.mean):
        want = reduce(x, 1, out=torch.empty(4, dtype=dtype))
        with bten.enabled():
            assert_same(reduce(x, 1, out=torch.empty(4, dtype=dtype)), want)


def test_a_mean_rounds_only_its_result(device):
    with torch.device(device.holds_tensors_on):
        large, close = tensor([70000.0, 0, 0, 0]), tensor([257.0, -256.0])
    assert bten.mean(large, dtype=torch.float16).item() == 17504
    assert bten.mean(close, dtype=torch.bfloat16).item() == 0.5
    for dtype in (*FLOAT8, torch.complex32):
        assert bten.mean(close, dtype=dtype).cpu().to(torch.complex64).item() == 0.5


def _outcome(run):
    try:
        return run()
    except RuntimeError:
        return None


_NUMBERS = (70000, 257, -1, 300, 2**40, 2**63 - 1, 0.1, -0.75, 1e39, 1e-50, math.inf, 2 + 1j)


@pytest.mark.parametrize("dtype", [torch.bool, *INTEGERS, *FLOATS, *COMPLEX], ids=dtype_name)
def test_fills_hold_or_refuse_a_number_as_atens_do(dtype):
    for number, count in product(_NUMBERS, (1, 3)):
        like, options = torch.empty(count), {"dtype": dtype}
        for call in (
            Call("full", ([count], number), options),
            Call("full_like", (like, number), options),
        ):
            with naming(call):
                got, want = _outcome(call.on_bten()), _outcome(call.on_aten())
                assert (got is None) == (want is None)
                if want is not None:
                    assert_same(got, want)
