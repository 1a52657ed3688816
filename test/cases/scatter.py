"""index_put, put, index_copy and index_fill."""

import torch

from cases.gather import INDEXINGS, SHAPE
from harness.case import ROWS, TAILS, Case


def _writes(op, label, arguments, **options):
    """The case that stores, and the one that accumulates."""
    return [
        Case(op, label, arguments, **options),
        Case(op, f"{label}, adding", lambda m: (*arguments(m), True), **options),
    ]


def values_for(m, shape, indices, keep=lambda selected: selected):
    """The arguments of index_put, with values in (`keep` of) the shape that `indices` select."""
    probe = torch.empty(shape, device=m.device)
    selected = torch.ops.aten.index.Tensor(probe, indices).shape
    return m.finite(*shape), indices, m.finite(*keep(selected))


def _index_put(label, shape, indices, keep=lambda selected: selected, **options):
    return _writes(
        "index_put", label, lambda m: values_for(m, shape(m.n), indices(m), keep), **options
    )


def _along(op, label, shape, dim, count, **options):
    """index_copy or index_fill of `count` slices."""

    def arguments(m):
        sizes = list(shape(m.n))
        target, index = m.data(*sizes), m.index(sizes[dim], count(m.n))
        sizes[dim] = len(index)
        return target, dim, index, m.data(*sizes) if op == "index_copy" else m.number()

    return Case(op, label, arguments, **options)


def _slice_cases(op):
    # fmt: off
    return [
        *(_along(op, f"dim {dim}", lambda n: SHAPE, dim, lambda n: 7) for dim in (0, 1, 2, -1)),
        _along(op, "empty index", lambda n: (3, 4), 1, lambda n: 0),
        _along(op, "empty slices", lambda n: (3, 0), 0, lambda n: 2),
        _along(op, "tails", lambda n: (2, 500), 1, lambda n: n, sweep=TAILS),
        _along(op, "row lengths", lambda n: (23, n), 0, lambda n: 17, sweep=ROWS),
        _along(op, "many rows", lambda n: (n // 50, 33), 0, lambda n: n // 33, large=True),
        _along(op, "many columns", lambda n: (n // 300, 400), 1, lambda n: 300, large=True),
    ]
    # fmt: on


_FILL, _FILL_TENSOR = "index_fill.int_Scalar", "index_fill.int_Tensor"

# fmt: off
CASES = [
    *_index_put("rows", lambda n: (5, 3), lambda m: [m.distinct(5, 3)], typical=True),
    *_index_put("broadcast columns", lambda n: (2, 4), lambda m: [None, m.distinct(4, 3)],
                lambda selected: selected[1:], typical=True),
    *(case for label, indices in INDEXINGS.items()
      for case in _index_put(label, lambda n: SHAPE, indices)),
    *(case for label in ("middle", "apart", "whole mask", "inner mask")
      for case in _index_put(f"{label}, one value", lambda n: SHAPE, INDEXINGS[label],
                             lambda selected: ())),
    *_index_put("one row for all", lambda n: SHAPE, INDEXINGS["first"], lambda s: s[1:]),
    *_index_put("one value a row", lambda n: SHAPE, INDEXINGS["first"], lambda s: (s[0], 1, 1, 1)),
    *_index_put("one row for a mask", lambda n: SHAPE, INDEXINGS["2-d mask"], lambda s: s[2:]),
    *_index_put("empty rows", lambda n: (3, 0), lambda m: [m.index(3, 4)]),
    Case("index_put", "edge values", lambda m: (m.data(9, 7), [m.index(9, 20)], m.data(20, 7))),
    *_index_put("tails", lambda n: (300,), lambda m: [m.index(300, m.n)], sweep=TAILS),
    *_index_put("row lengths", lambda n: (23, n), lambda m: [m.index(23, 37)], sweep=ROWS),
    *_index_put("mask tails", lambda n: (n,), lambda m: [m.mask(m.n)], sweep=TAILS),
    *_index_put("few of many rows", lambda n: (5000, n), lambda m: [m.index(5000, 8).repeat(3)],
                sweep=(1, 3, 17)),
    *_index_put("many elements", lambda n: (n // 2,), lambda m: [m.index(m.n // 2, m.n // 2)],
                large=True),
    *_index_put("many into few", lambda n: (1500,), lambda m: [m.index(1500, m.n // 2)],
                large=True),
    *_index_put("many rows", lambda n: (n // 99, 33), lambda m: [m.index(m.n // 99, m.n // 33)],
                large=True),
    *_index_put("many hot rows", lambda n: (n // 8, 33),
                lambda m: [m.index(200, m.n // 33, negative=False)], large=True),
    *_index_put("many columns", lambda n: (n // 300, 200), lambda m: [None, m.index(200, 300)],
                large=True),
    *_index_put("many cells", lambda n: (40, 30, 20),
                lambda m: [m.index(size, m.n // 4) for size in (40, 30, 20)], lambda s: (),
                large=True),
    *_index_put("many masked", lambda n: (n,), lambda m: [m.mask(m.n)], large=True),

    *_writes("put", "matrix", lambda m: (m.finite(3, 4), m.distinct(12, 5), m.finite(5)),
             typical=True),
    *_writes("put", "4-d", lambda m: (m.finite(*SHAPE), m.index(360, 5, 8, 9), m.finite(5, 8, 9))),
    *_writes("put", "other shape", lambda m: (m.finite(4, 5), m.index(20, 6, 4), m.finite(2, 12))),
    *_writes("put", "int32",
             lambda m: (m.finite(4, 5), m.index(20, 30, dtype=torch.int32), m.finite(30))),
    *_writes("put", "0-d", lambda m: (m.finite(), m.index(1), m.finite())),
    *_writes("put", "empty", lambda m: (m.finite(3), m.index(3, 0), m.finite(0))),
    *_writes("put", "tails", lambda m: (m.finite(20, 30), m.index(600, m.n), m.finite(m.n)),
             sweep=TAILS),
    *_writes("put", "many",
             lambda m: (m.finite(m.n // 7, 7), m.index(m.n // 7 * 7, m.n // 2), m.finite(m.n // 2)),
             large=True),

    Case("index_copy", "matrix", lambda m: (m.data(3, 5), 1, m.distinct(5, 2), m.data(3, 2)),
         typical=True),
    Case("index_copy", "int32",
         lambda m: (m.data(5, 2), 0, m.index(5, 7, dtype=torch.int32), m.data(7, 2))),
    Case("index_copy", "0-d", lambda m: (m.data(), 0, m.index(1), m.data())),
    Case("index_copy", "0-d index", lambda m: (m.data(4, 3), 0, m.index(4), m.data(1, 3))),
    Case("index_copy", "0-d source", lambda m: (m.data(4), 0, m.index(4, 1), m.data())),
    *_slice_cases("index_copy"),

    Case(_FILL, "matrix", lambda m: (m.data(3, 5), 1, m.distinct(5, 2), m.number()), typical=True),
    Case(_FILL, "0-d", lambda m: (m.data(), 0, m.index(1, 2), m.number())),
    Case(_FILL, "0-d index", lambda m: (m.data(4, 3), -2, m.index(4), 1)),
    *_slice_cases(_FILL),
    Case(_FILL_TENSOR, "matrix", lambda m: (m.data(3, 5), 0, m.distinct(3, 2), m.finite()),
         typical=True),
    Case(_FILL_TENSOR, "duplicates",
         lambda m: (m.data(3, 5), 1, m.index(5, 6, negative=False), m.finite())),
    Case(_FILL_TENSOR, "bool value", lambda m: (m.data(6, 2), 0, m.index(6, 3), m.mask())),
]
# fmt: on
