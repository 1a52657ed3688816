"""Under the drop-in, a seed gives the masks that it gives on aten, and the same numbers after."""

import math

import pytest
import torch
from torch.nn.functional import dropout

import bten
from bten._dtypes import DTYPES, dtype_name
from harness.call_paths import rerouted_calls
from harness.verify import assert_same


def _aten_draws_from_its_own_generator():
    """Some builds of torch use MKL's, and then the drop-in has to stand aside."""
    mask = torch.empty(1000).bernoulli_(0.5, generator=torch.Generator().manual_seed(0))
    doubles = torch.rand(1000, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    return torch.equal(mask.bool(), doubles < 0.5)


def _assert_as_on_aten(draw, reaches_bten=True, used_words=0):
    def outcome():
        torch.manual_seed(7)
        torch.rand(used_words)
        return draw(), torch.get_rng_state(), torch.rand(700)

    wanted = outcome()
    with bten.enabled(only="bernoulli"):
        before = rerouted_calls()
        got = outcome()
        reached = rerouted_calls() > before
    assert reached == (reaches_bten and _aten_draws_from_its_own_generator())
    for ours, theirs in zip(got, wanted, strict=True):
        assert_same(ours, theirs)
        assert ours.stride() == theirs.stride()


@pytest.mark.parametrize("used_words", [0, 1, 311, 623, 624, 625])
@pytest.mark.parametrize("count", [256, 312, 313, 1024, 1025, 5000])
def test_at_every_place_in_the_generators_state(count, used_words):
    _assert_as_on_aten(lambda: torch.empty(count).bernoulli_(0.4), used_words=used_words)


@pytest.mark.parametrize("p", [0, 1e-300, 1e-3, 0.5, 0.9, 1 - 2**-53, 1])
def test_every_probability(p):
    _assert_as_on_aten(lambda: torch.empty(20_000).bernoulli_(p))


def test_a_probability_that_only_the_last_bit_of_a_draw_decides():
    torch.manual_seed(7)
    drawn = torch.rand(300, dtype=torch.float64)[200].item()
    for p in (drawn, math.nextafter(drawn, 1)):
        _assert_as_on_aten(lambda: torch.empty(300).bernoulli_(p))  # noqa: B023


@pytest.mark.parametrize("dtype", DTYPES, ids=dtype_name)
def test_every_dtype_that_aten_takes(dtype):
    def draw():
        return torch.empty(1000, dtype=dtype).bernoulli_(0.5)

    try:
        draw()
    except RuntimeError:
        with bten.enabled(), pytest.raises(RuntimeError, match="not implemented"):
            draw()
    else:
        _assert_as_on_aten(draw)


def test_layouts():
    _assert_as_on_aten(lambda: torch.empty(9, 5, 40).permute(2, 0, 1).bernoulli_(0.5))
    _assert_as_on_aten(lambda: torch.empty(9, 1, 400)[3:].bernoulli_(0.5))
    _assert_as_on_aten(lambda: torch.empty(2000)[::2].bernoulli_(0.5), reaches_bten=False)


def test_dropout_and_its_gradient():
    x = torch.arange(6000.0).view(100, 60).requires_grad_()
    _assert_as_on_aten(lambda: dropout(x.t(), 0.2).detach())
    _assert_as_on_aten(lambda: torch.autograd.grad(dropout(x).square().sum(), x)[0])
    _assert_as_on_aten(lambda: torch.native_dropout(x, 0.3, True)[1])


def test_a_generator_of_the_callers():
    def draw():
        generator = torch.Generator().manual_seed(3)
        mask = torch.empty(999).bernoulli_(0.5, generator=generator)
        return torch.cat([mask, torch.rand(5, generator=generator)])

    _assert_as_on_aten(draw)


@pytest.mark.parametrize("p", [-0.1, 1.5, math.nan])
def test_a_bad_probability_is_refused(p):
    with bten.enabled(), pytest.raises(RuntimeError, match=r"in \[0, 1\]"):
        torch.empty(1000).bernoulli_(p)


@pytest.mark.parametrize("is_default", [True, False])
def test_the_audit_uses_up_none_of_the_programs_numbers(is_default):
    def draws():
        generator = None if is_default else torch.Generator().manual_seed(1)
        torch.manual_seed(0)
        return torch.stack([torch.empty(999).bernoulli_(generator=generator) for _ in range(3)])

    with bten.audit(only="bernoulli") as report:
        audited = draws()
    assert_same(audited, draws())
    totals = report.operators["bernoulli"]
    assert (totals.calls, totals.differing) == (3 * _aten_draws_from_its_own_generator(), 0)
