"""scatter, scatter_reduce and index_reduce."""

import torch

from bten._dtypes import DTYPES, NUMBERS, REALS
from cases.along_dimension import elements, slices, zero_index
from cases.gather import SHAPE
from harness.case import ROWS, TAILS, Case, not_differentiated

TAKEN_BY = {"sum": DTYPES, "prod": DTYPES, "mean": NUMBERS, "amax": REALS, "amin": REALS}


def _distinct(m):
    return m.finite(3, 4), 0, m.distinct(3, 2)[:, None].repeat(1, 4), m.finite(2, 4)


# fmt: off
_BY_ELEMENT = [
    ("dim 1", lambda m: elements(m, SHAPE, 1, (4, 7, 3, 6)), {}),
    ("last dim", lambda m: elements(m, (4, 5), -1, (3, 9), dtype=torch.int32), {}),
    ("rows", lambda m: elements(m, (7, 19), 0, (8, 19), [1]), {}),
    ("parts of rows", lambda m: elements(m, (5, 19), 0, (8, 7), [1]), {}),
    ("few of many", lambda m: elements(m, (40, 9), 0, (5, 9), [1]), {}),
    ("0-d", lambda m: (m.finite(), 0, zero_index(m), m.finite()), {}),
    ("empty index", lambda m: elements(m, (3, 4), 1, (3, 0)), {}),
]
_SWEPT = [
    ("tails", lambda m: elements(m, (3000,), 0, (m.n,)), {"sweep": TAILS[::2]}),
    ("row lengths", lambda m: elements(m, (23, m.n), 0, (37, m.n), [1]), {"sweep": ROWS}),
    ("many rows", lambda m: elements(m, (m.n // 66, 33), 0, (m.n // 33, 33), [1]), {"large": True}),
    ("many elements", lambda m: elements(m, (m.n // 900, 200), 1, (m.n // 900, 300)),
     {"large": True}),
]
_BY_SLICE = [
    ("dim 2", lambda m: slices(m, SHAPE, 2, 5), {}),
    ("vector", lambda m: slices(m, (9,), 0, 14, torch.int32), {}),
    ("0-d", lambda m: (m.finite(), 0, zero_index(m, 1), m.finite()), {}),
]
# fmt: on


def _reducing(op, rows, reduce, include_self):
    def case(label, arguments, options):
        return Case(
            op,
            f"{reduce} {'with' if include_self else 'without'} self, {label}",
            lambda m: (*arguments(m), reduce, {"include_self": include_self}),
            TAKEN_BY[reduce],
            **options,
        )

    return [case(*row) for row in rows]


def _edge_values(m):
    return m.data(30, 40), 0, m.index(30, 45, 1, negative=False).expand(45, 40), m.data(45, 40)


_TYPICAL = {"typical": True}

# fmt: off
CASES = [
    *(Case("scatter.src", label, arguments, **options)
      for label, arguments, options in [("matrix", _distinct, _TYPICAL), *_BY_ELEMENT, *_SWEPT]),
    *(Case("scatter.value", label, lambda m, draw=draw: (*draw(m)[:3], m.number()), **options)
      for label, draw, options in [("matrix", _distinct, _TYPICAL), *_BY_ELEMENT]),

    *(case for reduce in TAKEN_BY for include_self in (True, False)
      for case in _reducing("scatter_reduce.two", _BY_ELEMENT, reduce, include_self)),
    *(case for reduce in ("prod", "mean", "amax") for case in
      _reducing("scatter_reduce.two", _SWEPT, reduce, include_self=reduce == "prod")),
    *(case for reduce in ("prod", "mean", "amax") for case in
      _reducing("scatter_reduce.two", [("matrix", _distinct, _TYPICAL)], reduce, reduce != "mean")),
    *(Case("scatter_reduce.two", f"{reduce} of edge values",
           lambda m, reduce=reduce: (*_edge_values(m), reduce),
           not_differentiated(REALS))
      for reduce in ("amax", "amin")),

    *(case for reduce in ("prod", "mean", "amax", "amin") for include_self in (True, False)
      for case in _reducing("index_reduce", _BY_SLICE, reduce, include_self)),
    *_reducing("index_reduce", [
        ("matrix", lambda m: (m.finite(5, 3), 0, m.distinct(5, 4), m.finite(4, 3)), _TYPICAL),
    ], "amin", include_self=False),
]
# fmt: on
