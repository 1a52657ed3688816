"""segment_reduce and embedding_bag, whose groups lie one after another."""

from functools import partial

import torch

from bten._dtypes import REALS
from cases.segment import TAKEN_BY
from harness.case import ROWS, Case, for_each_result, not_differentiated

_SEGMENT_DTYPES = {name.removeprefix("a"): dtypes for name, dtypes in TAKEN_BY.items()}
_BAG_DTYPES = [TAKEN_BY[name] for name in ("sum", "mean", "amax")]


def _integers(m, values, dtype=torch.int64):
    return torch.tensor(values, dtype=dtype, device=m.device)


def _by_lengths(m, shape, lengths, **options):
    lengths = _integers(m, lengths)
    return m.finite(*shape), {"lengths": lengths, "axis": lengths.dim() - 1, **options}


def _by_offsets(m, shape, offsets, **options):
    offsets = _integers(m, offsets, torch.int32)
    return m.finite(*shape), {"offsets": offsets, "axis": offsets.dim() - 1 - len(shape), **options}


def _many_rows(m):
    lengths = (m.index(500, m.n // 24, negative=False).square() // 250).bincount()
    return m.finite(m.n // 24, 24), {"lengths": lengths}


_SEGMENTS = {
    "vector": lambda m: _by_lengths(m, [9], [2, 0, 6, 1]),
    "rows": lambda m: _by_lengths(m, [7, 19], [3, 4, 0], initial=m.number()),
    "some rows": lambda m: _by_offsets(m, [9, 2, 5], [1, 1, 4, 7]),
    "batches": lambda m: _by_offsets(m, [2, 6, 9], [[1, 3, 3], [0, 2, 5]], initial=m.number()),
    "short lengths": lambda m: _by_lengths(m, [2, 1, 5], [[[1, 2]], [[0, 5]]], unsafe=True),
}


def _segment_cases(label, draw, reductions=_SEGMENT_DTYPES, **options):
    def arguments(m, reduce):
        data, keywords = draw(m)
        return data, reduce, keywords

    return [
        Case(
            "segment_reduce",
            f"{reduce} of {label}",
            partial(arguments, reduce=reduce),
            **{"dtypes": _SEGMENT_DTYPES[reduce], **options},
        )
        for reduce in reductions
    ]


def _bags(m, mode, width=19, offsets=(0, 3, 3, 8), count=11, scaled=False, last=False, **options):
    table = (m.data if options.get("edge_values") else m.finite)(options.get("rows", 6), width)
    indices = m.index(len(table), count, dtype=options.get("dtype", torch.int64), negative=False)
    scales = m.finite(count) if scaled else None
    padding = [options["padding"]] if "padding" in options else []
    offsets = _integers(m, list(offsets), torch.int32)
    return table, indices, offsets, False, mode, False, scales, last, *padding


def _bag_cases(label, modes, results=4, case=None, **options):
    op = "embedding_bag.padding_idx" if "padding" in options else "embedding_bag"

    def arguments(m, mode):
        given = {name: value(m) if callable(value) else value for name, value in options.items()}
        return _bags(m, mode, **given)

    cases = [
        Case(
            op,
            f"mode {mode}, {label}",
            partial(arguments, mode=mode),
            **{"dtypes": _BAG_DTYPES[mode], **(case or {})},
        )
        for mode in modes
    ]
    return for_each_result(results, cases)


_ORDERED_ONLY = {"dtypes": not_differentiated(REALS)}

# fmt: off
CASES = [
    *(case for label, draw in _SEGMENTS.items() for case in _segment_cases(label, draw)),
    *_segment_cases("a matrix", lambda m: _by_lengths(m, [5, 3], [2, 3]), ["max"], typical=True),
    *_segment_cases("no rows", lambda m: _by_lengths(m, [0, 3], [0, 0]), ["sum"]),
    *_segment_cases("row lengths", lambda m: _by_lengths(m, [9, m.n], [4, 0, 5]), ("mean", "max"),
                    sweep=ROWS[::3]),
    *_segment_cases("many rows", _many_rows, ("sum", "min"), large=True),
    *_segment_cases("edge values", lambda m: (m.data(9, 35), _SEGMENTS["vector"](m)[1]),
                    ("max", "min"), **_ORDERED_ONLY),

    *_bag_cases("rows", (0, 1, 2)),
    *_bag_cases("padded", (0, 1, 2), padding=-2, dtype=torch.int32, offsets=(0, 1, 2, 11),
                last=True),
    *_bag_cases("scaled", [0], scaled=True, results=2),
    *_bag_cases("a scaled matrix", [0], scaled=True, width=3, case={"typical": True}),
    *_bag_cases("a padded matrix", [2], padding=1, width=3, case={"typical": True}),
    *_bag_cases("scaled and padded", [0], scaled=True, padding=0, results=1),
    *_bag_cases("indices after the last bag", (0, 1, 2), last=True, results=1),
    *_bag_cases("no indices", (1, 2), offsets=(0, 0), count=0, results=1),
    *_bag_cases("edge values", [2], edge_values=True, width=35, case=_ORDERED_ONLY),
    *_bag_cases("row lengths", [2], width=lambda m: m.n, case={"sweep": ROWS[::4]}),
    *_bag_cases("a long bag", [2], count=lambda m: m.n, width=2, rows=99, edge_values=True,
                padding=3, case={"sweep": (700,)}),
    *_bag_cases("many bags", (1, 2), rows=900, width=32, count=lambda m: m.n // 32, results=1,
                offsets=lambda m: range(0, m.n // 32, 13), case={"large": True}),
]
# fmt: on
