"""sum, mean, dot and matmul."""

import torch

from bten._dtypes import DTYPES, FLOATS, INEXACT, INTEGERS, REALS
from harness.case import ROWS, TAILS, Case

_SHAPE = (3, 4, 5, 6)


def _reductions(whole, by_dim, dtypes):
    def case(label, shape, *rest, **options):
        op = by_dim if rest else whole
        return Case(op, label, lambda m: (m.finite(*shape(m.n)), *rest), dtypes, **options)

    return [
        case("matrix", lambda n: (2, 3), typical=True),
        case("4-d", lambda n: _SHAPE),
        case("0-d", lambda n: ()),
        case("empty", lambda n: (2, 0)),
        case("tails", lambda n: (n,), sweep=TAILS),
        case("many", lambda n: (n,), large=True),
        case("middle", lambda n: (2, 3, 2), [1], typical=True),
        *(
            case(f"dims {dims}".replace(", ", ","), lambda n: _SHAPE, dims, keepdim)
            for dims, keepdim in (
                ([0], False),
                ([-1], True),
                ([1, 2], False),
                ([3, 1], True),
                ([0, 2], False),
                ([], True),
                (None, False),
            )
        ),
        case("0-d", lambda n: (), [0]),
        case("unit dimension", lambda n: (4, 1, 3), [1]),
        case("nothing to add", lambda n: (3, 0), [1]),
        case("no results", lambda n: (3, 0), [0]),
        case("row lengths", lambda n: (71, n), [1], sweep=ROWS),
        case("column counts", lambda n: (71, n), [0], sweep=ROWS),
        case("folded rows", lambda n: (2, 300, n), [1], sweep=(1, 2, 3, 8, 15, 16, 33, 63)),
        case("few terms and columns", lambda n: (50, 4, 3), [1]),
        Case(
            by_dim, "repeated terms", lambda m: (m.finite(3, 1, 20).expand(3, 7, 20), [1]), dtypes
        ),
        Case(
            by_dim, "some repeated", lambda m: (m.finite(3, 1, 20).expand(3, 7, 20), [0, 1]), dtypes
        ),
        Case(whole, "part of each row", lambda m: (m.finite(700, 23)[:, :20],), dtypes),
        case("many triples", lambda n: (n // 3, 3), [1], large=True),
        case("three long rows", lambda n: (3, n // 3), [1], large=True),
        case("three long columns", lambda n: (n // 3, 3), [0], large=True),
        case("many columns", lambda n: (n // 1500, 1500), [0], large=True),
        case("many channels", lambda n: (n // 1000, 20, 50), [0, 2], large=True),
    ]


def _product(op, label, left, right, **options):
    return Case(op, label, lambda m: (m.finite(*left(m.n)), m.finite(*right(m.n))), **options)


def _matmul(left, right, **options):
    label = " by ".join("x".join(map(str, shape)) for shape in (left, right))
    return _product("matmul", label, lambda n: left, lambda n: right, **options)


def _by_weight(label, sizes, **options):
    """Both operands are contiguous along the depth."""

    def arguments(m):
        *batch, rows, depth, columns = sizes(m.n)
        return m.finite(*batch, rows, depth), m.finite(*batch, columns, depth).mT

    return Case("matmul", label, arguments, **options)


def _in_dtype(op, label, dtype, dtypes, *rest):
    return Case(op, label, lambda m: (m.finite(5, 9), *rest, {"dtype": dtype}), dtypes)


_EDGES = (1, 2, 5, 16, 17, 33, 70)

# fmt: off
CASES = [
    *_reductions("sum", "sum.dim_IntList", DTYPES),
    *_reductions("mean", "mean.dim", INEXACT),
    _in_dtype("sum", "in float64", torch.float64, REALS),
    _in_dtype("sum", "in int8", torch.int8, (torch.bool, *INTEGERS)),
    _in_dtype("sum", "in bool", torch.bool, REALS),
    _in_dtype("sum.dim_IntList", "in bfloat16", torch.bfloat16, FLOATS, [1]),
    _in_dtype("sum.dim_IntList", "in complex64", torch.complex64, DTYPES, [0]),
    _in_dtype("mean", "in float64", torch.float64, REALS),
    _in_dtype("mean.dim", "in float32", torch.float32, REALS, [1]),

    _product("dot", "short", lambda n: (5,), lambda n: (5,), typical=True),
    _product("dot", "longer", lambda n: (131,), lambda n: (131,)),
    _product("dot", "empty", lambda n: (0,), lambda n: (0,)),
    _product("dot", "tails", lambda n: (n,), lambda n: (n,), sweep=TAILS),
    _product("dot", "many", lambda n: (n,), lambda n: (n,), large=True),

    _matmul((2, 3), (3, 4), typical=True),
    _matmul((2, 2, 3), (3,), typical=True),
    _matmul((7,), (7,)),
    _matmul((7,), (7, 5)),
    _matmul((5, 7), (7,)),
    _matmul((7,), (3, 7, 5)),
    _matmul((3, 5, 7), (7, 4)),
    _matmul((5, 7), (3, 7, 4)),
    _matmul((3, 5, 7), (3, 7, 4)),
    _matmul((2, 1, 5, 7), (3, 7, 4)),
    _matmul((5, 1), (1, 4)),
    _matmul((3, 0), (0, 4)),
    _matmul((0, 3), (3, 4)),
    _matmul((0, 2, 3), (3, 4)),
    _product("matmul", "row counts", lambda n: (n, 19), lambda n: (19, 21), sweep=_EDGES),
    _product("matmul", "column counts", lambda n: (13, 19), lambda n: (19, n), sweep=_EDGES),
    _product("matmul", "depths", lambda n: (13, n), lambda n: (n, 21), sweep=(*_EDGES, 1100)),
    _matmul((23, 4, 4), (23, 4, 1)),
    _by_weight("few rows by a weight", lambda n: (n, 77, 21), sweep=(1, 2, 3, 5, 16)),
    _by_weight("many rows by few", lambda n: (2, 37, 64, n), sweep=(1, 2, 7)),
    _by_weight("thin depths", lambda n: (3, n, 6), sweep=(64, 65, 79, 97, 8192, 9001)),
    _by_weight("a large weight", lambda n: (5, 700, 900), large=True),
    _product("matmul", "few rows by long ones", lambda n: (2, n, 67), lambda n: (2, 67, 131),
             sweep=(1, 3, 8)),
    _matmul((3, 1001), (1001, 1500), large=True),
    _matmul((2, 20, 9000), (2, 9000, 19), large=True),
    _matmul((131, 270), (270, 150), large=True),
    _matmul((40, 17, 33), (40, 33, 29), large=True),
    _matmul((900, 301), (301,), large=True),
]
# fmt: on
