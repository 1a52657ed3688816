"""What the dispatcher knows of each operator: schema, opcheck's rules and autocast."""

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.library import opcheck

from bten._check.call import Call
from bten._check.oracle import UNIQUES
from bten._declarations import overload_of
from bten._dtypes import INEXACT
from cases import TYPICAL
from harness import overloads
from harness.case import Variant, naming
from harness.releases import IS_OLD_TORCH
from harness.verify import in_place_form, out_form


@pytest.mark.parametrize("op", [op for op in overloads.ALL if op not in overloads.WITHOUT_TWIN])
def test_schema_is_atens(op):
    ours, theirs = (overload_of(space, op)._schema for space in (torch.ops.bten, torch.ops.aten))
    assert str(ours).removeprefix("bten::") == str(theirs).removeprefix("aten::")


def _needing_grad(call, but=None):
    def leaf(tensor):
        return tensor.clone().requires_grad_(tensor.dtype in INEXACT and tensor is not but)

    return call.map(leaf)


def _opcheck_calls():
    """One call of every overload."""
    calls = {}
    for case in TYPICAL:
        call = case.call(Variant(torch.float32), tame=True)
        calls[case.op] = _needing_grad(call)
        if case.op in overloads.IN_PLACE:
            writer = in_place_form(call, call.args[0])
            calls[writer.op] = _needing_grad(writer, but=writer.args[0])
        if case.op in overloads.OUT:
            calls[overloads.OUT[case.op]] = out_form(call, torch.zeros_like(call.on_bten()()))
    scale, tracker, flag = torch.tensor([8.0]), torch.tensor([2]).int(), torch.zeros(1)
    step = (scale, tracker, flag, 2.0, 0.5, 3)
    loss_scaling = (
        Call("_amp_update_scale", step),
        Call("_amp_update_scale_", step),
        Call("_amp_update_scale.out", step, {"out": torch.zeros(1)}),
        Call("_amp_foreach_non_finite_check_and_unscale_", ([torch.ones(3)], flag, scale)),
    )
    return calls | {call.op: call.map(torch.clone) for call in loss_scaling}


_OPCHECK_CALLS = _opcheck_calls()


@pytest.mark.parametrize("op", overloads.ALL)
def test_opcheck(op):
    call = _OPCHECK_CALLS[op]
    checks = ["test_schema", "test_autograd_registration", "test_faketensor"]
    # The next one compares values. torch 2.11 cannot split the graph of a unique's gradient.
    if not op.startswith("empty") and not (IS_OLD_TORCH and op in UNIQUES):
        checks.append("test_aot_dispatch_dynamic")
    outcome = opcheck(overload_of(torch.ops.bten, op), call.args, call.kwargs, test_utils=checks)
    assert set(outcome.values()) == {"SUCCESS"}


def _autocast_calls(device):
    """On the CPU, for the rules that `device` has."""
    calls = [
        case.call(Variant(dtype))
        for case in TYPICAL
        for dtype in (torch.float32, torch.bfloat16, torch.float64)
        if case.op != "cast"
    ]
    wide, narrow, first = torch.ones(2, 2), torch.ones(2, 2).bfloat16(), torch.arange(2)
    return [
        *calls,
        Call("matmul", (wide, narrow)),
        Call("matmul", (wide[0], narrow[0])),
        Call("cat", ([narrow, wide],)),
        *([Call("index_copy", (narrow, 0, first, wide))] if device == "cpu" else []),
        *([Call("index_put", (narrow, [first], wide))] if device == "cuda" else []),
        *([Call("dot", (narrow[0], wide[0]))] if device == "cuda" else []),
    ]


def _assert_atens_dtypes_under_autocast(calls, where):
    """In float16, which is CUDA's default, both sides refuse to promote a bfloat16 operand."""
    for call in calls:
        with naming(call.op, [t.dtype for t in call.tensors]):
            with torch.autocast(where, torch.bfloat16):
                ours, theirs = call.on_bten()(), call.on_aten()()
            assert ours.dtype == theirs.dtype


def test_autocast_gives_atens_dtypes(device):
    where = device.holds_tensors_on
    calls = [call.map(lambda tensor: tensor.to(where)) for call in _autocast_calls(where)]
    _assert_atens_dtypes_under_autocast(calls, where)


@pytest.mark.deselect_if(torch.version.cuda is None, reason="fake CUDA tensors need a CUDA torch")
def test_autocast_gives_atens_dtypes_to_fake_cuda_tensors(monkeypatch):
    def fake(tensor):
        return torch.empty(tensor.shape, dtype=tensor.dtype, device="cuda")

    composites = ("matmul", "reshape", "flatten")  # which want CUDA kernels even for fake tensors
    wrong_in_aten = (*UNIQUES, "bincount") if IS_OLD_TORCH else ()
    calls = [
        call for call in _autocast_calls("cuda") if call.name not in composites + wrong_in_aten
    ]
    with FakeTensorMode(shape_env=ShapeEnv()):
        calls = [call.map(fake) for call in calls]
        # Without a GPU, torch.autocast would turn itself off.
        monkeypatch.setattr(torch.cuda.amp.common, "amp_definitely_not_available", lambda: False)
        monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda: True)
        narrow = torch.empty(1, dtype=torch.bfloat16, device="cuda")
        with torch.autocast("cuda", torch.bfloat16):
            assert torch.ops.bten.exp(narrow).dtype == torch.float32
        _assert_atens_dtypes_under_autocast(calls, "cuda")


def test_gradients_pass_through_autocast():
    x, weight = torch.ones(2, 3), torch.ones(3, 4, requires_grad=True)
    with torch.autocast("cpu"):
        product = torch.ops.bten.matmul(x, weight)
    product.sum().backward()
    assert (product.dtype, weight.grad.dtype) == (torch.bfloat16, torch.float32)
    assert weight.grad.tolist() == [[2] * 4] * 3
