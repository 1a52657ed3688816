"""masked_fill, masked_select and masked_scatter."""

import math

import torch

from harness.case import ROWS, TAILS, Case

_SHAPE = (3, 4, 5, 6)

# A label, the input's shape given the swept size, the mask, and the case's options.
# fmt: off
_MASKINGS = [
    ("matrix", lambda n: (3, 4), lambda m: m.mask(3, 4), {"typical": True}),
    ("whole", lambda n: _SHAPE, lambda m: m.mask(*_SHAPE), {}),
    ("by row", lambda n: _SHAPE, lambda m: m.mask(3, 4, 5, 1), {}),
    ("by column", lambda n: _SHAPE, lambda m: m.mask(6), {}),
    ("by batch and column", lambda n: _SHAPE, lambda m: m.mask(3, 1, 1, 6), {}),
    ("input broadcast", lambda n: (4, 1), lambda m: m.mask(3, 4, 5), {}),
    ("all true", lambda n: (9, 17), lambda m: m.mask(9, 17, density=1), {}),
    ("all false", lambda n: (9, 17), lambda m: m.mask(9, 17, density=0), {}),
    ("0-d mask", lambda n: (2, 3), lambda m: m.mask(density=1), {}),
    ("0-d", lambda n: (), lambda m: m.mask(density=1), {}),
    ("empty", lambda n: (3, 0), lambda m: m.mask(3, 1), {}),
    ("tails", lambda n: (n,), lambda m: m.mask(m.n), {"sweep": TAILS}),
    ("densities", lambda n: (5003,), lambda m: m.mask(5003, density=m.n / 1000),
     {"sweep": (1, 10, 50, 200, 900, 995)}),
    ("runs", lambda n: (5003,), lambda m: m.runs(5003, m.n), {"sweep": (7, 64, 100, 1500)}),
    ("row lengths", lambda n: (70, n), lambda m: m.mask(70, 1), {"sweep": ROWS}),
    ("repeated mask lengths", lambda n: (21, n), lambda m: m.mask(m.n), {"sweep": ROWS}),
    ("many", lambda n: (n,), lambda m: m.mask(m.n), {"large": True}),
    ("few of many", lambda n: (n,), lambda m: m.mask(m.n, density=0.004), {"large": True}),
    ("many rows", lambda n: (n // 37, 37), lambda m: m.mask(m.n // 37, 1), {"large": True}),
    ("many repeats", lambda n: (5, n // 5), lambda m: m.mask(m.n // 5), {"large": True}),
]
# fmt: on


def _cases(label, shape, mask, options):
    def masked(m):
        return m.data(*shape(m.n)), mask(m)

    def with_source(m):
        target, where = masked(m)
        count = math.prod(torch.broadcast_shapes(target.shape, where.shape))
        return target, where, m.data(count // 2 + 1, 2)

    return [
        Case("masked_select", label, masked, **options),
        Case("masked_fill.Scalar", label, lambda m: (*masked(m), m.number()), **options),
        Case("masked_scatter", label, with_source, **options),
    ]


def _with_exact_source(m):
    mask = m.mask(m.n)
    return m.data(m.n), mask, m.data(int(mask.sum()))


_FILL_TENSOR = "masked_fill.Tensor"

CASES = [
    *(case for masking in _MASKINGS for case in _cases(*masking)),
    Case("masked_scatter", "no source to spare", _with_exact_source, sweep=TAILS),
    Case(_FILL_TENSOR, "matrix", lambda m: (m.data(3, 4), m.mask(3, 4), m.finite()), typical=True),
    Case(_FILL_TENSOR, "input broadcast", lambda m: (m.data(4), m.mask(3, 4), m.finite())),
    Case(_FILL_TENSOR, "bool value", lambda m: (m.data(3, 4), m.mask(4), m.mask(density=1))),
]
