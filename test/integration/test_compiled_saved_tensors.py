"""A write between a compiled forward pass and its backward raises, or leaves the gradient right."""

import pytest
import torch
from torch.testing import assert_close

import bten
from harness.compiling import compile_afresh  # noqa: F401

_SRC, _DST = torch.randint(20, (2, 100), generator=torch.Generator().manual_seed(0))


def _maximum(x, weight):
    index = _DST[:, None].expand(-1, x.size(1))
    return torch.zeros_like(x).scatter_reduce(0, index, x[_SRC], "amax", include_self=False)


def _weighted_sum(x, weight):
    return torch.zeros_like(x).index_add(0, _DST, x[_SRC] * weight[:, None])


def _view_of_the_result(x, weight):
    return bten.gather_reduce(x, _SRC, _DST, len(x), weight, "amax").view(10, -1)


def _windows_of_the_input(x, weight):
    return bten.gather_reduce(x.unfold(1, 4, 4), _SRC, _DST, len(x), weight)


def _gradients(program, written):
    generator = torch.Generator().manual_seed(1)
    leaves = [torch.randn(s, generator=generator, requires_grad=True) for s in [(20, 16), (100,)]]
    x = leaves[0] * 2
    result = program(x, leaves[1])
    if written:
        {"input": x, "result": result}[written].add_(1)
    return torch.autograd.grad(result.sum(), leaves, allow_unused=True)


@pytest.mark.parametrize(
    ("program", "backend"),
    [
        (_maximum, "bten"),
        (_weighted_sum, "bten"),
        (_view_of_the_result, "inductor"),
        (_windows_of_the_input, "inductor"),
    ],
)
def test_a_write_before_backward_is_never_missed(program, backend):
    compiled = torch.compile(program, backend=backend, fullgraph=True)
    want = _gradients(program, None)
    assert_close(_gradients(compiled, None), want)
    for written in ("input", "result"):
        try:
            got = _gradients(compiled, written)
        except RuntimeError as error:
            got = str(error)
        if isinstance(got, str):
            assert "modified by an inplace operation" in got
        else:
            assert_close(got, want)
