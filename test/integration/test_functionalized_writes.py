"""Under `torch.func.functionalize`, a write respects the strides and dtype of its target."""

from itertools import product

import pytest
import torch
from torch.func import functionalize, grad
from torch.testing import assert_close

import bten


def _reshape_stays_a_copy(x):
    y = x.t().clone()
    bten.index_add_(y, 0, torch.tensor([1, 1]), x[:, :2].square())
    bten.mul_(bten.reshape(y, [-1]), 2.0)
    return y


def _older_view_stays_valid(x):
    y = x.t().clone()
    flat = y.t().view(-1)
    bten.index_add_(y, 0, torch.tensor([1, 1]), x[:, :2].square())
    return flat.clone()


@pytest.mark.parametrize("function", [_reshape_stays_a_copy, _older_view_stays_valid])
def test_a_write_in_place_keeps_the_strides(function):
    def total(x):
        return function(x).sum()

    x = torch.arange(6.0).view(2, 3)
    assert_close(functionalize(function)(x), function(x))
    assert_close(functionalize(grad(total))(x), grad(total)(x))
    assert_close(grad(functionalize(total))(x), grad(total)(x))


def test_an_out_keeps_its_strides():
    def doubled(x):
        out = bten.add(x.t(), x.t(), out=torch.empty(3, 2))
        bten.mul_(bten.flatten(out), 2.0)
        return out

    x = torch.arange(6.0).view(2, 3)
    assert_close(functionalize(doubled)(x), 4 * x.t())


def test_cumsum_adds_in_the_dtype_of_out():
    def sums(x, dtype):
        return bten.cumsum(x, 0, out=torch.empty(4, dtype=dtype))

    for given, dtype in product((torch.float16, torch.float32, torch.int32, torch.bool), repeat=2):
        x = torch.tensor([0.75, 0.75, 60_000, 60_000]).to(given)
        assert_close(functionalize(sums)(x, dtype), sums(x, dtype), rtol=0, atol=0)
