"""What amax, amin, max and min make of signs, zeros, NaN and ties, against values written out."""

import math

import pytest
import torch
from torch import tensor
from torch.autograd import grad
from torch.func import jvp

import bten
from bten._check.oracle import threads
from bten._dtypes import FLOATS, INTEGERS, dtype_name
from harness.verify import assert_same

_WITH_MINUS_ZERO = [dtype for dtype in FLOATS if "fnuz" not in dtype_name(dtype)]
_MAXIMA, _MINIMA = (bten.amax, bten.max), (bten.amin, bten.min)
both_directions = pytest.mark.parametrize(
    ("sign", "over", "along"), [(1.0, *_MAXIMA), (-1.0, *_MINIMA)], ids=["max", "min"]
)


def _lines(usual, rare, dtype, device, length=70):
    """Line `i` of a square has `rare` from position `i` on. As rows, and then as columns."""
    is_rare = torch.ones(length, length, dtype=torch.int64).triu()
    rows = bten.take(tensor([usual, rare], dtype=dtype), is_rare).to(device.holds_tensors_on)
    return (rows, 1), (rows.t().contiguous(), 0)


def _assert_finds(rare, over, along, lines):
    for x, dim in lines:
        want = tensor([rare] * len(x), dtype=x.dtype)
        values, indices = along(x, dim)
        assert_same(over(x, dim), want)
        assert_same(along(x), want[0])
        assert_same(values, want)
        assert indices.tolist() == list(range(len(x)))


@pytest.mark.parametrize("dtype", INTEGERS, ids=dtype_name)
def test_integers_are_ordered_by_their_own_sign(dtype, device):
    """Each pair differs in its top bit, so the other signedness would reverse it."""
    limits = torch.iinfo(dtype)
    middle = (limits.min + limits.max) // 2
    for low, high in ((limits.min, limits.max), (middle, middle + 1)):
        _assert_finds(high, *_MAXIMA, _lines(low, high, dtype, device))
        _assert_finds(low, *_MINIMA, _lines(high, low, dtype, device))


@both_directions
@pytest.mark.parametrize("dtype", FLOATS, ids=dtype_name)
def test_floats_that_all_lie_on_the_far_side_of_zero(dtype, sign, over, along, device):
    _assert_finds(-sign, over, along, _lines(-2 * sign, -sign, dtype, device))


@both_directions
@pytest.mark.parametrize("nan", [math.nan, -math.nan], ids=["nan", "-nan"])
@pytest.mark.parametrize("dtype", FLOATS, ids=dtype_name)
def test_the_first_nan_wins(dtype, nan, sign, over, along, device):
    furthest = math.inf if dtype.itemsize > 1 else torch.finfo(dtype).max
    _assert_finds(nan, over, along, _lines(sign * furthest, nan, dtype, device))


@both_directions
@pytest.mark.parametrize("dtype", _WITH_MINUS_ZERO, ids=dtype_name)
def test_zeros_differ_unless_a_position_is_asked_for(dtype, sign, over, along, device):
    better = sign * 0.0
    for x, dim in _lines(-better, better, dtype, device):
        assert_same(over(x, dim), tensor([better] * len(x), dtype=dtype))
        assert_same(along(x), tensor(better, dtype=dtype))
        values, indices = along(x, dim)
        assert_same(values, x.select(dim, 0))
        assert not indices.any()


@both_directions
@pytest.mark.parametrize("shape", [(600_000,), (200_000, 3)], ids=str)
@pytest.mark.parametrize("count", [1, 2, 7])
def test_ties_go_to_the_lowest_index_on_any_thread_count(count, shape, sign, over, along):
    x = torch.zeros(shape)
    x[120_001::997] = sign
    with threads(count):
        assert (along(x, 0).indices == 120_001).all()


def _slopes(function, x, incoming):
    """The gradient, which forward mode has to agree with."""
    leaf = x.clone().requires_grad_()
    (gradient,) = grad(function(leaf), leaf, incoming)
    change = torch.arange(x.numel(), dtype=x.dtype, device=x.device).view_as(x)
    tangent = jvp(function, (x,), (change,))[1]
    assert (tangent * incoming).sum().item() == pytest.approx((gradient * change).sum().item())
    return gradient.tolist()


@both_directions
def test_ties_share_a_gradient_unless_one_is_chosen(sign, over, along, device):
    with torch.device(device.holds_tensors_on):
        x, incoming = sign * tensor([[5.0, 2, 5, 5], [0, -0.0, -1, -2]]), tensor([6.0, -8])
    assert _slopes(lambda x: over(x, 1), x, incoming) == [[2, 0, 2, 2], [-4, -4, 0, 0]]
    assert _slopes(along, x, incoming[0]) == [[2, 0, 2, 2], [0, 0, 0, 0]]
    assert _slopes(lambda x: along(x, 1).values, x, incoming) == [[6, 0, 0, 0], [-8, 0, 0, 0]]


def test_more_ties_than_a_narrow_float_can_count():
    x = torch.ones(2**17, dtype=torch.float16, requires_grad=True)
    (gradient,) = grad(bten.amax(x), x, tensor(2.0**15).half())
    assert gradient.unique().tolist() == [0.25]
