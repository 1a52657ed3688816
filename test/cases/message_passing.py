"""gather_reduce, gather_dot and scatter_softmax."""

from functools import partial

import torch

from bten._dtypes import FLOATS, REALS
from cases.segment import TAKEN_BY
from harness.case import ROWS, Case, not_differentiated

_WIDTHS = (*ROWS[::3], 100, 200)


def _ends(m, rows, edges, dtype=torch.int64):
    return m.index(rows, edges, dtype=dtype, negative=False)


def _messages(m, row, weight, reduce, nodes=7, edges=19, index=torch.int64):
    """Two of the targets have no edge. `weight` is its sizes after the edges, or None."""
    x, src, dst = m.finite(nodes, *row), _ends(m, nodes, edges), _ends(m, nodes + 1, edges, index)
    return x, src, dst, nodes + 3, None if weight is None else m.finite(edges, *weight), reduce


def _hub(m, reduce):
    x, src, dst, *rest = _messages(m, [40], [], reduce, nodes=300, edges=m.n // 40)
    return x, src, torch.where(src % 2 == 0, 17, dst), *rest


def _edge_values(m, reduce):
    return m.data(9, 35), _ends(m, 9, 20), _ends(m, 8, 20), 8, None, reduce


def _pairs(m, a_row, b_row=None, edges=11):
    a, b = m.finite(5, *a_row), m.finite(7, *(b_row or a_row))
    return a, _ends(m, 5, edges), b, _ends(m, 7, edges, torch.int32)


def _scores(m, row, edges=17, groups=5):
    return m.finite(edges, *row), _ends(m, groups, edges), groups + 1


_SHAPES = {
    "vector": ([], []),
    "rows": ([19], None),
    "weighted rows": ([19], []),
    "heads": ([3, 5], [3]),
    "weighted columns": ([2, 4], [2, 4]),
}
_REDUCTIONS = ("sum", "mean", "amax", "amin")


def _reducing(label, arguments, reductions=_REDUCTIONS, **options):
    return [
        Case(
            "gather_reduce",
            f"{reduce} of {label}",
            partial(arguments, reduce=reduce),
            **{"dtypes": TAKEN_BY[reduce], **options},
        )
        for reduce in reductions
    ]


# fmt: off
CASES = [
    *(case for label, (row, weight) in _SHAPES.items()
      for case in _reducing(label, partial(_messages, row=row, weight=weight),
                            _REDUCTIONS if "rows" in label else ("sum", "amax"))),
    *_reducing("a matrix", partial(_messages, row=[3], weight=[], nodes=4, edges=6),
               ("mean", "amax"), typical=True),
    *_reducing("int32 targets", partial(_messages, row=[4], weight=[1], index=torch.int32),
               ["sum"]),
    *_reducing("no edges", partial(_messages, row=[3], weight=[], edges=0), ["mean", "amin"]),
    *_reducing("no columns", partial(_messages, row=[0], weight=[]), ["sum"]),
    *_reducing("row lengths", lambda m, reduce: _messages(m, [m.n], [], reduce), ("sum", "amin"),
               sweep=_WIDTHS),
    *_reducing("head lengths", lambda m, reduce: _messages(m, [5, m.n], [5], reduce), ["sum"],
               sweep=(2, 4, 6, 8, 12, 16, 20, 32, 70)),
    *_reducing("long segments", lambda m, reduce: _messages(m, [4], [], reduce, 2, m.n),
               ("mean", "amax"), sweep=(70, 700)),
    *_reducing("a hub", _hub, ("sum", "amax"), large=True),
    *_reducing("edge values", _edge_values, ("amax", "amin"),
               dtypes=not_differentiated(REALS)),

    Case("gather_dot", "rows", lambda m: _pairs(m, [6]), typical=True),
    Case("gather_dot", "heads", lambda m: _pairs(m, [3, 21])),
    Case("gather_dot", "broadcast rows", lambda m: _pairs(m, [3, 1], [1, 5])),
    Case("gather_dot", "no edges", lambda m: _pairs(m, [4], edges=0)),
    Case("gather_dot", "no columns", lambda m: _pairs(m, [0])),
    Case("gather_dot", "row lengths", lambda m: _pairs(m, [m.n]), sweep=_WIDTHS),
    Case("gather_dot", "many edges", lambda m: _pairs(m, [37], edges=m.n // 37), large=True),

    Case("scatter_softmax", "rows", lambda m: _scores(m, [3], 6, 2), FLOATS, typical=True),
    Case("scatter_softmax", "vector", lambda m: _scores(m, []), FLOATS),
    Case("scatter_softmax", "heads", lambda m: _scores(m, [2, 9]), FLOATS),
    Case("scatter_softmax", "no rows", lambda m: _scores(m, [2], edges=0), FLOATS),
    Case("scatter_softmax", "row lengths", lambda m: _scores(m, [m.n]), FLOATS, sweep=_WIDTHS[::2]),
    Case("scatter_softmax", "many rows", lambda m: _scores(m, [8], m.n // 8, 999), FLOATS,
         large=True),
]
# fmt: on
