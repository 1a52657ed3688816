"""index, take and flip."""

import torch

from harness.case import ROWS, TAILS, Case

# Ways to index a tensor of shape (4, 5, 3, 6), for reading and for writing alike.
INDEXINGS = {
    "first": lambda m: [m.index(4, 7)],
    "middle": lambda m: [None, m.index(5, 2, 3)],
    "last": lambda m: [None, None, None, m.index(6, 9)],
    "adjacent": lambda m: [None, m.index(5, 8), m.index(3, 8)],
    "apart": lambda m: [m.index(4, 8), None, m.index(3, 8)],
    "apart after a gap": lambda m: [None, m.index(5, 2, 4), None, m.index(6, 4)],
    "outer product": lambda m: [m.index(4, 3, 1), m.index(5, 1, 4)],
    "every dimension": lambda m: [m.index(size, 3, 11) for size in (4, 5, 3, 6)],
    "trailing None": lambda m: [m.index(4, 3), None, None],
    "int32 and int64": lambda m: [m.index(4, 6, dtype=torch.int32), m.index(5, 6)],
    "int32": lambda m: [None, m.index(5, 6, dtype=torch.int32)],
    "0-d index": lambda m: [None, m.index(5)],
    "0-d and 1-d": lambda m: [m.index(4), None, m.index(3, 5)],
    "empty index": lambda m: [None, m.index(5, 0)],
    "row mask": lambda m: [m.mask(4, density=0.7)],
    "2-d mask": lambda m: [m.mask(4, 5)],
    "inner mask": lambda m: [None, m.mask(5, 3)],
    "last mask": lambda m: [None, None, None, m.mask(6)],
    "whole mask": lambda m: [m.mask(4, 5, 3, 6)],
    "false mask": lambda m: [m.mask(4, 5, density=0)],
    "mask and index": lambda m: [m.mask(4, 5), None, m.index(6, 1)],
    "index and mask": lambda m: [m.index(4, 2, 1), m.mask(5, density=0.8)],
    "two masks": lambda m: [m.mask(4, density=1), None, None, m.distinct(6, 6) < 4],
}
SHAPE = (4, 5, 3, 6)


def _index(label, arguments, **options):
    return Case("index.Tensor", label, arguments, **options)


def _flip(label, shape, dims, **options):
    return Case("flip", label, lambda m: (m.data(*shape(m.n)), dims), **options)


# fmt: off
CASES = [
    _index("rows", lambda m: (m.data(5, 3), [m.index(5, 7)]), typical=True),
    _index("mask", lambda m: (m.data(3, 4, 2), [None, m.distinct(4, 4) < 3]), typical=True),
    *(_index(label, lambda m, indices=indices: (m.data(*SHAPE), indices(m)))
      for label, indices in INDEXINGS.items()),
    _index("unit dimensions",
           lambda m: (m.data(2, 1, 1, 7).permute(0, 3, 1, 2), [None, None, m.index(1, 5)])),
    _index("empty rows", lambda m: (m.data(3, 0), [m.index(3, 4)])),
    _index("empty by empty", lambda m: (m.data(0, 3), [m.index(1, 0)])),
    _index("tails", lambda m: (m.data(300), [m.index(300, m.n)]), sweep=TAILS),
    _index("int32 tails", lambda m: (m.data(50), [m.index(50, m.n, dtype=torch.int32)]),
           sweep=TAILS),
    _index("pair tails", lambda m: (m.data(9, 11), [m.index(9, m.n), m.index(11, m.n)]),
           sweep=TAILS),
    _index("column tails", lambda m: (m.data(3, 70), [None, m.index(70, m.n)]), sweep=TAILS),
    _index("row lengths", lambda m: (m.data(9, m.n), [m.index(9, 37)]), sweep=ROWS),
    _index("mask tails", lambda m: (m.data(2, m.n), [None, m.mask(m.n)]), sweep=TAILS),
    _index("masked row lengths", lambda m: (m.data(70, m.n), [m.mask(70)]), sweep=ROWS),
    _index("many elements", lambda m: (m.data(m.n), [m.index(m.n, m.n // 2)]), large=True),
    _index("many rows", lambda m: (m.data(999, 37), [m.index(999, m.n // 37)]), large=True),
    _index("few long rows", lambda m: (m.data(3, m.n // 2), [m.index(3, 2)]), large=True),
    _index("many columns", lambda m: (m.data(m.n // 500, 500), [None, m.index(500, 510)]),
           large=True),
    _index("many masked", lambda m: (m.data(2, m.n // 2), [None, m.mask(m.n // 2)]), large=True),

    Case("take", "matrix", lambda m: (m.data(4, 5), m.index(20, 2, 3)), typical=True),
    Case("take", "4-d", lambda m: (m.data(*SHAPE), m.index(360, 5, 2, 7))),
    Case("take", "int32", lambda m: (m.data(4, 5), m.index(20, 9, dtype=torch.int32))),
    Case("take", "0-d input", lambda m: (m.data(), m.index(1, 3))),
    Case("take", "0-d index", lambda m: (m.data(4, 5), m.index(20))),
    Case("take", "empty", lambda m: (m.data(0, 5), m.index(1, 2, 0))),
    Case("take", "tails", lambda m: (m.data(7, 9), m.index(63, m.n)), sweep=TAILS),
    Case("take", "many", lambda m: (m.data(301, 299), m.index(301 * 299, m.n // 2)), large=True),

    _flip("matrix", lambda n: (3, 4), [1], typical=True),
    *(_flip(f"dims {dims}".replace(", ", ","), lambda n: SHAPE, dims)
      for dims in ([], [0], [1], [-1], [2, 3], [3, 0], [1, 2], [0, 1, 2, 3])),
    _flip("0-d", lambda n: (), [0]),
    _flip("unit dimensions", lambda n: (1, 5, 1), [0, 1, 2]),
    _flip("empty", lambda n: (3, 0), [0, 1]),
    _flip("tails", lambda n: (2, n), [1], sweep=TAILS),
    _flip("within rows", lambda n: (71, n), [1], sweep=ROWS),
    _flip("order of rows", lambda n: (2, 71, n), [1], sweep=ROWS),
    _flip("long vector", lambda n: (n,), [0], large=True),
    _flip("many triples", lambda n: (n // 3, 3), [1], large=True),
    _flip("mirrored image", lambda n: (n // 999, 333, 3), [1], large=True),
    _flip("many rows", lambda n: (n // 301, 301), [0], large=True),
]
# fmt: on
