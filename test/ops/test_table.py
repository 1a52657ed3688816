"""Every case of the operator table, beside aten."""

import pytest
import torch

from cases import CASES, SMALL
from harness.case import Variant, naming
from harness.every_call import size_depends_on_values
from harness.operands import LAYOUTS
from harness.verify import geometry, in_place_form, verify


@pytest.mark.deselect_if(
    lambda case, device: case.large and not device.runs_large_cases,
    reason="too large for the host executor",
)
@pytest.mark.parametrize("case", CASES, ids=str)
def test_agrees_with_aten(case, device):
    for variant in case.variants():
        verify(case, variant, device)


def _on_meta(call):
    meta = call.map(
        lambda t: torch.empty_strided(t.shape, t.stride(), dtype=t.dtype, device="meta")
    )
    if "device" in meta.kwargs:
        meta.kwargs["device"] = "meta"
    return meta


_STATIC = [case for case in SMALL if not size_depends_on_values(case.call(case.variants()[0]))]


@pytest.mark.parametrize("case", _STATIC, ids=str)
def test_meta_agrees_with_cpu(case):
    for turn, layout in enumerate(("contiguous", *LAYOUTS, "mixed")):
        variant = Variant(case.dtypes[(case.seed + turn) % len(case.dtypes)], layout)
        with naming(variant):
            call = case.call(variant)
            real, meta = call.on_bten()(), _on_meta(call).on_bten()()
            assert (meta.is_meta, meta.dtype, geometry(meta)) == (True, real.dtype, geometry(real))
            if writer := in_place_form(call, real):
                writer = _on_meta(writer)
                assert writer.on_bten()() is writer.args[0]


def test_case_names_are_distinct():
    assert len({str(case) for case in CASES}) == len(CASES)
