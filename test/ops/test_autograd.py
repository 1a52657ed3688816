"""Derivatives of first and second order, backward and forward."""

import pytest
import torch
from torch.autograd import grad, gradcheck, gradgradcheck
from torch.testing import assert_close

import bten
from bten._check import oracle
from bten._check.call import Call
from cases import SMALL, TYPICAL
from harness import overloads
from harness.case import Variant, naming
from harness.comparison.derivatives import as_promised, derivatives, direction, leaves, with_inputs
from harness.operands import Operands
from harness.releases import IS_OLD_TORCH
from harness.verify import in_place_form, out_form

_CONSTANT = (
    *("isnan", "isinf", "isfinite", "nonzero", "empty", "empty_like", "full", "full_like"),
    *("all", "any", "argmax", "argmin", "argsort", "quantize"),
    *oracle.COMPARISONS,
    *oracle.SEARCHES,
)
_CONSTANT_OVERLOADS = ("where", "where.Scalar", "repeat_interleave.Tensor")
_DOUBLES = (torch.float64, torch.complex128)


def _is_constant(case):
    """Any result after the first holds integers."""
    is_listed = case.op.partition(".")[0] in _CONSTANT or case.op in _CONSTANT_OVERLOADS
    return is_listed or bool(case.result)


def _calls(case, device="cpu"):
    dtypes = [dtype for dtype in _DOUBLES if dtype in case.dtypes]
    return [case.call(Variant(dtype), device, tame=True) for dtype in dtypes]


def _has_double_result(case):
    calls = _calls(case)
    return calls and all(t.dtype in _DOUBLES for t in (*leaves(calls[0]), calls[0].on_bten()()))


_DIFFERENTIABLE = [case for case in SMALL if not _is_constant(case) and _has_double_result(case)]


@pytest.mark.parametrize("case", _DIFFERENTIABLE, ids=str)
@pytest.mark.deselect_if(
    lambda case, device: IS_OLD_TORCH and (case.op, case.label) == ("clamp.Tensor", "0-d input"),
    reason="this torch's own gradient of clamp cannot broadcast the bounds",
)
def test_derivatives_are_atens(case, device):
    """aten runs on the CPU: its CUDA kernels race on duplicates, and refuse some 0-d operands."""
    for call, on_cpu in zip(_calls(case, device.holds_tensors_on), _calls(case), strict=True):
        ours = derivatives(call, Call.on_bten)
        theirs = derivatives(on_cpu, as_promised)
        assert_close(ours, theirs, equal_nan=True, check_device=False)


def _check_numerically(function, inputs):
    assert gradcheck(function, inputs, check_forward_ad=True, fast_mode=True)
    assert gradgradcheck(function, inputs, check_fwd_over_rev=True, fast_mode=True)


@pytest.mark.parametrize("case", [case for case in TYPICAL if not _is_constant(case)], ids=str)
@pytest.mark.deselect_if(
    lambda case: case.op == "dequantize",
    reason="it rounds to float32, which differences cannot see",
)
def test_gradcheck(case):
    for call in _calls(case):
        _check_numerically(lambda *xs, call=call: with_inputs(call, xs).on_bten()(), leaves(call))


def _in_place_on_copy(writer):
    return lambda target, *rest: with_inputs(writer, [target.clone(), *rest]).on_bten()()


def _in_place_on_view(writer):
    """The result is the view's base, so the part that was not written is checked too."""

    def function(target, *rest):
        base = torch.stack([target * 2, target], -1)
        with_inputs(writer, [base[..., 1], *rest]).on_bten()()
        return base

    return function


_WRITERS = [case for case in TYPICAL if case.op in overloads.IN_PLACE]


@pytest.mark.parametrize("form", [_in_place_on_copy, _in_place_on_view], ids=["copy", "view"])
@pytest.mark.parametrize("case", _WRITERS, ids=str)
def test_gradcheck_in_place(case, form):
    for call in _calls(case):
        if writer := in_place_form(call, call.args[0]):
            _check_numerically(form(writer), leaves(call))


@pytest.mark.parametrize("case", _WRITERS, ids=str)
def test_autograd_guards_in_place_writes(case):
    call = _calls(case)[0]
    writer = in_place_form(call, call.args[0])
    leaf, *rest = leaves(call)
    with pytest.raises(RuntimeError, match="leaf"):
        with_inputs(writer, [leaf, *rest]).on_bten()()
    assert torch.equal(leaf, call.args[0])

    saved = leaf.clone()
    loss = saved.square().sum()
    with torch.no_grad():
        with_inputs(writer, [saved, *rest]).on_bten()()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


_WRITERS_OF_TENSORS = [
    case for case in _WRITERS if not _is_constant(case) and len(leaves(_calls(case)[0])) == 2
]


@pytest.mark.parametrize("case", _WRITERS_OF_TENSORS, ids=str)
def test_writing_into_a_constant_makes_it_differentiable(case):
    call = _calls(case)[0]
    target, source = leaves(call)
    want = grad(with_inputs(call, [target, source]).on_aten()().sum(), source)
    constant = target.detach().clone()
    with_inputs(in_place_form(call, target), [constant, source]).on_bten()()
    assert_close(grad(constant.sum(), source), want)


def test_out_forms_refuse_gradients():
    for case in (case for case in TYPICAL if case.op in overloads.OUT and not _is_constant(case)):
        call = _calls(case)[0]
        writer = out_form(with_inputs(call, leaves(call)), torch.empty_like(call.args[0]))
        with naming(case), pytest.raises(RuntimeError, match="out="):
            writer.on_bten()()


def test_predicates_and_factories_are_constant():
    for case in filter(_is_constant, TYPICAL):
        call = _calls(case)[0]
        assert not with_inputs(call, leaves(call)).on_bten()().requires_grad, case


def test_scatter_add_of_a_larger_source_and_an_expanded_int32_index():
    index = torch.tensor([[2], [0], [2]], dtype=torch.int32).expand(3, 2)
    inputs = [torch.ones(rows, 3, dtype=torch.float64, requires_grad=True) for rows in (3, 4)]
    _check_numerically(lambda x, source: bten.scatter_add(x, 0, index, source), inputs)


def test_two_names_for_one_slice_fill_it_once():
    x, value = (torch.ones(shape, dtype=torch.float64, requires_grad=True) for shape in (4, ()))
    _check_numerically(lambda x, v: bten.index_fill(x, 0, torch.tensor([3, -1]), v), (x, value))


@pytest.mark.parametrize(
    ("op", "dtypes", "rest"),
    [
        ("cast", [torch.float32], [torch.bfloat16]),
        ("cast", [torch.float16], [torch.complex64]),
        ("cast", [torch.bfloat16], [torch.float8_e4m3fn]),
        ("add.Tensor", [torch.float16, torch.float64], []),
        ("mul.Tensor", [torch.float32, torch.complex64], []),
        ("div.Tensor", [torch.complex128, torch.float32], []),
        ("sum", [torch.bfloat16], [{"dtype": torch.float32}]),
        ("mean.dim", [torch.float16], [[1], {"dtype": torch.float64}]),
    ],
)
def test_gradients_return_to_each_inputs_dtype(op, dtypes, rest):
    m = Operands(torch.float32, tame=True)
    inputs = [m.finite(2, 3, dtype=dtype).requires_grad_() for dtype in dtypes]
    call = Call.of(op, (*inputs, *rest))
    ours, theirs = call.on_bten()(), call.on_aten()()
    assert_close(grad(ours, inputs, direction(ours, 1)), grad(theirs, inputs, direction(ours, 1)))


def test_gradient_of_a_narrow_lookup_is_added_in_float32(device):
    with torch.device(device.holds_tensors_on):
        table = torch.zeros(2, 3, dtype=torch.bfloat16, requires_grad=True)
        bten.index(table, [torch.zeros(4096, dtype=torch.int64)]).sum().backward()
    assert table.grad.tolist() == [[4096] * 3, [0] * 3]


def test_operators_run_in_inference_mode():
    for case in (case for case in TYPICAL if not case.op.startswith("empty")):
        want = _calls(case)[0].on_bten()()
        with naming(case), torch.inference_mode():
            call = _calls(case)[0]
            assert_close((in_place_form(call, want) or call).on_bten()(), want)
