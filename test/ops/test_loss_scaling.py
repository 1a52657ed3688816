"""The loss scaling operators, step for step beside aten's."""

import math
import random

import pytest
import torch

import bten
from harness.case import TAILS, naming
from harness.operands import Operands
from harness.verify import assert_same, storage_bytes, twin

aten = torch.ops.aten


def _in_place(scale, tracker, *rest):
    version = scale._version
    assert bten._amp_update_scale_(scale, tracker, *rest) is scale
    assert scale._version > version
    return scale, tracker


def _functional(scale, tracker, *rest):
    before = scale.item(), tracker.item()
    stepped = bten._amp_update_scale(scale, tracker, *rest)
    assert (scale.item(), tracker.item()) == before
    return stepped


def _out(scale, tracker, *rest):
    before, out = scale.item(), scale.new_empty(0)
    assert torch.ops.bten._amp_update_scale.out(scale, tracker, *rest, out=out) is out
    assert scale.item() == before
    return out, tracker


# Scale, tracker, growth, backoff, interval, and the share of steps that overflow.
SCHEDULES = {
    "usual": (65536.0, 0, 2.0, 0.5, 3, 0.2),
    "factors that round": (1000.0, 0, 1.1, 0.7, 2, 0.2),
    "down to zero": (1e-30, 0, 2.0, 0.3, 3, 1.0),
    "up to the largest float": (1e35, 0, 2.0, 0.5, 1, 0.0),
    "backoff to infinity": (1e30, 0, 2.0, 1e3, 3, 1.0),
    "zero interval": (8.0, 0, 2.0, 0.5, 0, 0.1),
    "negative interval": (8.0, 0, 2.0, 0.5, -2, 0.1),
    "tracker past the interval": (8.0, 9, 2.0, 0.5, 3, 0.05),
    "tracker wraps": (8.0, 2**31 - 3, 2.0, 0.5, 3, 0.0),
}


@pytest.mark.parametrize("shape", [(), (1, 1)], ids=["0-d", "2-d"])
@pytest.mark.parametrize("form", [_in_place, _functional, _out])
@pytest.mark.parametrize("schedule", SCHEDULES)
def test_update_scale_follows_aten(schedule, form, shape, device):
    start, count, *rule, overflowing = SCHEDULES[schedule]
    theirs = torch.full(shape, start), torch.full(shape, count, dtype=torch.int32)
    ours = [tensor.to(device.holds_tensors_on, copy=True) for tensor in theirs]
    draw = random.Random(schedule)
    for step in range(40):
        found = draw.choice((1.0, -2.0, math.nan)) if draw.random() < overflowing else 0.0
        flag = torch.full(shape, found)
        aten._amp_update_scale_(*theirs, flag, *rule)
        ours = form(*ours, flag.to(device.holds_tensors_on), *rule)
        with naming(f"step {step}"):
            assert_same(ours[0], theirs[0])
            assert_same(ours[1], theirs[1])


def _unscale(gradients, flag=0.0, factor=0.3):
    where = gradients[0].device if gradients else "cpu"
    found_inf = torch.tensor([flag], device=where)
    inv_scale = torch.tensor(factor, device=where)
    bten._amp_foreach_non_finite_check_and_unscale_(gradients, found_inf, inv_scale)
    return found_inf.item()


_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


@pytest.mark.parametrize("factor", [0.3, 1.0])
@pytest.mark.parametrize("layout", ["contiguous", "offset", "transposed", "sliced"])
def test_unscale_follows_aten(layout, factor, device):
    m = Operands(torch.float32, layout, device=device.holds_tensors_on)
    shapes = [(), (0,), (5, 7), (301, 299), *((n,) for n in TAILS)]
    ours = [m.finite(*shape, dtype=dtype) for shape in shapes for dtype in _FLOATS]
    before = [twin(gradient) for gradient in ours]
    assert _unscale(ours, factor=factor) == 0
    for got, want in zip(ours, before, strict=True):
        unscaled = want.cpu().contiguous()
        aten._amp_foreach_non_finite_check_and_unscale_(
            [unscaled], torch.zeros(1), torch.tensor(factor)
        )
        assert_same(got, unscaled)
        want.copy_(unscaled)
        assert torch.equal(storage_bytes(got), storage_bytes(want))


@pytest.mark.parametrize("dtype", _FLOATS)
def test_unscale_finds_one_bad_value_wherever_it_is(dtype, device):
    places = [(67, at) for at in range(67)] + [(200_001, at) for at in (0, 130_000, 200_000)]
    for turn, (count, at) in enumerate(places):
        gradients = [torch.ones(n, dtype=dtype, device=device.holds_tensors_on) for n in (count, 3)]
        gradients[0][at] = (math.inf, -math.inf, math.nan)[turn % 3]
        assert _unscale(gradients, factor=0.5) == 1, (count, at)
        assert gradients[1].tolist() == [0.5] * 3


def test_unscale_judges_values_before_scaling_and_never_clears_the_flag(device):
    with torch.device(device.holds_tensors_on):
        assert _unscale([torch.full((3,), 3e38)], factor=4.0) == 0
        assert _unscale([torch.ones(3)], flag=5.0) == 5
    assert _unscale([]) == 0


def test_unscale_bumps_version_counters():
    gradient = torch.ones(3)
    _unscale([gradient])
    assert gradient._version > 0
