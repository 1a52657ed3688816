"""The last write to a place wins, so the writes before it get no gradient."""

import pytest
import torch
from torch import tensor
from torch.autograd import gradcheck, gradgradcheck
from torch.func import jacfwd, jacrev
from torch.testing import assert_close

import bten


@pytest.mark.parametrize(
    "store",
    [
        lambda x, i, v: bten.index_put(x, [i], v),
        lambda x, i, v: bten.index_put_(x, [i], v),
        lambda x, i, v: bten.index_copy(x, 0, i, v),
        lambda x, i, v: bten.index_copy_(x, 0, i, v),
        bten.put,
        bten.put_,
    ],
)
@pytest.mark.parametrize("index", [[1, 0, 1], [-1, 0, 1]], ids=str)
def test_only_the_last_write_gets_the_gradient(store, index, device):
    with torch.device(device.holds_tensors_on):
        values = torch.ones(3, requires_grad=True)
        store(torch.zeros(2), tensor(index), values).backward(tensor([10.0, 20.0]))
    assert values.grad.tolist() == [0, 10, 20]


def test_an_infinite_gradient_does_not_reach_an_overwritten_value():
    values = torch.ones(2, requires_grad=True)
    bten.put(torch.zeros(1), tensor([0, 0]), values).backward(tensor([torch.inf]))
    assert values.grad.tolist() == [0, torch.inf]


_REPEATS, _GRID = tensor([2, 0, -1, 0, 1]), tensor([[0, 1], [1, 2]])
_MASK = tensor([False, True, False])
# How values of a shape are stored into a table of shape (3, 3, 2).
STORES = {
    "rows": ((5, 3, 2), lambda x, v: bten.index_put(x, [_REPEATS], v)),
    "one value": ((), lambda x, v: bten.index_put(x, [_REPEATS], v)),
    "one row": ((3, 2), lambda x, v: bten.index_put(x, [_REPEATS.int()], v)),
    "transposed index": ((3, 2, 2, 2), lambda x, v: bten.index_put(x, [None, _GRID.t()], v)),
    "two indices": ((5, 2), lambda x, v: bten.index_put(x, [_REPEATS, _REPEATS], v)),
    "separate indices": ((5, 3), lambda x, v: bten.index_put(x, [_REPEATS, None, _REPEATS % 2], v)),
    "mask and index": ((5, 2), lambda x, v: bten.index_put(x, [_MASK, _REPEATS], v)),
    "no entries": ((0, 3, 2), lambda x, v: bten.index_put(x, [_REPEATS[:0]], v)),
    "columns": ((3, 5, 2), lambda x, v: bten.index_copy(x, -2, _REPEATS, v)),
    "flat": ((4,), lambda x, v: bten.put(x.permute(2, 0, 1), _GRID, v)),
}


@pytest.mark.parametrize("label", STORES)
def test_every_mode_of_differentiation_agrees(label):
    shape, store = STORES[label]
    generator = torch.Generator().manual_seed(0)
    inputs = [torch.rand(each, generator=generator).double() for each in ((3, 3, 2), shape)]

    def function(table, values):
        return store(table, values).sin()

    if inputs[1].numel():
        assert_close(jacrev(function, (0, 1))(*inputs), jacfwd(function, (0, 1))(*inputs))
    inputs = [each.requires_grad_() for each in inputs]
    assert gradcheck(function, inputs, check_forward_ad=True)
    assert gradgradcheck(function, inputs, check_fwd_over_rev=True, fast_mode=True)


def test_a_compiled_graph_has_the_same_gradient():
    values = torch.ones(3, requires_grad=True)
    store = torch.compile(bten.index_put, backend="aot_eager", fullgraph=True, dynamic=True)
    store(torch.zeros(2), [tensor([1, 0, 1])], values).backward(tensor([10.0, 20.0]))
    assert values.grad.tolist() == [0, 10, 20]
