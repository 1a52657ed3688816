"""The bits of a result depend on neither the thread count nor the instruction set."""

import json

import pytest
import torch

from bten._check.agreement import kind_of, mismatch
from bten._check.oracle import expected, threads
from cases import LARGE, TYPICAL
from harness import child
from harness.case import Variant, naming
from harness.devices import deterministic
from harness.digests import digests
from harness.verify import in_place_form, result_bytes

_OTHER_SETS = sorted(set(torch.ops.bten._supported_cpu_isas()) - {torch.ops.bten._cpu_isa()})


@pytest.mark.parametrize("case", LARGE, ids=str)
def test_thread_count_leaves_bits_alone(case):
    for variant in case.variants():
        call = case.call(variant)
        with threads(1):
            alone = call.on_bten()()
        if kind_of(call, alone.dtype) == "matmul":
            continue  # the BLAS promises nothing
        for count in (2, 3, 7):
            with naming(variant, f"{count} threads"), threads(count):
                shared = (in_place_form(call, alone) or call).on_bten()()
                assert torch.equal(result_bytes(shared), result_bytes(alone))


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
