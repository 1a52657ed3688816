"""`bten.accumulate_type`, beside the table in aten's header."""

import re
from pathlib import Path

import pytest
import torch

import bten
from bten._dtypes import DTYPES, INTEGERS, dtype_name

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
