"""`out=` tensors that overlap an input, have to be resized, or meet an error."""

import pytest
import torch
from torch import tensor

import bten
from harness.verify import storage_bytes


def test_a_bad_index_leaves_out_as_it_was():
    index, out = torch.arange(5000).index_fill(0, tensor(4999), 5000), torch.zeros(5000)
    with bten.enabled(), pytest.raises(IndexError):
        torch.index_select(torch.ones(5000), 0, index, out=out)
    assert not out.any()


def test_a_gather_into_its_own_input_stays_refused():
    x = torch.arange(5.0)
    with bten.enabled(), pytest.raises(RuntimeError, match="single memory location"):
        torch.index_select(x, 0, torch.arange(4, -1, -1), out=x)


def test_an_out_with_no_elements_stays_a_view_of_its_base():
    base = torch.zeros(6)
    with bten.enabled():
        torch.cat([torch.ones(1), torch.ones(2)], out=base[1:1])
    assert base.tolist() == [0, 1, 1, 1, 0, 0]


@pytest.mark.parametrize("multiply", [bten.mul, bten.enabled()(torch.mul)], ids=["bten", "drop_in"])
def test_an_out_that_grows_over_an_input_gets_the_result_of_a_copy(multiply):
    x = torch.arange(8.0)
    assert multiply(x[:4], 2, out=x[2:2]).tolist() == [0, 2, 4, 6]
    assert x.tolist() == [0, 1, 0, 2, 4, 6, 6, 7]


_FIXED = torch.frombuffer(bytearray(8), dtype=torch.float32)
_BASE = torch.arange(8.0)
REFUSED_WITH_OUT = {
    "overlap": (lambda out: bten.mul(_BASE[:4], 2, out=out), _BASE[1:3]),
    "zero divisor": (lambda out: bten.div(tensor([1, 2]), 0, rounding_mode="trunc", out=out), None),
    "stray device": (lambda out: bten.add(_BASE, _BASE.to("meta"), out=out), None),
    "other dtype": (lambda out: bten.exp(_BASE, out=out), torch.empty(0, dtype=torch.int64)),
    "unknown dtype": (
        lambda out: bten.mul(_BASE, 2, out=out),
        torch.empty(0).to(torch.float8_e8m0fnu),
    ),
    "fixed storage": (lambda out: bten.exp(_BASE, out=out), _FIXED[:0]),
    "fixed storage of a sum": (lambda out: torch.sum(_BASE[None], 0, out=out), _FIXED[:0]),
}


@pytest.mark.filterwarnings("ignore:An output with one or more elements")
@pytest.mark.parametrize("label", REFUSED_WITH_OUT)
def test_a_call_that_raises_leaves_out_as_it_was(label):
    write, out = REFUSED_WITH_OUT[label]
    out = torch.empty(0) if out is None else out
    shape, strides, stored = out.shape, out.stride(), storage_bytes(out).clone()
    with bten.enabled(), pytest.raises(RuntimeError):
        write(out)
    assert (out.shape, out.stride()) == (shape, strides)
    assert torch.equal(storage_bytes(out), stored)
