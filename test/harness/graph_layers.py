"""What the tests of bten.pyg share: a small graph, and a program's results with it on and off."""

from contextlib import contextmanager

import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import bten

NODES, EDGES, WIDTH = 13, 101, 8


@pytest.fixture(autouse=True)
def seeded_and_unfused():
    """For the tests of a module that imports it."""
    torch.manual_seed(0)
    yield
    bten.pyg.disable()


@contextmanager
def fused():
    bten.pyg.enable()
    try:
        yield
    finally:
        bten.pyg.disable()


def features(*sizes):
    return torch.randn(sizes or (NODES, WIDTH), dtype=torch.float64, requires_grad=True)


def graph(sources=NODES, targets=NODES):
    """Unsorted, with loops and repeated edges. The last target has no edge."""
    return torch.stack([torch.randint(sources, (EDGES,)), torch.randint(targets - 1, (EDGES,))])


def _tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def results_of(function, *inputs):
    """The outputs, and the gradients of the inputs and of a module's parameters."""
    torch.manual_seed(1)
    outputs = _tensors(function(*inputs))
    leaves = [*_tensors(inputs), *getattr(function, "parameters", list)()]
    losses = [(each * torch.randn(each.shape)).sum() for each in outputs if each.requires_grad]
    if not losses:
        return outputs, ()
    leaves = [leaf for leaf in leaves if leaf.requires_grad]
    return outputs, torch.autograd.grad(losses, leaves, allow_unused=True)


def assert_same_on_and_off(function, *inputs, **tolerances):
    want = results_of(function, *inputs)
    with fused():
        got = results_of(function, *inputs)
    assert_close(got, want, **tolerances)


class _Calls(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.names.append(func._name)
        return func(*args, **(kwargs or {}))


def operators_of(function, *inputs):
    with _Calls() as calls:
        function(*inputs)
    return calls.names


def fused_calls(function, *inputs):
    with fused():
        return operators_of(function, *inputs)


def runs_fused(function, *inputs):
    return "bten::gather_reduce" in fused_calls(function, *inputs)
