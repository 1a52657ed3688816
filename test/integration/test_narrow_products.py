"""The drop-in's 16-bit matrix products, as on a processor for which oneDNN has no kernels."""

import pytest
import torch

import bten
from bten._dtypes import dtype_name
from harness.call_paths import reaching_bten
from harness.verify import assert_same

pytestmark = [
    pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=dtype_name),
    pytest.mark.usefixtures("_without_onednn"),
]


@pytest.fixture
def _without_onednn(monkeypatch):
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)


def _whole(dtype, *shape):
    """Their products add up exactly in float32, but not in 16 bits."""
    return torch.randint(-30, 31, shape, generator=torch.Generator().manual_seed(sum(shape))).to(
        dtype
    )


def _rerouted(run):
    with reaching_bten("matmul"):
        return run()


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        *(("addmm", (bias, (5, 70), (70, 90))) for bias in ((5, 90), (90,), (5, 1), ())),
        ("addmm", ((33,), (1, 800), (800, 33))),
        ("addmm", ((70,), (2, 800), (800, 70))),
        ("addmm", ((9,), (40, 0), (0, 9))),
        ("baddbmm", ((3, 20, 7), (3, 20, 65), (3, 65, 7))),
        ("addmv", ((20,), (20, 65), (65,))),
    ],
)
@pytest.mark.parametrize("factors", [{}, {"beta": -0.5, "alpha": 0.25}, {"beta": 0}])
def test_the_bias_is_added_before_rounding(dtype, name, shapes, factors):
    bias, a, b = (_whole(dtype, *shape) for shape in shapes)
    function = getattr(torch, name)
    want = function(bias.double(), a.double(), b.double(), **factors).to(dtype) + 0
    bias = bias if factors.get("beta", 1) else bias * torch.nan
    for other in (b, b.t().contiguous().t() if b.dim() == 2 else b):
        assert_same(_rerouted(lambda other=other: function(bias, a, other, **factors)) + 0, want)
    out, target = torch.empty(0, dtype=dtype), bias.expand_as(want).clone()
    _rerouted(lambda: function(bias, a, b, **factors, out=out))
    _rerouted(lambda: getattr(target, name + "_")(a, b, **factors))
    assert_same(torch.stack([out, target]) + 0, torch.stack([want, want]))


def test_a_layer_and_its_gradients(dtype):
    def results(dtype):
        inputs = [_whole(dtype, *shape).requires_grad_() for shape in ((2, 3, 80), (50, 80), (50,))]
        y = torch.nn.functional.linear(*inputs)
        return y, *torch.autograd.grad(y, inputs, _whole(dtype, 2, 3, 50))

    for got, want in zip(_rerouted(lambda: results(dtype)), results(torch.float64), strict=True):
        assert_same(got.detach() + 0, want.detach().to(dtype) + 0)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: torch.addmm(x[:, :3], x, x),
        lambda x: torch.addmm(x[None], x, x),
        lambda x: torch.addmm(x.float(), x, x),
        lambda x: x[0].clone().addmm_(x, x),
        lambda x: x[0].clone().expand(4, 4).addmm_(x, x),
        lambda x: torch.baddbmm(x, x[None], x.expand(2, 4, 4)),
    ],
)
def test_what_aten_refuses_is_refused(dtype, call):
    with bten.enabled(), pytest.raises(RuntimeError):
        call(torch.ones(4, 4, dtype=dtype))


def test_the_audit_accepts_their_rounding(dtype):
    torch.manual_seed(0)
    bias, a, b = (torch.randn(shape).to(dtype) for shape in ((300,), (200, 500), (500, 300)))
    with bten.audit() as report:
        torch.addmm(bias, a, b, beta=-2, alpha=-1)
    assert (report.ok, report.operators["matmul"].differing) == (True, 1)
