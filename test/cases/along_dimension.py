"""index_select, index_add, gather, scatter_add and nonzero."""

import torch

from bten._dtypes import DTYPES, NUMBERS
from cases.gather import SHAPE
from harness.case import ROWS, TAILS, Case, not_differentiated
from harness.verify import storage_bytes


def slices(m, shape, dim, count, dtype=torch.int64):
    """The arguments of index_add, of which index_select takes the first three."""
    sizes = list(shape)
    sizes[dim] = count
    index = m.index(shape[dim], count, dtype=dtype, negative=False)
    return m.finite(*shape), dim, index, m.finite(*sizes)


def elements(m, shape, dim, sizes, expanded=(), dtype=torch.int64, spare=0):
    """The arguments of scatter_add, of which gather takes the first three.

    The index has `sizes` and no stride in the dimensions `expanded`; the source is `spare` larger.
    """
    stored = [1 if d in expanded else size for d, size in enumerate(sizes)]
    index = m.index(shape[dim], *stored, dtype=dtype, negative=False).expand(sizes)
    return m.finite(*shape), dim, index, m.finite(*(size + spare for size in sizes))


def with_zeros(m, shape, density=0.5):
    """Any values, of which about `density` are left as they are."""
    tensor = m.data(*shape)
    cells = storage_bytes(tensor).view(-1, tensor.itemsize)
    cells *= m.distinct(len(cells), len(cells))[:, None] < density * len(cells)
    return tensor


def _pair(reader, writer):
    def cases(label, arguments, **options):
        return [
            Case(reader, label, lambda m: arguments(m)[:3], **options),
            Case(writer, label, arguments, **options),
        ]

    return cases


_by_slice, _by_element = _pair("index_select", "index_add"), _pair("gather", "scatter_add")


def _nonzero(label, shape, density=0.5, **options):
    return Case("nonzero", label, lambda m: (with_zeros(m, shape(m.n), density),), **options)


def zero_index(m, *shape):
    return m.index(1, *shape, negative=False)


# fmt: off
CASES = [
    *_by_slice("matrix", lambda m: (m.finite(5, 3), 0, m.distinct(5, 4), m.finite(4, 3)),
               typical=True),
    *(case for dim in (0, 1, 2, -1)
      for case in _by_slice(f"dim {dim}", lambda m, dim=dim: slices(m, SHAPE, dim, 7))),
    *_by_slice("vector", lambda m: slices(m, (6,), 0, 20)),
    *_by_slice("int32", lambda m: slices(m, (4, 5), 1, 9, torch.int32)),
    *_by_slice("0-d", lambda m: (m.finite(), 0, zero_index(m, 1), m.finite())),
    *_by_slice("0-d index", lambda m: (m.finite(4, 3), 0, zero_index(m), m.finite(1, 3))),
    *_by_slice("empty index", lambda m: slices(m, (3, 4), 1, 0)),
    *_by_slice("empty slices", lambda m: slices(m, (3, 0), 0, 2)),
    *_by_slice("tails", lambda m: slices(m, (2, 300), 1, m.n), sweep=TAILS),
    *_by_slice("row lengths", lambda m: slices(m, (23, m.n), 0, 37), sweep=ROWS),
    *_by_slice("many rows", lambda m: slices(m, (m.n // 99, 33), 0, m.n // 33), large=True),
    *_by_slice("many columns", lambda m: slices(m, (m.n // 300, 200), 1, 300), large=True),
    Case("index_select", "edge values", lambda m: (m.data(9, 7), 0, m.distinct(9, 9))),
    Case("index_add", "alpha", lambda m: (*slices(m, (5, 9), 0, 12), {"alpha": 2}), NUMBERS),
    Case("index_add", "fractional alpha", lambda m: (*slices(m, (5, 9), 1, 12), {"alpha": -0.3}),
         (torch.float16, torch.bfloat16, torch.float32, torch.float64)),

    *_by_element("matrix", lambda m: (m.finite(3, 4), 0, m.distinct(3, 3)[:, None].repeat(1, 4),
                                      m.finite(3, 4)), typical=True),
    *(case for dim in (0, 1, 2, -1)
      for case in _by_element(f"dim {dim}", lambda m, dim=dim: elements(m, SHAPE, dim, SHAPE))),
    *_by_element("longer index", lambda m: elements(m, SHAPE, 1, (4, 9, 3, 6))),
    *_by_element("smaller index", lambda m: elements(m, SHAPE, 2, (3, 2, 4, 5))),
    *_by_element("int32", lambda m: elements(m, (4, 5), 1, (4, 9), dtype=torch.int32)),
    *_by_element("rows", lambda m: elements(m, (5, 19), 0, (8, 19), [1])),
    # aten's gather misreads an expanded int32 index; the oracle gives it a dense one.
    *_by_element("int32 rows", lambda m: elements(m, (5, 7), 0, (8, 7), [1], torch.int32),
                 dtypes=not_differentiated(DTYPES)),
    *_by_element("parts of rows", lambda m: elements(m, (5, 19), 0, (8, 7), [1])),
    *_by_element("columns", lambda m: elements(m, (5, 7), 1, (5, 9), [0])),
    *_by_element("rows by batch", lambda m: elements(m, SHAPE, 1, (4, 7, 3, 6), [2, 3])),
    *_by_element("rows around", lambda m: elements(m, SHAPE, 2, (4, 5, 7, 6), [0, 3])),
    *_by_element("expanded along dim", lambda m: elements(m, (5, 7), 0, (4, 7), [0])),
    *_by_element("one index for all", lambda m: elements(m, (5, 7), 1, (5, 3), [0, 1])),
    *_by_element("0-d", lambda m: (m.finite(), 0, zero_index(m), m.finite())),
    *_by_element("0-d input", lambda m: (m.finite(), 0, zero_index(m, 1), m.finite(1))),
    *_by_element("0-d index", lambda m: (m.finite(4), -1, zero_index(m), m.finite())),
    *_by_element("empty index", lambda m: elements(m, (3, 4), 1, (3, 0))),
    *_by_element("tails", lambda m: elements(m, (2, 300), 1, (2, m.n)), sweep=TAILS),
    *_by_element("row lengths", lambda m: elements(m, (23, m.n), 0, (37, m.n), [1]), sweep=ROWS),
    *_by_element("index lengths", lambda m: elements(m, (9, m.n), 0, (13, m.n)), sweep=ROWS),
    *_by_element("many rows", lambda m: elements(m, (m.n // 99, 33), 0, (m.n // 33, 33), [1]),
                 large=True),
    *_by_element("many elements", lambda m: elements(m, (m.n // 900, 200), 1, (m.n // 900, 300)),
                 large=True),
    # aten cannot differentiate this one.
    Case("scatter_add", "larger source", lambda m: elements(m, (4, 5), 0, (6, 3), spare=2),
         not_differentiated(DTYPES)),

    _nonzero("matrix", lambda n: (3, 4), typical=True),
    _nonzero("4-d", lambda n: SHAPE),
    _nonzero("unit dimensions", lambda n: (1, 9, 1)),
    _nonzero("all", lambda n: (9, 17), density=1),
    _nonzero("none", lambda n: (9, 17), density=0),
    _nonzero("0-d", lambda n: (), density=1),
    _nonzero("0-d zero", lambda n: (), density=0),
    _nonzero("empty", lambda n: (3, 0)),
    _nonzero("tails", lambda n: (n,), sweep=TAILS),
    _nonzero("row lengths", lambda n: (70, n), sweep=ROWS),
    _nonzero("many", lambda n: (n // 1000, 10, 25), large=True),
    _nonzero("few of many", lambda n: (n,), density=0.004, large=True),
]
# fmt: on
