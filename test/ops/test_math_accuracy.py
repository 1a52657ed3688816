"""How close the CPU's exp, log, log1p and tan come to the true values."""

import itertools
import math

import mpmath
import numpy as np
import pytest
import torch
from accuracy import FUNCTIONS, float32_errors, sample_float64

import bten
from bten._dtypes import FLOATS, INTEGERS
from harness.samples import samples

pytestmark = pytest.mark.parametrize("name", FUNCTIONS)

WIDE = (torch.float32, torch.float64)
COMPLEX = (torch.complex64, torch.complex128)
SPECIALS = (0.0, -0.0, 1.0, -1.0, math.inf, -math.inf, math.nan)


def assert_same_values(got, want, **tolerances):
    """With NaNs in the same places, and zeros of the same sign."""
    torch.testing.assert_close(got, want, equal_nan=True, **tolerances or {"rtol": 0, "atol": 0})
    assert torch.equal(got[want == 0].signbit(), want[want == 0].signbit())


def assert_within_one_ulp(name, inputs):
    errors = float32_errors(getattr(bten, name)(inputs), getattr(torch, name)(inputs.double()))
    assert errors.max() <= 1, inputs[errors.argmax()]


@pytest.mark.parametrize("dtype", [dtype for dtype in FLOATS if dtype.itemsize <= 2], ids=str)
def test_every_narrow_float_is_the_float32_result_rounded(name, dtype):
    function, inputs = getattr(bten, name), samples(dtype)
    assert_within_one_ulp(name, inputs.float())
    assert_same_values(function(inputs).float(), function(inputs.float()).to(dtype).float())


@pytest.mark.parametrize("dtype", [dtype for dtype in INTEGERS if dtype.itemsize <= 2], ids=str)
def test_every_narrow_integer(name, dtype):
    assert_within_one_ulp(name, samples(dtype))


def test_float32_samples(name):
    generator = torch.Generator().manual_seed(0)
    any_bits = torch.arange(-(2**31), 2**31, 16411).int().view(torch.float32)
    near_one = torch.rand(200_000, generator=generator) * 3 - 1
    poles_and_zeros = (torch.arange(0, 2**21, 23, dtype=torch.float64) * (math.pi / 2)).float()
    ends_of_exp = torch.cat([torch.linspace(-105, -86, 9999), torch.linspace(88, 89, 9999)])
    assert_within_one_ulp(name, torch.cat([any_bits, near_one, poles_and_zeros, ends_of_exp]))


def test_float64_samples(name):
    worst = sample_float64(name, 1000)
    assert worst.ulps <= 1, worst


@pytest.mark.parametrize("dtype", WIDE, ids=str)
def test_special_values(name, dtype):
    limits = torch.finfo(dtype)
    extremes = [limits.max, limits.smallest_normal, limits.smallest_normal * limits.eps]
    inputs = torch.tensor([*SPECIALS, *extremes, *(-x for x in extremes)], dtype=dtype)
    # NumPy, since torch's log1p of the smallest double is 0.
    with np.errstate(all="ignore"):
        want = torch.from_numpy(getattr(np, name)(inputs.double().numpy())).to(dtype)
    assert_same_values(getattr(bten, name)(inputs), want, rtol=limits.eps, atol=0)


@pytest.mark.parametrize("dtype", [*WIDE, *COMPLEX], ids=str)
def test_neighbours_do_not_matter(name, dtype):
    function, generator = getattr(bten, name), torch.Generator().manual_seed(0)
    ordinary = torch.rand(512, dtype=dtype, generator=generator) * 5
    crowded = ordinary.clone()
    crowded[::2] = torch.tensor([*SPECIALS, 1e30]).repeat(32)
    assert torch.equal(function(crowded)[1::2], function(ordinary)[1::2])


@pytest.mark.parametrize("dtype", [torch.bfloat16, *WIDE, *COMPLEX], ids=str)
def test_fast_form_is_the_accurate_one(name, dtype):
    inputs = torch.logspace(-9, 1.5, 99).to(dtype)
    assert torch.equal(getattr(bten, f"fast_{name}")(inputs), getattr(bten, name)(inputs))


def complex_samples(dtype, count=150):
    generator = torch.Generator().manual_seed(0)
    plain = torch.randn(3, count, dtype=torch.complex128, generator=generator)
    reach = math.log2(torch.finfo(dtype).max) - 3
    sizes = torch.empty(2, count, dtype=torch.float64).uniform_(-reach, reach, generator=generator)
    sizes = sizes.exp2()
    circle = plain[1] / plain[1].abs()
    regions = [
        plain[0] * 3,
        plain[0] * 300,
        circle,
        circle - 1,
        plain[2] * 1e-9,
        plain[2] * sizes[0],
        torch.complex(plain[0].real, sizes[1]),
        torch.complex(sizes[1], plain[0].imag),
    ]
    return torch.cat(regions).to(dtype)


def exact_complex(name, z):
    """mpmath bounds the error of the whole number, so a small part needs many more bits."""
    if name == "exp":
        return mpmath.exp(z.real) * mpmath.expj(z.imag)
    if name == "tan":
        x, y = mpmath.mpf(z.real), mpmath.mpf(z.imag)
        above = mpmath.mpc(mpmath.sin(2 * x), mpmath.sinh(2 * y))
        return above / (mpmath.cos(2 * x) + mpmath.cosh(2 * y))
    return mpmath.log(mpmath.fadd(z, name == "log1p", exact=True))


@pytest.mark.parametrize(("dtype", "ulps"), [(torch.complex64, 1), (torch.complex128, 6)], ids=str)
def test_each_part_of_a_complex_result(name, dtype, ulps):
    inputs = complex_samples(dtype)
    with mpmath.workprec(200):
        exact = [complex(exact_complex(name, z)) for z in inputs.tolist()]
    limits = torch.finfo(dtype)
    torch.testing.assert_close(
        torch.view_as_real(getattr(bten, name)(inputs)),
        torch.view_as_real(torch.tensor(exact, dtype=dtype)),
        rtol=ulps * limits.eps,
        atol=ulps * limits.eps * limits.smallest_normal,
    )


@pytest.mark.parametrize("dtype", COMPLEX, ids=str)
def test_complex_special_values(name, dtype):
    parts = torch.tensor(list(itertools.product([*SPECIALS, 2.5], repeat=2)))
    inputs = torch.view_as_complex(parts).to(dtype)
    got, want = (torch.view_as_real(getattr(module, name)(inputs)) for module in (bten, torch))
    assert_same_values(got, want, rtol=8 * torch.finfo(dtype).eps, atol=0)
