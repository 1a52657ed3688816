"""Fits the polynomials of the CPU's exp, log and tan, and splits their constants.

Usage: python tools/fit_polynomials.py | clang-format > csrc/cpu/vec/math_constants.h
"""

from collections.abc import Callable
from dataclasses import dataclass

import mpmath as mp

mp.mp.prec = 320

Function = Callable[[mp.mpf], mp.mpf]
BITS = {"float": 24, "double": 53}
NODES = 60


@dataclass(frozen=True)
class Fit:
    """A polynomial P(t) near `target`; `weight` turns its error into the result's relative one."""

    name: str
    meaning: str
    low: mp.mpf
    high: mp.mpf
    target: Function
    weight: Function
    terms: dict[str, int]


def rounded(value: mp.mpf, bits: int) -> mp.mpf:
    with mp.workprec(bits):
        return +value


def truncated(value: mp.mpf, bits: int) -> mp.mpf:
    return mp.fadd(value, 0, prec=bits, rounding="d")


def split(
    value: mp.mpf, widths: list[int], cut: Callable[[mp.mpf, int], mp.mpf] = truncated
) -> list[mp.mpf]:
    """Pieces of these many bits that add up to `value`."""
    pieces: list[mp.mpf] = []
    for bits in widths:
        pieces.append(cut(value - mp.fsum(pieces), bits))
    return pieces


def solve(fit: Fit, ctype: str) -> tuple[list[mp.mpf], mp.mpf]:
    """Least squares at Chebyshev nodes. Later coefficients absorb the rounding of earlier ones."""
    angles = (mp.pi * (i + 0.5) / NODES for i in range(NODES))
    nodes = [fit.low + (fit.high - fit.low) * (1 + mp.cos(angle)) / 2 for angle in angles]
    errors = mp.matrix([fit.target(t) * fit.weight(t) for t in nodes])
    coefficients = []
    for first in range(fit.terms[ctype]):
        powers = range(first, fit.terms[ctype])
        basis = mp.matrix([[t**power * fit.weight(t) for power in powers] for t in nodes])
        coefficients.append(rounded(mp.lu_solve(basis, errors)[0], BITS[ctype]))
        errors -= basis[:, 0] * coefficients[-1]
    return coefficients, mp.norm(errors, mp.inf)


def tangent_denominator(z: mp.mpf) -> mp.mpf:
    """From the fifth convergent of tan's continued fraction."""
    return 63 - 28 * z + z * z


def of_root(function: Function) -> Function:
    return lambda z: function(mp.sqrt(z))


EIGHTH_TURN_SQUARED = (mp.pi / 4 + 0.001) ** 2
FITS = [
    Fit(
        "Exp",
        "exp(r) = 1 + r + r^2 P(r)",
        -0.3467,
        0.3467,
        lambda r: (mp.exp(r) - 1 - r) / r**2,
        lambda r: r**2 / mp.exp(r),
        {"float": 5, "double": 10},
    ),
    Fit(
        "Log",
        "2 atanh(s) = 2 s + s^3 P(s^2)",
        0,
        0.04,
        of_root(lambda s: 2 * (mp.atanh(s) - s) / s**3),
        lambda z: z / 2,
        {"float": 3, "double": 8},
    ),
    Fit(
        "Sin",
        "sin(r) = r + r^3 P(r^2)",
        0,
        EIGHTH_TURN_SQUARED,
        of_root(lambda r: (mp.sin(r) - r) / r**3),
        of_root(lambda r: r**3 / mp.sin(r)),
        {"double": 6},
    ),
    Fit(
        "Cos",
        "cos(r) = 1 - r^2 / 2 + r^4 P(r^2)",
        0,
        EIGHTH_TURN_SQUARED,
        of_root(lambda r: (mp.cos(r) - 1 + r**2 / 2) / r**4),
        of_root(lambda r: r**4 / mp.cos(r)),
        {"double": 6},
    ),
    Fit(
        "TanNumerator",
        "tan(r) = r P(r^2) / (63 - 28 r^2 + r^4)",
        0,
        EIGHTH_TURN_SQUARED,
        of_root(lambda r: mp.tan(r) / r * tangent_denominator(r * r)),
        of_root(lambda r: r / mp.tan(r) / tangent_denominator(r * r)),
        {"double": 3},
    ),
    Fit(
        "Atan",
        "atan(t) = t + t^3 P(t^2)",
        0,
        0.1716,
        of_root(lambda t: (mp.atan(t) - t) / t**3),
        lambda z: z,
        {"double": 11},
    ),
]

SPLITS = [
    (
        "kLn2Float",
        "float",
        "ln 2; an exponent times the first piece is exact",
        split(mp.ln2, [16, 24], rounded),
    ),
    ("kLn2Double", "double", "The same for double", split(mp.ln2, [42, 53], rounded)),
    ("kHalfPi", "double", "pi / 2", split(mp.pi / 2, [53, 53, 53], rounded)),
    (
        "kShortHalfPi",
        "double",
        "pi / 2; a 20-bit integer times the first piece is exact",
        split(mp.pi / 2, [33, 53]),
    ),
    (
        "kTwoOverPi",
        "double",
        "2 / pi; a float32 times any piece is exact, with three bits to spare",
        split(2 / mp.pi, [26] * 8),
    ),
]


def literal(value: mp.mpf, ctype: str) -> str:
    digits, exponent = float(value).hex().split("p")
    return f"{digits.rstrip('0').rstrip('.')}p{exponent}{'F' if ctype == 'float' else ''}"


def declare(name: str, ctype: str, comment: str, values: list[mp.mpf]) -> None:
    literals = ", ".join(literal(value, ctype) for value in values)
    print(f"// {comment}.\ninline constexpr {ctype} {name}[] = {{{literals}}};\n")


def main() -> None:
    print("// Written by tools/fit_polynomials.py. Polynomials start with the constant term.")
    print("#pragma once\n\nnamespace bten::cpu::constants {\n")
    for row in SPLITS:
        declare(*row)
    for fit in FITS:
        for ctype in fit.terms:
            coefficients, error = solve(fit, ctype)
            name = f"k{fit.name}{ctype.title() if len(fit.terms) > 1 else ''}"
            comment = f"{fit.meaning}, to 2^{float(mp.log(error, 2)):.1f} relative"
            declare(name, ctype, comment, coefficients)
    print("}  // namespace bten::cpu::constants")


if __name__ == "__main__":
    main()
