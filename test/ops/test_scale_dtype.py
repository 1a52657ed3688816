"""float8_e8m0fnu, the dtype of scales, which is cast and moved but never computed with."""

import pytest
import torch
from torch import float8_e8m0fnu, tensor

import bten
from bten._check.call import Call
from bten._dtypes import DTYPES, dtype_name
from harness.refusal import assert_refused
from harness.samples import samples
from harness.verify import assert_same


def _every_scale(device="cpu"):
    return torch.arange(256, device=device).to(torch.uint8).view(float8_e8m0fnu)


@pytest.mark.parametrize("dtype", DTYPES, ids=dtype_name)
@pytest.mark.filterwarnings("ignore:Casting complex")
def test_casts_of_scales_have_atens_bits(dtype, device):
    values = samples(dtype)[:: 1 if dtype.itemsize == 1 else 5]
    got = bten.cast(values.to(device.holds_tensors_on), float8_e8m0fnu)
    assert_same(got.view(torch.uint8), values.to(float8_e8m0fnu).view(torch.uint8))
    is_whole = not (dtype.is_floating_point or dtype.is_complex or dtype == torch.bool)
    scales = _every_scale()[:134] if is_whole else _every_scale()
    assert_same(bten.cast(scales.to(device.holds_tensors_on), dtype), scales.to(dtype))


def test_every_tie_of_a_scale_rounds_as_in_aten():
    bits = (torch.arange(1024) << 22)[:, None] + tensor([-1, 0, 1])
    values = bits.int().view(torch.float32)
    assert_same(
        *(
            x.view(torch.uint8)
            for x in (bten.cast(values, float8_e8m0fnu), values.to(float8_e8m0fnu))
        )
    )


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128], ids=dtype_name)
@pytest.mark.filterwarnings("ignore:Casting complex")
def test_doubles_beside_a_tie_round_as_in_aten(dtype):
    ties = 1.5 * torch.arange(-130.0, 130, dtype=torch.float64).exp2()
    values = (ties[:, None] * tensor([1 - 2**-40, 1, 1 + 2**-40], dtype=torch.float64)).to(dtype)
    got, want = bten.cast(values, float8_e8m0fnu), values.to(float8_e8m0fnu)
    assert_same(got.view(torch.uint8), want.view(torch.uint8))


# Of a matrix, some of its rows, a mask and the number that stands for 4.
MOVES = {
    "index": lambda x, i, mask, four: bten.index(x, [i]),
    "index by a mask": lambda x, i, mask, four: bten.index(x, [mask]),
    "index_put": lambda x, i, mask, four: bten.index_put(x, [i], x[:3]),
    "index_put_": lambda x, i, mask, four: bten.index_put_(x.clone(), [mask], x[3, 3]),
    "index_fill": lambda x, i, mask, four: bten.index_fill(x, 0, i, four),
    "index_copy": lambda x, i, mask, four: bten.index_copy(x, 0, i, x[:3]),
    "index_select": lambda x, i, mask, four: bten.index_select(x, 1, i),
    "take": lambda x, i, mask, four: bten.take(x, i),
    "put": lambda x, i, mask, four: bten.put(x, i, x[9, :3]),
    "gather": lambda x, i, mask, four: bten.gather(x, 1, i[None]),
    "scatter": lambda x, i, mask, four: bten.scatter(x, 1, i[None], x),
    "flip": lambda x, i, mask, four: bten.flip(x, [0, 1]),
    "masked_fill": lambda x, i, mask, four: bten.masked_fill(x, mask, four),
    "masked_select": lambda x, i, mask, four: bten.masked_select(x, mask),
    "masked_scatter": lambda x, i, mask, four: bten.masked_scatter(x, mask, x.t()),
    "where": lambda x, i, mask, four: bten.where(mask, x, x.t()),
    "cat": lambda x, i, mask, four: bten.cat([x, x.t()], 1),
    "reshape": lambda x, i, mask, four: bten.reshape(x.t(), [-1]),
    "repeat_interleave": lambda x, i, mask, four: bten.repeat_interleave(x[:3], i, 0),
    "full_like": lambda x, i, mask, four: bten.full_like(x, four),
}


@pytest.mark.parametrize("name", MOVES)
def test_scales_are_moved_as_their_bytes_are(name, device):
    scales = _every_scale(device.holds_tensors_on).view(16, 16)
    rows, mask = tensor([7, 0, 2], device=scales.device), scales.view(torch.uint8) % 3 == 0
    got = MOVES[name](scales, rows, mask, 4.0)
    assert got.dtype == float8_e8m0fnu
    assert_same(got.view(torch.uint8), MOVES[name](scales.view(torch.uint8), rows, mask, 129))


def test_scales_are_never_added_as_bytes():
    scales, index = _every_scale(), tensor([0, 0])
    for call in (
        Call("index_put_", (scales, [index], scales[:2].clone(), True)),
        Call("put_", (scales, index, scales[:2].clone(), True)),
        Call("scatter_add_", (scales, 0, index, scales[:2].clone())),
        Call("add.Tensor", (scales, scales)),
        Call("sum", (scales,)),
        Call("sort", (scales,)),
    ):
        assert_refused(call, NotImplementedError, ["e8m0fnu"])
