"""Predicates, casts, math and arithmetic."""

import torch

from bten._dtypes import COMPLEX, DTYPES, FLOAT8, FLOATS, INTEGERS, NUMBERS, REALS, dtype_name
from harness.case import ROWS, TAILS, Case

_SHAPE = (2, 3, 5, 7)
_REAL_NUMBERS = INTEGERS + FLOATS
# torch promotes float8 with nothing, and the wider unsigned types with floats only.
_PROMOTABLE = tuple(
    dtype for dtype in DTYPES if dtype not in (*FLOAT8, torch.uint16, torch.uint32, torch.uint64)
)


def _unary(op, *rest, label="", dtypes=DTYPES):
    def case(name, shape, **options):
        return Case(op, label + name, lambda m: (m.data(*shape(m.n)), *rest), dtypes, **options)

    return [
        case("matrix", lambda n: (2, 3), typical=True),
        case("4-d", lambda n: _SHAPE),
        case("0-d", lambda n: ()),
        case("empty", lambda n: (2, 0)),
        case("tails", lambda n: (n,), sweep=TAILS),
        case("many", lambda n: (n // 301, 301), large=True),
    ]


def _binary(op, dtypes, label="", **kwargs):
    def case(name, left, right, **options):
        def arguments(m):
            draw = m.divisor if op.startswith("div") else m.data
            return m.data(*left(m.n)), draw(*right(m.n)), kwargs

        return Case(op, label + name, arguments, dtypes, **options)

    return [
        case("matrix", lambda n: (2, 3), lambda n: (3,), typical=True),
        case("4-d", lambda n: _SHAPE, lambda n: _SHAPE),
        case("both broadcast", lambda n: (3, 1, 7), lambda n: (2, 1, 5, 1)),
        case("0-d right", lambda n: (5, 7), lambda n: ()),
        case("0-d left", lambda n: (), lambda n: (5, 7)),
        case("0-d", lambda n: (), lambda n: ()),
        case("empty", lambda n: (0, 3), lambda n: (1, 3)),
        case("tails", lambda n: (n,), lambda n: (n,), sweep=TAILS),
        case("many", lambda n: (n,), lambda n: (n,), large=True),
    ]


def _with_number(op, dtypes, label="", **kwargs):
    def case(name, shape, number, dtypes=dtypes, **options):
        return Case(
            op, label + name, lambda m: (m.data(*shape), number(m), kwargs), dtypes, **options
        )

    reals = tuple(dtype for dtype in dtypes if dtype in _REAL_NUMBERS)
    return [
        case("matrix", (2, 3), lambda m: m.number(), typical=True),
        case("4-d", _SHAPE, lambda m: m.number()),
        case("0-d", (), lambda m: m.number()),
        case("a float", (5, 9), lambda m: 0.1, reals),
    ]


def _promoting(op, other, shape):
    return Case(
        op,
        f"with {len(shape)}-d {dtype_name(other)}",
        lambda m: (m.finite(5, 9), m.finite(*shape, dtype=other)),
        tuple(dtype for dtype in _PROMOTABLE if dtype != torch.complex32),
    )


def _layout(op, label, arguments, **options):
    return Case(op, label, arguments, NUMBERS, **options)


# fmt: off
CASES = [
    *(case for op in ("isnan", "isinf", "isfinite", "exp", "log", "log1p", "tan", "conj_physical")
      for case in _unary(op)),
    *(case for op in ("fast_exp", "fast_log", "fast_log1p", "fast_tan")
      for case in _unary(op) if case.small),
    *_unary("cast", torch.complex128, label="to complex128 "),
    *(case for dtype in (torch.bool, torch.float8_e5m2, torch.bfloat16, torch.float32)
      for case in _unary("cast", dtype, label=f"to {dtype_name(dtype)} ", dtypes=REALS)
      if not case.typical),

    *_binary("add.Tensor", DTYPES),
    *_binary("sub.Tensor", NUMBERS),
    *_binary("mul.Tensor", DTYPES),
    *_binary("div.Tensor", DTYPES),
    # A power of two multiplies exactly, so the oracle need not be fused.
    *_binary("add.Tensor", NUMBERS, "alpha ", alpha=2),
    *_binary("sub.Tensor", NUMBERS, "alpha ", alpha=4)[:2],
    *_binary("div.Tensor_mode", DTYPES, rounding_mode=None)[:1],
    *_binary("div.Tensor_mode", _REAL_NUMBERS, "trunc ", rounding_mode="trunc"),
    *_binary("div.Tensor_mode", _REAL_NUMBERS, "floor ", rounding_mode="floor"),
    Case("add.Tensor", "complex alpha", lambda m: (m.data(5, 9), m.data(9), {"alpha": 2j}),
         COMPLEX),

    *_with_number("add.Scalar", DTYPES),
    *_with_number("sub.Scalar", NUMBERS, alpha=2),
    *_with_number("mul.Scalar", DTYPES),
    *_with_number("div.Scalar", DTYPES),
    *_with_number("div.Scalar_mode", _REAL_NUMBERS, "trunc ", rounding_mode="trunc"),
    *_with_number("div.Scalar_mode", _REAL_NUMBERS, "floor ", rounding_mode="floor"),

    _promoting("add.Tensor", torch.int16, (9,)),
    _promoting("add.Tensor", torch.float64, ()),
    _promoting("mul.Tensor", torch.bool, (5, 1)),
    _promoting("mul.Tensor", torch.float16, (5, 9)),
    _promoting("mul.Tensor", torch.int8, ()),
    _promoting("div.Tensor", torch.float32, (9,)),
    _promoting("add.Tensor", torch.complex64, (5, 9)),
    Case("div.Tensor", "expanded by transposed",
         lambda m: (m.data(1, 4).expand(3, 4), m.divisor(4, 3).t())),

    _layout("sub.Tensor", "repeated row lengths", lambda m: (m.data(71, m.n), m.data(m.n)),
            sweep=ROWS),
    _layout("mul.Tensor", "one factor a row", lambda m: (m.data(71, 1), m.data(71, m.n)),
            sweep=ROWS),
    _layout("add.Tensor", "tiles", lambda m: (m.data(m.n, 67), m.data(67, m.n).t()),
            sweep=(2, 7, 8, 16, 17, 33, 64, 131)),
    _layout("sub.Tensor", "many triples", lambda m: (m.data(m.n // 3, 3), m.data(3)), large=True),
    _layout("mul.Tensor", "many rows", lambda m: (m.data(m.n // 50, 50), m.data(m.n // 50, 1)),
            large=True),
    _layout("add.Tensor", "many tiles",
            lambda m: (m.data(m.n // 301, 301), m.data(301, m.n // 301).t()), large=True),
]
# fmt: on
