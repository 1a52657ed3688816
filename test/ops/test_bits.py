"""Operators that move elements do not look inside them, and any nonzero mask byte is true."""

import pytest
import torch

import bten
from bten._dtypes import DTYPES, dtype_name
from harness.case import naming
from harness.operands import Operands, random_bits
from harness.verify import assert_same, result_bytes

MOVES = {
    "index": lambda ops, x, y, i, mask: ops.index(x, [i]),
    "index columns": lambda ops, x, y, i, mask: ops.index(x, [None, i]),
    "index by mask": lambda ops, x, y, i, mask: ops.index(x, [mask]),
    "index_put": lambda ops, x, y, i, mask: ops.index_put(x, [i], y),
    "index_copy": lambda ops, x, y, i, mask: ops.index_copy(x, 1, i, y),
    "put": lambda ops, x, y, i, mask: ops.put(x, i, y[0]),
    "take": lambda ops, x, y, i, mask: ops.take(x, i),
    "flip": lambda ops, x, y, i, mask: ops.flip(x, [1]),
    "masked_fill": lambda ops, x, y, i, mask: ops.masked_fill(x, mask, 0),
    "masked_select": lambda ops, x, y, i, mask: ops.masked_select(x, mask),
    "masked_scatter": lambda ops, x, y, i, mask: ops.masked_scatter(x, mask, y),
    "cat": lambda ops, x, y, i, mask: ops.cat([x, y], 1),
    "reshape": lambda ops, x, y, i, mask: ops.reshape(x.t(), [-1]),
}


@pytest.mark.parametrize("dtype", DTYPES, ids=dtype_name)
def test_moves_keep_nan_payloads_and_bool_bytes(dtype, device):
    """aten moves the elements' positions, which then pick the expected bytes."""
    side, where = 67, device.holds_tensors_on
    elements = random_bits(dtype, 1 + 2 * side * side)
    octets = elements.view(torch.uint8).view(-1, dtype.itemsize)
    octets[::3, -1] |= 0x7F  # with the next line, makes NaNs common
    octets[::3, -2:] |= 0xF0
    octets[0] = 0
    positions = torch.arange(1, len(elements)).view(2, side, side)
    m = Operands(dtype)
    index, mask = m.distinct(side, side), m.mask(side, side)
    x, y = elements.view(torch.uint8).to(where).view(dtype)[1:].view(2, side, side)
    for name, move in MOVES.items():
        with naming(name):
            got = move(bten, x, y, index.to(where), mask.to(where))
            want = octets[move(torch.ops.aten, *positions, index, mask)]
            assert torch.equal(result_bytes(got), want.flatten())


@pytest.mark.parametrize("count", [5, 1003])
def test_any_nonzero_byte_is_true(count, device):
    octets = torch.tensor([0, 1, 2, 128, 0, 255, 64], dtype=torch.uint8).repeat(count)[:count]
    octets = octets.to(device.holds_tensors_on)
    x = torch.arange(float(count), device=octets.device)
    for use in (
        lambda mask: bten.masked_select(x, mask),
        lambda mask: bten.masked_select(x[:, None].repeat(1, 9), mask[:, None]),
        lambda mask: bten.masked_fill(x, mask, -1),
        lambda mask: bten.masked_scatter(x, mask, -x),
        lambda mask: bten.index(x, [mask]),
        lambda mask: bten.index_put(x, [mask], x[1], accumulate=True),
        lambda mask: bten.cast(mask, torch.uint8),
        lambda mask: bten.cast(mask, torch.float16),
        lambda mask: bten.mul(mask, x),
        lambda mask: bten.mul(mask, mask.roll(1)),
        bten.sum,
    ):
        assert_same(use(octets.view(torch.bool)), use(octets != 0))
