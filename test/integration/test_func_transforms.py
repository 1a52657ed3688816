"""torch.func's transforms, composed, give the derivatives that plain autograd gives."""

from functools import partial

import pytest
import torch
from torch.autograd import functional
from torch.func import functionalize, grad, jacfwd, jacrev, jvp, vmap
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import bten
from bten._check.oracle import UNIQUES
from bten._dtypes import INEXACT
from harness.case import naming
from harness.comparison.derivatives import aten_has_forward_mode, leaves
from harness.every_call import DIRECT, DROP_IN, GRADIENT_ON_ONE_SIDE, on_both_sides, typical_calls
from harness.operands import Operands

# aten lacks a few batching rules.
pytestmark = pytest.mark.filterwarnings("ignore:There is a performance drop.*aten::")


def _as_real(tensor):
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def _energy(call, side):
    """`call` as a function from one real vector to a number, and the vector that it holds now."""
    inputs = [_as_real(t).flatten() for t in call.tensors if t.dtype in INEXACT]

    def function(vector):
        pieces = iter(vector.split([len(each) for each in inputs]))

        def next_input(like):
            if like.dtype not in INEXACT:
                return like
            piece = next(pieces).clone()
            return (torch.complex(piece[::2], piece[1::2]) if like.is_complex() else piece).view(
                like.shape
            )

        result = _as_real(side.run(call.map(next_input))).flatten()
        return (result * torch.linspace(1, 2, len(result), dtype=vector.dtype)).pow(3).sum()

    return function, torch.cat(inputs)


def _transformed(f, x, batch):
    return {
        "gradient": {"grad": lambda: grad(f)(x), "jacfwd": lambda: jacfwd(f)(x)},
        "hessian": {
            "jacrev of grad": lambda: jacrev(grad(f))(x),
            "jacfwd of grad": lambda: jacfwd(grad(f))(x),
            "jacrev of jacfwd": lambda: jacrev(jacfwd(f))(x),
            "jacfwd of jacfwd": lambda: jacfwd(jacfwd(f))(x),
        },
        "gradients": {
            "vmap of grad": lambda: vmap(grad(f))(batch),
            "grad of vmap": lambda: grad(lambda b: vmap(f)(b).sum())(batch),
            "backward of vmap": lambda: functional.jacobian(lambda b: vmap(f)(b).sum(), batch),
        },
        "slopes": {
            "jvp of vmap": lambda: jvp(vmap(f), (batch,), (batch.flip(0),))[1],
            "vmap of jvp": lambda: vmap(lambda p, t: jvp(f, (p,), (t,))[1])(batch, batch.flip(0)),
        },
    }


def _differentiable_calls(dtype):
    """Quantisation works in float32, so it cannot take its operands from one float64 vector."""
    calls = [c for c in typical_calls(dtype) if leaves(c) and "quantize" not in c.op]
    return [c for c in calls if DIRECT.run(c).dtype in INEXACT and "full_like" not in c.op]


def _aten_has_formulas_for(call, way):
    if (call.name, way) == ("masked_scatter", "jacfwd of grad"):
        return False
    if call.name in ("segment_reduce", "embedding_bag"):
        return way in ("grad", "vmap of grad", "grad of vmap", "backward of vmap")
    if aten_has_forward_mode(call):
        return True
    # Under vmap a product's gradient branches on data, and a write in a loop spoils what is saved.
    lacks_vmap = call.name == "scatter_reduce" or call.in_place
    return not ("jacfwd" in way or "jvp" in way or ("vmap" in way and lacks_vmap))


def _check_transforms(call, side):
    plain, x = _energy(call, DIRECT)
    batch = torch.stack([x, x.flip(0)])
    gradients = torch.stack([functional.jacobian(plain, each) for each in batch])
    want = {
        "gradient": gradients[0],
        "hessian": functional.hessian(plain, x),
        "gradients": gradients,
        "slopes": (gradients * batch.flip(0)).sum(1),
    }
    with side.context():
        for quantity, ways in _transformed(_energy(call, side)[0], x, batch).items():
            for way, compute in ways.items():
                if side is DROP_IN and not _aten_has_formulas_for(call, way):
                    continue
                if "vmap" in way and call.name in UNIQUES:  # whose examples differ in size
                    with pytest.raises(RuntimeError, match="vmap cannot"):
                        compute()
                    continue
                with naming(way):
                    assert_close(compute(), want[quantity])


_where_aten_has_a_gradient = pytest.mark.deselect_if(
    lambda call, side: side is DROP_IN and call.name in GRADIENT_ON_ONE_SIDE,
    reason="aten has no derivative of this operator",
)


@_where_aten_has_a_gradient
@pytest.mark.parametrize(("call", "side"), on_both_sides(_differentiable_calls(torch.float64)))
def test_real_derivatives(call, side):
    _check_transforms(call, side)


@pytest.mark.full
@pytest.mark.deselect_if(
    lambda call, side: side is DROP_IN and call.name in ("scatter_reduce", "embedding_bag"),
    reason="aten has no complex derivative of this operator",
)
@_where_aten_has_a_gradient
@pytest.mark.parametrize(("call", "side"), on_both_sides(_differentiable_calls(torch.complex128)))
def test_complex_derivatives(call, side):
    _check_transforms(call, side)


def test_jacobian_of_a_product_in_btens_own_kernel():
    m = Operands(torch.float16, tame=True)
    a, b = m.finite(2, 3, 4), m.finite(4, 5)
    want = functional.jacobian(bten.matmul, (a, b))
    for jacobian in (jacrev, jacfwd):
        assert_close(jacobian(bten.matmul, (0, 1))(a, b), want)


def test_grad_refuses_a_write_to_a_captured_tensor():
    captured = torch.zeros(3)
    with pytest.raises(RuntimeError, match="captured"):
        grad(lambda x: bten.add_(captured, x).sum())(torch.ones(3))
    assert captured.tolist() == [0, 0, 0]


def _writes_in(function, *arguments):
    nodes = make_fx(function)(*arguments).graph.nodes
    return [
        n.target
        for n in nodes
        if n.op == "call_function"
        and getattr(n.target, "_schema", None)
        and n.target._schema.is_mutable
    ]


@pytest.mark.parametrize(("call", "side"), on_both_sides(typical_calls()))
def test_functionalize_keeps_the_result(call, side):
    run = functionalize(lambda x: side.run(call.map(lambda t: x if t is call.tensors[0] else t)))
    with side.context():
        assert_close(run(call.tensors[0]), DIRECT.run(call))
    if side is DIRECT and call.in_place:
        assert _writes_in(run, call.tensors[0]) == []


def _through_views(ops, x):
    y = x.clone()
    ops.mul_(ops.reshape(y, [-1])[1:], 2.0)
    ops.index_add_(ops.flatten(y.unsqueeze(0), 0, 1), 0, torch.tensor([1, 1]), x.square())
    return y


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: f,
        lambda f: grad(lambda x: f(x).sum()),
        lambda f: lambda x: vmap(f)(torch.stack([x, -x])),
    ],
    ids=["alone", "grad", "vmap"],
)
def test_functionalize_follows_writes_through_views(transform):
    x = torch.arange(6.0).view(2, 3)
    ours = transform(partial(_through_views, torch.ops.bten))
    want = transform(partial(_through_views, torch.ops.aten))(x)
    assert_close(functionalize(ours)(x), want)
    assert _writes_in(functionalize(ours), x) == []


def test_grad_of_a_functionalized_write():
    def total(ops, x):
        return _through_views(ops, x).sum()

    x = torch.arange(6.0).view(2, 3)
    assert_close(
        grad(functionalize(partial(total, torch.ops.bten)))(x),
        grad(partial(total, torch.ops.aten))(x),
    )


def test_functionalize_hands_back_writes_to_inputs():
    def step(x, out, gradients, found, scale, tracker):
        bten.exp_(x[0])
        bten.add(x, x, out=out)
        bten._amp_foreach_non_finite_check_and_unscale_(gradients, found, scale.reciprocal())
        bten._amp_update_scale_(scale, tracker, found, 2.0, 0.5, 3)

    def arguments():
        gradients = [torch.ones(2), torch.tensor([8, torch.inf])]
        return (
            torch.ones(2, 3),
            torch.empty(2, 3),
            gradients,
            torch.zeros(()),
            torch.tensor(4.0),
            torch.tensor(1).int(),
        )

    got, want = arguments(), arguments()
    functionalize(step)(*got)
    step(*want)
    assert_close(got, want)
    assert got[-2] == 2


@pytest.mark.parametrize(
    ("other", "complaint"),
    [(torch.ones(3), "can't be cast"), (torch.ones(2, 3).int(), "does not fit")],
)
def test_functionalize_refuses_what_cannot_be_written(other, complaint):
    with pytest.raises(RuntimeError, match=complaint):
        functionalize(bten.add_)(torch.ones(3).int(), other)


@pytest.mark.filterwarnings("ignore:There is a performance drop")
@pytest.mark.parametrize("strategy", ["forward-mode", "reverse-mode"])
@pytest.mark.parametrize("call", _differentiable_calls(torch.float64), ids=lambda call: call.op)
def test_a_vectorised_jacobian(call, strategy):
    energy, x = _energy(call, DIRECT)
    got = functional.jacobian(energy, x, vectorize=True, strategy=strategy)
    assert_close(got, functional.jacobian(energy, x))


def test_a_vectorised_jacobian_of_cat_with_constant_and_empty_pieces():
    def joined(cat, x):
        return cat([x, torch.empty(0), torch.ones(2, 1), x * x], -1)

    x = torch.arange(6.0).view(2, 3)
    got = functional.jacobian(partial(joined, bten.cat), x, vectorize=True, strategy="forward-mode")
    assert_close(got, functional.jacobian(partial(joined, torch.cat), x))
