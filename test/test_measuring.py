"""How `python -m bten check` and the benchmarks judge and time a call, on any device."""

import math

import pytest
import torch

from bten._check import agreement, measure, oracle
from bten._check.call import Call
from harness.planting import planted


@pytest.mark.parametrize(
    ("real", "ulps", "agrees"),
    [
        (math.inf, 0, True),
        (math.inf, 1, True),
        (math.inf, 40, False),
        (math.inf, math.inf, False),
        (math.inf, math.nan, False),
        (-math.inf, 0, False),
        (3e38, 0, False),
    ],
)
def test_the_finite_part_of_an_overflowed_result_has_its_own_tolerance(real, ulps, agrees):
    call = Call("exp", (torch.tensor([100 + 1e-30j]),))
    want = oracle.expected(call)
    assert want.real.isinf() and want.imag.isfinite()
    got = torch.complex(torch.tensor([real]), want.imag * (1 + ulps * 2**-23))
    assert (agreement.mismatch(call, got, want, "cuda") is None) == agrees


def test_results_are_checked_with_cublas_adding_in_float32():
    def allowed():
        blas = torch.backends.cuda.matmul
        return [getattr(blas, f"allow_{t}_reduced_precision_reduction") for t in ("fp16", "bf16")]

    seen = []
    with planted("exp", lambda right, x: seen.append(allowed()) or right(x)):
        assert measure.difference(Call("exp", (torch.ones(2),)), torch.device("cpu")) is None
    assert (seen, allowed()) == ([[False, False]], [True, True])
