"""Casts and predicates on every 8- and 16-bit value."""

import pytest
import torch

import bten
from bten._check.oracle import widest
from bten._dtypes import DTYPES, INEXACT, INTEGERS, dtype_name
from harness.case import naming
from harness.comparison.references import fits_integer_type
from harness.samples import samples
from harness.verify import assert_same


def _in_range(values, target):
    """Drop the floats that integer type `target` cannot hold, whose casts are unspecified."""
    if values.dtype not in INEXACT or target not in INTEGERS:
        return values
    return values[fits_integer_type(values, target)]


@pytest.mark.filterwarnings("ignore:Casting complex values to real")
@pytest.mark.parametrize("source", DTYPES, ids=dtype_name)
def test_casts_are_atens(source, device):
    for target in DTYPES:
        values = _in_range(samples(source), target)
        with naming(f"to {target}"):
            assert_same(bten.cast(values.to(device.holds_tensors_on), target), values.to(target))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.complex32], ids=dtype_name)
def test_a_double_beside_a_tie_rounds_as_atens_cast_on_every_route(dtype, device):
    limits = torch.finfo(dtype)
    ties = torch.tensor([1, limits.smallest_normal], dtype=torch.float64)[:, None] * (
        torch.tensor([0, 0, 1, 1]) + torch.tensor([0.5, 1.5, 0.5, 1.5]).double() * limits.eps
    )
    values = torch.cat([ties * (1 + 2**-40), ties * (2**-40 - 1)]).flatten()
    want, there = values.to(dtype), values.to(device.holds_tensors_on)
    assert_same(bten.cast(there, dtype), want)
    sums = bten.sum(there[:, None].expand(-1, 2), 1, dtype=dtype)
    assert_same(sums, want.to(widest(dtype))[:, None].expand(-1, 2).sum(1).to(dtype))
    assert_same(bten.add_(torch.zeros_like(want, device=there.device), there), want)


@pytest.mark.parametrize("dtype", DTYPES, ids=dtype_name)
@pytest.mark.parametrize("name", ["isnan", "isinf", "isfinite"])
def test_predicates_see_the_widened_value(name, dtype, device):
    values = samples(dtype)
    got = getattr(bten, name)(values.to(device.holds_tensors_on))
    assert_same(got, getattr(torch, name)(values.to(widest(dtype))))
