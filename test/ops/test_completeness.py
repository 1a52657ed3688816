"""A declared operator has everything else that goes with one."""

import inspect
import re
from pathlib import Path

import pytest
import torch

import bten
from bten._check.call import Call
from bten._check.workloads import WORKLOADS
from bten._declarations import DECLARATIONS, OVERRIDES, overload_of
from cases import TYPICAL
from harness import overloads

_NAMES = sorted({Call(op, ()).name for op in overloads.ALL})
_MANUAL = (Path(__file__).parents[2] / "docs" / "operators.md").read_text()


@pytest.mark.parametrize("name", sorted({op.partition(".")[0] for op in overloads.ALL}))
def test_a_typed_and_documented_function(name):
    function = getattr(bten, name)
    signature = inspect.signature(function)
    assert name in bten.__all__
    assert inspect.getdoc(function)
    assert signature.return_annotation is not signature.empty
    assert all(each.annotation is not each.empty for each in signature.parameters.values())


def test_a_typical_case_for_every_result_of_every_overload():
    def results(op):
        returns = overload_of(torch.ops.bten, op)._schema.returns
        return range(len(returns)) if len(returns) > 1 else [0]

    covered = {(case.op, case.result or 0) for case in TYPICAL}
    assert {
        (op, result) for op in overloads.FUNCTIONAL for result in results(op)
    } - covered == set()


def test_a_fuzz_row():
    pytest.importorskip("hypothesis")
    from harness.comparison.drawn_calls import ARGUMENTS, WITHOUT_TWIN

    drawn = {Call(op, ()).name for op in (*ARGUMENTS, *WITHOUT_TWIN)} | {"cast"}  # as _to_copy
    assert {Call(op, ()).name for op in overloads.FUNCTIONAL} - drawn == set()


def test_a_workload():
    assert set(_NAMES) - {each.name for family in WORKLOADS.values() for each in family} == set()


@pytest.mark.parametrize("name", _NAMES)
def test_a_row_in_the_manual(name):
    overviews = _MANUAL.partition("## Dtypes")[0]
    assert re.search(rf"^\|.*`{name}\b|^\|.*`{name}_`|^\|.*`{name}\(", overviews, re.MULTILINE)


def test_every_operator_with_kernels_is_declared():
    with_kernels = {
        name.removeprefix("bten::").removeprefix("_write_").lstrip("_")
        for name in torch._C._dispatch_get_registrations_for_dispatch_key("CPU")
        if name.startswith("bten::")
    }
    assert with_kernels <= {form.lstrip("_") for each in DECLARATIONS for form in each.forms}


def _inputs(op):
    return [(each.name, str(each.type)) for each in op._schema.arguments if not each.is_out]


def test_every_form_of_an_overridden_operator_is_overridden():
    """aten's in-place and `out=` forms have kernels of their own, unless they are composites."""
    overridden = {op for ops in OVERRIDES.values() for op in ops}
    missed = set()
    for name in overridden:
        base, inputs = Call(name, ()).name, _inputs(overload_of(torch.ops.aten, name))
        for packet in filter(None, (getattr(torch.ops.aten, n, None) for n in (base, base + "_"))):
            for form in (getattr(packet, overload) for overload in packet.overloads()):
                has_kernel = torch._C._dispatch_has_kernel(
                    form._name
                ) and form.has_kernel_for_dispatch_key(torch._C.DispatchKey.CPU)
                if has_kernel and _inputs(form) == inputs:
                    missed |= {form._name.removeprefix("aten::")} - overridden
    assert missed == set()
