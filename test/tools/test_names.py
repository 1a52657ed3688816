"""Names of operators, dtypes and devices, as people type them."""

import warnings

import pytest
import torch

import bten
from bten._dtype_names import DTYPE_NAMES
from bten._dtypes import DTYPES, FLOAT8, dtype_name
from bten._names import device_named

aten = torch.ops.aten


def _rerouted_with(**choice):
    with bten.enabled(**choice):
        return bten.rerouted()


_OPERATORS = {
    "index": [
        *("INDEX", " Index ", "aten::index", "ATen::Index.Tensor", "aten.index.Tensor", "index,"),
        *("torch.ops.aten.index", "bten.index", "bten::index", "torch.ops.bten.index.Tensor"),
        *(aten.index, aten.index.Tensor, bten.index, torch.ops.bten.index),
    ],
    "index_put": [
        *("index_put_", "index-put", "IndexPut", "aten::_index_put_impl_", "Tensor.index_put_()"),
        *("aten.index_put_.default", torch.Tensor.index_put_, bten.index_put_),
    ],
    "sum": ["torch.sum", "sum.dim_IntList", "torch.Tensor.sum", torch.sum],
    "cast": ["to", "aten::_to_copy"],
    "matmul": ["mm", "aten.bmm.out"],
    "div": ["true_divide", "div_.Tensor_mode", "__truediv__"],
    "index sum": [
        *("index,sum", "sum, index", "index sum", "['index', 'sum']", "sum,SUM,aten::index"),
        *(["index, sum", "sum"], {torch.sum, "Index"}),
    ],
}


@pytest.mark.parametrize("names", _OPERATORS)
def test_every_spelling_of_an_operator_selects_it(names):
    others = sorted(set(bten.reroutable()) - set(names.split()))
    for typed in _OPERATORS[names]:
        assert _rerouted_with(only=typed) == names.split(), typed
        assert _rerouted_with(exclude=typed) == others, typed


def test_no_operator_is_taken_for_another():
    for name in bten.reroutable():
        assert _rerouted_with(only=f"aten::{name.upper()}_") == [name]


def test_the_audit_takes_the_same_names():
    x = torch.ones(3)
    with bten.audit(only="aten::Flip, exp_", exclude=torch.exp, devices="CPU") as report:
        x.flip(0).exp().sum()
    assert list(report.operators) == ["flip"]


@pytest.mark.parametrize(
    ("choice", "says"),
    [
        ({"only": "aten::indx"}, r"'aten::indx' \(did you mean index\b"),
        ({"only": "sum,maen,zzz"}, r"'maen' \(did you mean mean\b.* or 'zzz'; choose from abs"),
        ({"only": "index.sum"}, "'index.sum'"),
        ({"only": "a::b::c.d"}, "'a::b::c.d'"),
        ({"only": ""}, "named ''"),
        ({"exclude": torch.sin}, "'sin'"),
        ({"exclude": [3]}, "'3'"),
        ({"devices": "cdua"}, r"'cdua' \(did you mean cuda\b"),
    ],
)
def test_an_unknown_name_gets_the_nearest_ones(choice, says):
    with pytest.raises(ValueError, match=says):
        _rerouted_with(**choice)


@pytest.mark.parametrize(
    ("dtype", "spellings"),
    [
        (torch.float32, "torch.float32 FP32 f32 Float32 np.float32 single"),
        (torch.float16, "half HALF torch.half fp16 F16"),
        (torch.bfloat16, "bf16 BF16 BFloat16"),
        (torch.int64, "long i64"),
        (torch.uint8, "byte u8 UInt8"),
        (torch.complex64, "c64"),
        (torch.float8_e4m3fn, "e4m3 e4m3fn fp8_e4m3 FP8-E4M3FN f8e4m3fn float8_e4m3"),
        (torch.float8_e4m3fnuz, "e4m3fnuz fp8_e4m3_fnuz"),
        (torch.float8_e5m2, "E5M2 fp8e5m2"),
    ],
)
def test_every_spelling_of_a_dtype_selects_it(dtype, spellings):
    assert DTYPE_NAMES.read(spellings) == [dtype_name(dtype)]


def test_each_of_torchs_names_for_a_dtype_means_what_it_does_there():
    named = {name: value for name, value in vars(torch).items() if isinstance(value, torch.dtype)}
    for name, dtype in named.items():
        if dtype in DTYPES:
            assert DTYPE_NAMES.read(name) == [dtype_name(dtype)]
        else:
            assert name not in DTYPE_NAMES
    assert DTYPE_NAMES.read("FP8") == list(map(dtype_name, FLOAT8))


@pytest.mark.parametrize(
    ("device", "spellings"),
    [
        ("cpu", ["CPU", " cpu ", torch.device("cpu")]),
        ("cuda", ["CUDA", "gpu"]),
        ("cuda:1", ["GPU:1", "cuda1", "cuda: 1", "1"]),
        ("mps", ["MPS"]),
    ],
)
def test_every_spelling_of_a_device_selects_it(device, spellings):
    assert set(map(device_named, spellings)) == {torch.device(device)}
    want = bten.accumulate_type(torch.float32, device)
    assert {bten.accumulate_type(torch.float32, each) for each in spellings} == {want}


@pytest.mark.parametrize("device", ["CPU", "cpu:0", torch.device("cpu")], ids=repr)
def test_the_drop_in_and_the_scaler_take_any_spelling_of_a_device(device):
    assert _rerouted_with(only="sum", devices=device) == ["sum"]
    scaler = bten.GradScaler(device)
    scaler.scale(torch.ones(()))
    scaler.update(torch.tensor(4.0))  # which torch compares with the name of the device
    assert scaler.get_scale() == 4


@pytest.mark.parametrize("arguments", [(), ("CUDA",), ("cuda:0",), (torch.device("cuda"),)])
def test_a_scaler_with_no_gpu_says_what_to_do(arguments, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.warns(UserWarning, match=r'bten\.GradScaler\("cpu"\)') as caught:
        scaler = bten.GradScaler(*arguments)
    assert ([each.filename for each in caught], scaler.is_enabled()) == ([__file__], False)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        bten.GradScaler(*arguments, enabled=False)


def test_a_scaler_explains_an_unknown_device():
    with pytest.raises(ValueError, match="did you mean cuda"):
        bten.GradScaler("cdua")
