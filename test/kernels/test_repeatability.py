"""The bits of a result depend on neither the thread count nor the instruction set."""

import json

import pytest
import torch

from bten._check.agreement import mismatch
from bten._check.oracle import expected, threads
from cases import LARGE, TYPICAL
from harness import child
from harness.blas import calls_blas, own_bfloat16_products
from harness.case import Case, Variant, naming
from harness.devices import deterministic
from harness.digests import digests
from harness.verify import in_place_form, result_bytes

_OTHER_SETS = sorted(set(torch.ops.bten._supported_cpu_isas()) - {torch.ops.bten._cpu_isa()})
_BYTES_FOR_64_THREADS = 64 * 256 * 1024


def _product(label, left, right):
    return Case("matmul", label, lambda m: (m.finite(*left), m.finite(*right)), large=True)


# The table's products have fixed sizes, too small for 64 threads.
_FOR_MANY_THREADS = [
    *(case for case in LARGE if case.op != "matmul"),
    _product("matrices", (515, 300), (300, 521)),
    _product("batches", (130, 70, 65), (130, 65, 67)),
    _product("matrix by vector", (8200, 1030), (1030,)),
]


@own_bfloat16_products()
def _assert_same_bits_on(counts, case, variants):
    compared = 0
    for variant in variants:
        call = case.call(variant)
        if calls_blas(call):
            continue  # which promises nothing
        with threads(1):
            alone = call.on_bten()()
        for count in counts:
            with threads(count):
                shared = (in_place_form(call, alone) or call).on_bten()()
            with naming(variant, f"{count} threads"):
                assert torch.equal(result_bytes(shared), result_bytes(alone))
        compared += 1
    assert compared


@pytest.mark.parametrize("case", LARGE, ids=str)
def test_thread_count_leaves_bits_alone(case):
    _assert_same_bits_on((2, 3, 7), case, case.variants())


def _telling_dtype(case):
    """One that is added in its own precision, since a wider sum would hide a change of order."""
    if case.op == "matmul":
        return torch.float16  # the most precise that stays with bten
    return torch.float64 if torch.float64 in case.dtypes else case.dtypes[0]


@pytest.mark.parametrize("case", _FOR_MANY_THREADS, ids=str)
def test_many_threads_leave_bits_alone(case, full):
    others = [variant.dtype for variant in case.variants()] if full else []
    variants = [
        Variant(dtype, n=_BYTES_FOR_64_THREADS // dtype.itemsize + 77)
        for dtype in dict.fromkeys([_telling_dtype(case), *others])
    ]
    _assert_same_bits_on((16, 64), case, variants)


@pytest.fixture(scope="module")
def own_digests():
    return digests()


@pytest.mark.parametrize("name", _OTHER_SETS)
def test_instruction_set_leaves_bits_alone(name, own_digests):
    theirs = json.loads(child.output_of("-m", "harness.digests", BTEN_CPU_ISA=name))
    assert theirs["instruction set"] == name
    assert [key for key, digest in own_digests.items() if theirs["digests"][key] != digest] == []


def test_unknown_instruction_set_is_an_error():
    run = child.python(
        "-c", "import torch, bten; bten.flip(torch.ones(3), [0])", BTEN_CPU_ISA="z80"
    )
    assert run.returncode == 1
    for part in ("BTEN_CPU_ISA", "z80", "baseline"):
        assert part in run.stderr


def test_every_operator_runs_in_deterministic_mode(device):
    for case in TYPICAL:
        call = case.call(Variant(torch.float32), device.holds_tensors_on)
        with naming(case), deterministic(warn_only=False):
            got = call.on_bten()()
        assert mismatch(call, got, expected(call), device.computes_like) is None, case
