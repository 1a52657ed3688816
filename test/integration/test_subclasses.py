"""Tensor subclasses and inference tensors keep their kind, their values and their gradients."""

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.testing import assert_close
from torch.utils._pytree import tree_map_only

import bten
from bten._check.call import Call
from bten._check.oracle import UNIQUES
from bten._dtypes import INEXACT
from harness.every_call import (
    DIRECT,
    DROP_IN,
    GRADIENT_ON_ONE_SIDE,
    on_both_sides,
    typical_calls,
    with_tensors,
)
from harness.releases import IS_OLD_TORCH

every_call = pytest.mark.parametrize(("call", "side"), on_both_sides(typical_calls()))


class Tagged(torch.Tensor):
    """Inherits __torch_function__, which passes the class on to results."""


class Wrapper(torch.Tensor):
    """Has no data of its own, so a kernel that reached it unwrapped would read a null pointer."""

    @staticmethod
    def __new__(cls, inner):
        wrapper = torch.Tensor._make_wrapper_subclass(
            cls, inner.shape, inner.stride(), inner.storage_offset(), dtype=inner.dtype
        )
        wrapper.inner = inner
        return wrapper

    def __repr__(self):
        return f"Wrapper({self.inner})"

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        args, kwargs = tree_map_only(cls, _unwrapped, (args, kwargs or {}))
        return tree_map_only(torch.Tensor, cls, op(*args, **kwargs))


def _unwrapped(tensor):
    return tensor.inner if isinstance(tensor, Wrapper) else tensor.as_subclass(torch.Tensor)


def _outcome(call, side, convert, beside=DIRECT):
    """The result, and then the gradients, if both `side` and `beside` have them."""
    has_gradients = DROP_IN not in (side, beside) or call.name not in GRADIENT_ON_ONE_SIDE
    inputs = [
        convert(t.clone()).requires_grad_(has_gradients and t.dtype in INEXACT)
        for t in call.tensors
    ]
    result = side.run(with_tensors(call, inputs))
    if not result.requires_grad:
        return [result]
    leaves = [t for t in inputs if t.requires_grad]
    return [result, *torch.autograd.grad(result, leaves, result.detach())]


KINDS = {
    "torch_function": (lambda t: t.as_subclass(Tagged), Tagged),
    "torch_dispatch": (Wrapper, Wrapper),
    "parameter": (lambda t: torch.nn.Parameter(t, requires_grad=False), torch.Tensor),
}


@every_call
@pytest.mark.parametrize("kind", KINDS)
def test_subclass(kind, call, side):
    convert, result_type = KINDS[kind]
    want = _outcome(call, DIRECT, lambda t: t, side)
    with side.context():
        got = _outcome(call, side, convert)
    assert isinstance(got[0], result_type)
    assert_close([_unwrapped(t) for t in got], want)


@pytest.mark.parametrize("convert", [convert for convert, _ in KINDS.values()], ids=list(KINDS))
def test_a_subclass_found_only_in_a_list_of_indices(convert):
    x, rows = torch.arange(4.0), convert(torch.tensor([3, 1]))
    assert _unwrapped(bten.index(x, [rows])).tolist() == [3, 1]
    bten.index_put_(x, [rows], torch.tensor(9.0))
    assert x.tolist() == [0, 9, 2, 9]


@every_call
@pytest.mark.deselect_if(
    lambda call, side: side is DROP_IN and call.name == "embedding_bag" and bool(call.result),
    reason="aten's own fake kernel gives these the dtype of the offsets, unlike its real one",
)
@pytest.mark.deselect_if(
    lambda call, side: IS_OLD_TORCH and side is DROP_IN and call.name in (*UNIQUES, "bincount"),
    reason="this torch's own fake kernels give these the wrong dtype",
)
def test_fake_tensors(call, side):
    want = _outcome(call, DIRECT, lambda t: t, side)
    mode = FakeTensorMode(shape_env=ShapeEnv())
    fake = call.map(lambda t: mode.from_tensor(t, static_shapes=True))
    with side.context(), mode:
        got = _outcome(fake, side, lambda t: t)
    for ours, real in zip(got, want, strict=True):
        assert (type(ours), ours.dtype) == (FakeTensor, real.dtype)
        sizes = zip(ours.shape, real.shape, strict=True)
        assert all(isinstance(size, torch.SymInt) or size == known for size, known in sizes)


@pytest.mark.deselect_if(torch.version.cuda is None, reason="fake CUDA tensors need a CUDA torch")
@pytest.mark.parametrize("dtype", [torch.int64, torch.bool])
def test_a_fake_table_on_a_gpu_takes_indices_from_the_cpu(dtype):
    with FakeTensorMode(shape_env=ShapeEnv()):
        table, values = torch.empty(4, 3, device="cuda"), torch.empty(3, device="cuda")
        indices = [torch.empty(4, dtype=dtype)]
        results = [
            bten.index(table, indices) + bten.index(table, indices),
            bten.index_put(table, indices, values),
            bten.index_put(table, indices, torch.empty(())),
            bten.index_put_(table, indices, values),
            torch.ops.bten._index_summed(table, indices, [3]),  # the gradient of `values`
        ]
        assert {result.device for result in results} == {table.device}
        with pytest.raises(RuntimeError, match="device"):
            bten.index_put(table, indices, torch.empty(3))


@every_call
def test_inference_tensors(call, side):
    want = DIRECT.run(call)
    with side.context():
        with torch.inference_mode():
            frozen = call.map(torch.clone)
            result = side.run(frozen)
            assert result.is_inference()
            assert_close(result, want)
        if call.in_place:
            with pytest.raises(RuntimeError, match="inference"):
                side.bind(frozen)()
            # aten writes before it raises.
            assert side is not DIRECT or torch.equal(frozen.args[0], call.args[0])
        else:
            assert_close(side.run(frozen), want)


def test_an_inference_tensor_is_not_saved_for_backward():
    with torch.inference_mode():
        rows = torch.tensor([0, 1])
    weights = torch.ones(2, requires_grad=True)
    for call in (Call("index.Tensor", (weights, [rows])), Call("mul.Tensor", (weights, rows))):
        with pytest.raises(RuntimeError, match="Inference tensors cannot be saved"):
            call.on_bten()()


def test_a_write_in_inference_mode_still_invalidates_a_saved_tensor():
    saved = torch.ones(2, requires_grad=True) * 2
    loss = saved.square().sum()
    with torch.inference_mode():
        bten.add_(saved, 1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
