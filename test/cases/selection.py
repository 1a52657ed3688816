"""where."""

import torch

from bten._dtypes import FLOATS, INTEGERS
from harness.case import ROWS, TAILS, Case, for_each_result

_SHAPE = (2, 3, 5, 7)


def _where(label, shapes, **options):
    def arguments(m):
        condition, yes, no = shapes(m.n)
        return m.mask(*condition), m.data(*yes), m.data(*no)

    return Case("where.self", label, arguments, **options)


_PROMOTABLE = (torch.bool, torch.int8, torch.int64, torch.bfloat16, torch.float64, torch.complex64)

# fmt: off
CASES = [
    _where("matrix", lambda n: [(2, 3), (2, 3), (3,)], typical=True),
    _where("4-d", lambda n: [_SHAPE] * 3),
    _where("all broadcast", lambda n: [(3, 1, 7), (2, 1, 5, 1), (7,)]),
    *(_where(f"constant rows {splats:03b}",
             lambda n, splats=splats: [(3, 1 if splats >> k & 1 else 70) for k in range(3)])
      for splats in range(1, 8)),
    _where("0-d", lambda n: [()] * 3),
    _where("0-d values", lambda n: [(5, 9), (), ()]),
    _where("0-d condition", lambda n: [(), (5, 9), (5, 9)]),
    _where("empty", lambda n: [(0, 3), (1, 3), (3,)]),
    _where("tails", lambda n: [(n,)] * 3, sweep=TAILS),
    _where("row lengths", lambda n: [(71, 1), (71, n), (n,)], sweep=ROWS),
    _where("many", lambda n: [(n,)] * 3, large=True),
    Case("where.self", "with float16",
         lambda m: (m.mask(5, 9), m.finite(5, 9), m.finite(9, dtype=torch.float16)), _PROMOTABLE),
    Case("where.self", "with 0-d float64",
         lambda m: (m.mask(5, 9), m.finite(dtype=torch.float64), m.finite(5, 9)), _PROMOTABLE),
    Case("where.ScalarOther", "matrix", lambda m: (m.mask(2, 3), m.data(2, 3), m.number()),
         typical=True),
    Case("where.ScalarOther", "a float", lambda m: (m.mask(5, 9), m.data(9), 0.1),
         INTEGERS + FLOATS),
    Case("where.ScalarSelf", "matrix", lambda m: (m.mask(2, 3), m.number(), m.data(2, 3)),
         typical=True),
    Case("where.Scalar", "matrix", lambda m: (m.mask(2, 3), m.number(), 2), typical=True),
    *for_each_result(2, [Case("where", "matrix", lambda m: (m.mask(3, 4),), typical=True)]),
    Case("where", "0-d", lambda m: (m.mask(density=1),), result=0),
]
# fmt: on
