"""quantize and dequantize."""

import itertools
import json

import pytest
import torch
from torch import float8_e4m3fn, float8_e8m0fnu, inf, nan, tensor

import bten
from bten._check.call import Call
from bten._check.oracle import threads
from bten._dtypes import dtype_name
from cases.quantization import QUANTIZED
from harness.operands import Operands
from harness.refusal import assert_refused
from harness.samples import samples
from harness.verify import assert_same

every_quantized = pytest.mark.parametrize("dtype", QUANTIZED, ids=dtype_name)


def _largest(dtype):
    return 127 if dtype == torch.int8 else torch.finfo(dtype).max


def _quantized(values, scale, dtype):
    clamped = (values.float() / scale).clamp(-_largest(dtype), _largest(dtype))
    return (clamped.round() if dtype == torch.int8 else clamped).to(dtype)


@every_quantized
@pytest.mark.parametrize("block", [(128, 128), (1, 32), (1, 300), (200, 1), (200, 300)], ids=str)
def test_each_block_has_the_bits_of_the_formula(dtype, block):
    x = Operands(torch.bfloat16).finite(200, 300)
    with threads(3):
        values, scale = bten.quantize(x, dtype, block)
        restored = bten.dequantize(values, scale, block, x.dtype)
    for i, j in itertools.islice(itertools.product(*map(range, scale.shape)), 0, None, 7):
        part = tuple(slice(k * step, (k + 1) * step) for k, step in zip((i, j), block, strict=True))
        assert_same(scale[i, j], x[part].float().abs().max() / _largest(dtype))
        assert_same(values[part], _quantized(x[part], scale[i, j], dtype))
        assert_same(restored[part], (values[part].float() * scale[i, j]).to(x.dtype))


@every_quantized
def test_every_tie_rounds_as_the_formula_does(dtype, device):
    x = samples(torch.float32)
    x = torch.cat(
        [x[x.abs() <= _largest(dtype)], torch.arange(-254, 255) / 2, tensor([_largest(dtype)])]
    )
    values, scale = bten.quantize(x.to(device.holds_tensors_on), dtype, [-1])
    assert scale.item() == 1
    assert_same(values, _quantized(x, 1, dtype))


@every_quantized
def test_a_bad_block_follows_the_formula_and_harms_no_other(dtype, device):
    x = tensor([[1, -2], [nan, 3], [-inf, 3], [0, -0.0], [1e-45, 0], [1, -2]]).repeat(1, 20)
    values, scale = bten.quantize(x.to(device.holds_tensors_on), dtype, [1, -1])
    ordinary = 2 / _largest(dtype)
    assert_same(scale, tensor([[ordinary], [nan], [inf], [1], [0], [ordinary]]))
    assert_same(values, _quantized(x, scale.cpu(), dtype))


@pytest.mark.parametrize(("block", "shape"), [([1, -1], [4]), ([-1, -1], []), ([-1, 3], [2])])
def test_a_scale_may_lack_its_dimensions_of_size_one(block, shape):
    values, scale = bten.quantize(Operands(torch.float32).finite(4, 6), float8_e4m3fn, block)
    got, want = (bten.dequantize(values, s, block, torch.half) for s in (scale.view(shape), scale))
    assert_same(got, want)


def test_gradients_of_dequantize():
    x = torch.arange(6.0).view(2, 3).requires_grad_()
    scale = tensor([[2.0, 3.0]], requires_grad=True)
    bten.dequantize(x, scale, [-1, 2], torch.float32).backward(tensor([[1.0, 1, 1], [10, 10, 10]]))
    assert (x.grad.tolist(), scale.grad.tolist()) == ([[2, 2, 3], [20, 20, 30]], [[71, 52]])


_X, _SCALE = torch.ones(4, 6), torch.ones(2, 2)


@pytest.mark.parametrize(
    ("op", "arguments", "says"),
    [
        ("quantize", (_X, torch.float16, [2, 3]), "Half"),
        ("quantize", (_X, float8_e8m0fnu, [2, 3]), "with a sign"),
        ("quantize", (_X, torch.int8, [2]), "[4, 6]"),
        ("quantize", (_X, torch.int8, [0, 3]), "[0, 3]"),
        ("quantize", (_X * 1j, torch.int8, [2, 3]), "real"),
        ("dequantize", (_X, _SCALE, [2, 2], torch.half), "[2, 3]"),
        ("dequantize", (_X, _SCALE.flatten(), [2, 3], torch.half), "[2, 2]"),
        ("dequantize", (_X, _SCALE.double(), [2, 3], torch.half), "Double"),
    ],
)
def test_refusals(op, arguments, says):
    assert_refused(Call(op, arguments), RuntimeError, [says])


def test_transformers_restores_what_quantize_wrote(tmp_path):
    transformers = pytest.importorskip("transformers")
    safetensors = pytest.importorskip("safetensors.torch")
    sizes = {"hidden_size": 128, "intermediate_size": 256, "vocab_size": 8}
    config = transformers.LlamaConfig(**sizes, num_hidden_layers=1, num_attention_heads=2)
    saved, restored, block = {}, {}, [128, 128]
    for name, weight in transformers.LlamaForCausalLM(config).bfloat16().state_dict().items():
        saved[name] = restored[name] = weight
        if name.endswith("proj.weight"):
            values, scale = bten.quantize(weight, float8_e4m3fn, block)
            saved |= {name: values, f"{name}_scale_inv": scale}
            restored[name] = bten.dequantize(values, scale, block, weight.dtype)
            assert (restored[name] - weight).norm() < 0.04 * weight.norm()
    safetensors.save_file(saved, tmp_path / "model.safetensors")
    method = {"quant_method": "fp8", "weight_block_size": block, "dequantize": True}
    (tmp_path / "config.json").write_text(
        json.dumps(config.to_dict() | {"quantization_config": method})
    )

    model = transformers.LlamaForCausalLM.from_pretrained(tmp_path, dtype=torch.bfloat16)
    assert len(saved) == len(restored) + 7
    for name, weight in model.state_dict().items():
        assert_same(weight, restored[name])


def test_dequantize_takes_powers_of_two_for_scales():
    values = tensor([1.0, 2, 3, 4]).to(float8_e4m3fn)
    scales = tensor([0.25, 8]).to(float8_e8m0fnu)
    assert bten.dequantize(values, scales, [2], torch.bfloat16).tolist() == [0.25, 0.5, 24, 32]
