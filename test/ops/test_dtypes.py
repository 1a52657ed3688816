"""Casts and predicates on every 8- and 16-bit value, and the accumulate types."""

import re
from pathlib import Path

import pytest
import torch

import bten
from bten._check.oracle import widest
from bten._dtypes import DTYPES, INEXACT, INTEGERS, dtype_name
from harness.case import naming
from harness.samples import samples
from harness.verify import assert_same


def _in_range(values, target):
    """Drop the floats that integer type `target` cannot hold, whose casts are unspecified."""
    if values.dtype not in INEXACT or target not in INTEGERS:
        return values
    whole, limits = values.to(widest(values.dtype)).real.trunc(), torch.iinfo(target)
    return values[(whole >= float(limits.min)) & (whole < float(limits.max + 1))]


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


_CPP_NAMES = {
    "bool": torch.bool,
    "char": torch.int8,
    "float": torch.float32,
    "double": torch.float64,
    "Half": torch.float16,
    "BFloat16": torch.bfloat16,
    "complex<Half>": torch.complex32,
    "complex<float>": torch.complex64,
    "complex<double>": torch.complex128,
    **{f"{dtype_name(dtype)}_t": dtype for dtype in INTEGERS},
    **{dtype_name(dtype).capitalize(): dtype for dtype in DTYPES if "float8" in str(dtype)},
}
_DEVICE_TYPES = ("cpu", "cuda", "mps", "xpu")


@pytest.mark.parametrize("device_type", _DEVICE_TYPES)
def test_accumulate_types_are_those_of_atens_header(device_type):
    files = Path(torch.__file__).parent.glob("include/**/AccumulateType.h")
    header = "".join(file.read_text() for file in files)
    entry = rf"^\w*{device_type.upper()}_ACC_TYPE\((\S+), (\S+)\)"
    pairs = re.findall(entry, re.sub(r"\b(at|c10)::", "", header), re.MULTILINE)
    table = {_CPP_NAMES[given]: _CPP_NAMES[wide] for given, wide in pairs if given in _CPP_NAMES}
    assert set(DTYPES) - set(table) == {torch.uint16, torch.uint32, torch.uint64}
    assert {dtype: bten.accumulate_type(dtype, device_type) for dtype in table} == table


@pytest.mark.parametrize("device_type", _DEVICE_TYPES)
def test_every_integer_accumulates_in_int64(device_type):
    where = torch.device(device_type, 0)
    assert {bten.accumulate_type(dtype, where) for dtype in INTEGERS} == {torch.int64}


@pytest.mark.parametrize(
    ("dtype", "where", "culprit"), [(torch.float32, "meta", "meta"), (torch.qint8, "cpu", "int8")]
)
def test_accumulate_type_names_what_it_does_not_know(dtype, where, culprit):
    with pytest.raises((RuntimeError, ValueError, TypeError), match=f"(?i){culprit}"):
        bten.accumulate_type(dtype, where)
