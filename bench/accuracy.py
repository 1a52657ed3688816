"""Measures the worst error of exp, log, log1p and tan on the CPU, in units in the last place.

Every float32 input is compared with torch's float64 function, and float64 samples with mpmath.
Exits with 1 if an error is above 1 ULP.
"""

import argparse
import math
import sys
from typing import NamedTuple

import mpmath
import torch
from torch import Tensor

import bten

FUNCTIONS = ("exp", "log", "log1p", "tan")
CHUNK = 1 << 16
EXPONENT_BITS = 0x7FF << 52


class Worst(NamedTuple):
    ulps: float
    input: float


def float32_errors(got: Tensor, exact: Tensor) -> Tensor:
    """`exact` is float64. A wrong NaN is infinitely far off; infinity counts as 2**128."""
    got, exact = (x.double().clamp(-(2.0**128), 2.0**128) for x in (got, exact))
    binade = (exact.view(torch.int64) & EXPONENT_BITS).view(torch.float64)
    errors = got.sub(exact).abs_().div_(binade.clamp_(2.0**-126, 2.0**127)).mul_(2.0**23)
    if errors.sum().isnan():
        errors.nan_to_num_(math.inf).masked_fill_(got.isnan() & exact.isnan(), 0)
    return errors


def worst_in_chunk(name: str, inputs: Tensor) -> Worst:
    """`inputs` are in order and of one sign."""
    reference = getattr(torch, name)
    # torch is slow where a function has no value, underflows or overflows. All but tan are
    # monotonic, so equal ends settle a chunk.
    first, last = reference(inputs[[0, -1]].double())
    is_flat = name != "tan" and bool(first.isclose(last, 0, 0, equal_nan=True))
    exact = first if is_flat else reference(inputs.double())
    errors = float32_errors(getattr(bten, name)(inputs), exact)
    return Worst(float(errors.max()), float(inputs[errors.numpy().argmax()]))


def sweep_float32(name: str, stride: int) -> Worst:
    """Tries every `stride`th bit pattern; `stride` is a power of two, at most 2**15."""
    offsets = torch.arange(CHUNK, dtype=torch.int32) * stride
    starts = range(-(2**31), 2**31, CHUNK * stride)
    return max(worst_in_chunk(name, (offsets + start).view(torch.float32)) for start in starts)


def float64_samples(name: str, count: int) -> Tensor:
    """`count` inputs from each region where the function is hard, all with finite results."""
    generator = torch.Generator().manual_seed(0)

    def between(low: float, high: float) -> Tensor:
        return torch.empty(count, dtype=torch.float64).uniform_(low, high, generator=generator)

    any_size, below_one = between(-1074, 1023).exp2(), between(-60, 0).exp2()
    quarter_turns = between(0, 42).exp2().round()
    regions = {
        "exp": [between(-746, 709.7), between(-2, 2), below_one, -below_one],
        "log": [any_size, between(0.3, 3), 1 + below_one, 1 - below_one / 2],
        "log1p": [any_size, between(-1, 3), -below_one, between(-52, 0).exp2() - 1],
        "tan": [
            any_size,
            between(-10, 10),
            quarter_turns * (math.pi / 2),
            (quarter_turns + between(0.45, 0.55)) * (-math.pi / 2),
        ],
    }
    return torch.cat(regions[name])


def sample_float64(name: str, count: int) -> Worst:
    def error(x: float, got: float) -> Worst:
        exact = getattr(mpmath, name)(x)
        last_place = mpmath.ldexp(1, max(mpmath.frexp(exact)[1] - 53, -1074))
        return Worst(math.inf if math.isnan(got) else float(abs(got - exact) / last_place), x)

    inputs = float64_samples(name, count)
    with mpmath.workprec(90):
        return max(map(error, inputs.tolist(), getattr(bten, name)(inputs).tolist()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--functions", nargs="+", choices=FUNCTIONS, default=FUNCTIONS)
    parser.add_argument(
        "--stride",
        type=int,
        choices=[1, 16, 256, 4096],
        default=1,
        help="try every STRIDEth float32",
    )
    parser.add_argument("--samples", type=int, default=50_000, help="float64 inputs per region")
    options = parser.parse_args()
    passed = True
    for name in options.functions:
        results = {
            "float32": sweep_float32(name, options.stride),
            "float64": sample_float64(name, options.samples),
        }
        for dtype, worst in results.items():
            print(f"{name:6}{dtype} {worst.ulps:.4f} ULP at {worst.input!r}", flush=True)
            passed &= worst.ulps <= 1
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
