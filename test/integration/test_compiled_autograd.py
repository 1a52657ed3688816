"""Compiled autograd takes a graph that eager calls of bten have recorded."""

from functools import partial

import pytest
import torch
from torch._dynamo import compiled_autograd
from torch._dynamo.utils import counters
from torch.testing import assert_close

import bten
from bten._check.oracle import UNIQUES
from harness.comparison.derivatives import direction, leaves, with_inputs
from harness.compiling import compile_afresh  # noqa: F401
from harness.every_call import DIRECT, typical_calls


def _compiling(backend="aot_eager", dynamic=False, fullgraph=True):
    compiled_autograd.reset()
    compiler = partial(torch.compile, backend=backend, fullgraph=fullgraph)
    return compiled_autograd._enable(compiler, dynamic=dynamic)


def _gradients(call):
    inputs = leaves(call)
    result = DIRECT.run(with_inputs(call, inputs))
    return torch.autograd.grad(result, inputs, direction(result, 0), allow_unused=True)


def _is_differentiable(call):
    return bool(leaves(call)) and DIRECT.run(with_inputs(call, leaves(call))).requires_grad


_CALLS = {
    call.name + "_" * call.in_place: call for call in filter(_is_differentiable, typical_calls())
}


@pytest.mark.parametrize("name", _CALLS)
def test_every_derivative(name):
    want = _gradients(_CALLS[name])
    with _compiling(fullgraph=name not in UNIQUES):  # whose gradient finds the runs again
        assert_close(_gradients(_CALLS[name]), want)


def _layer_gradient(nodes, reduce, factor):
    x = torch.linspace(-1, 1, nodes * 4).view(nodes, 4).requires_grad_()
    edges = torch.arange(3 * nodes)
    messages = bten.gather_reduce(bten.exp(x), edges % nodes, edges // 4, nodes, reduce=reduce)
    bten.sum(bten.mul(messages, factor)).backward()
    return x.grad


def test_one_graph_serves_every_size():
    want = [_layer_gradient(nodes, "mean", 2.0) for nodes in (9, 14, 30)]
    with _compiling(dynamic=True):
        before = counters["compiled_autograd"]["captures"]
        assert_close([_layer_gradient(nodes, "mean", 2.0) for nodes in (9, 14, 30)], want)
        assert counters["compiled_autograd"]["captures"] == before + 1


def test_other_arguments_get_another_graph():
    settings = [("sum", 2.0), ("mean", 2.0), ("mean", 3.0), ("amax", 3)]
    want = [_layer_gradient(9, *each) for each in settings]
    with _compiling():
        assert_close([_layer_gradient(9, *each) for each in settings], want)


def test_with_inductor():
    want = _layer_gradient(9, "sum", 2.0)
    with _compiling("inductor"):
        assert_close(_layer_gradient(9, "sum", 2.0), want)
