"""Drawn calls of the operators over segments, bags and edges."""

import torch

from bten._dtypes import FLOATS
from cases.segment import TAKEN_BY


def _reduction(m, *names):
    """With a kind of terms whose order cannot decide an overflow."""
    reduce = m.pick(*(name for name in names if m.dtype in TAKEN_BY[name]))
    return reduce, {"amax": "extreme", "amin": "extreme", "prod": "tame"}.get(reduce, "finite")


def _ends(m, rows, edges):
    return m.index(rows, [edges], negative=False, valid=True)


def _offsets(m, batches, count, rows):
    cuts = [sorted(m.random.randint(0, rows) for _ in range(count)) for _ in range(batches.numel())]
    return torch.tensor(cuts, dtype=m.pick(torch.int64, torch.int32)).view(*batches, count)


def segments(m):
    reduce, kind = _reduction(m, *TAKEN_BY)
    shape = [max(size, 1) for size in m.shape(1, 4)]
    axis = m.integer(0, len(shape) - 1)
    offsets = _offsets(m, torch.Size(shape[:axis]), m.integer(2, 6), shape[axis])
    options = {"axis": axis - len(shape) * m.one_in(2)}
    if m.one_in(2):
        options["offsets"] = offsets
    else:
        if not m.one_in(4):
            offsets[..., 0], offsets[..., -1] = 0, shape[axis]
        options |= {"lengths": offsets.diff(), "unsafe": m.one_in(2)}
    if m.one_in(2):
        options["initial"] = m.pick(1, 0)
    return m.data(shape, kind=kind), reduce.removeprefix("a"), options


def bags(m):
    reduce, kind = _reduction(m, "sum", "mean", "amax")
    rows, count, has_last = m.integer(1, 9), m.integer(1, 40), m.one_in(2)
    offsets = _offsets(m, torch.Size(), m.integer(2, 6), count)
    offsets[0] = 0
    if has_last and not m.one_in(4):
        offsets[-1] = count
    table = m.data([rows, m.pick(1, 3, 8, 17, 70)], kind=kind)
    scales = m.data([count], kind=kind) if reduce == "sum" and m.one_in(2) else None
    mode, padding = ("sum", "mean", "amax").index(reduce), m.pick(None, None, 0, -1, rows)
    return table, _ends(m, rows, count), offsets, False, mode, False, scales, has_last, padding


def messages(m):
    reduce, kind = _reduction(m, "sum", "mean", "amax", "amin")
    rows, size, edges, row = m.integer(1, 9), m.integer(1, 9), m.integer(0, 40), m.shape(0, 3)
    weight = None if m.one_in(3) else m.data([edges, *row[: m.integer(0, len(row))]], kind=kind)
    x = m.data([rows, *row], kind=kind)
    return x, _ends(m, rows, edges), _ends(m, size, edges), size, weight, reduce


def pairs(m):
    edges, row = m.integer(0, 30), m.shape(1, 3)
    a, b = (m.data([rows, *row], kind="finite") for rows in (4, 6))
    return a, _ends(m, 4, edges), b, _ends(m, 6, edges)


def scores(m):
    edges, size = m.integer(0, 40), m.integer(1, 9)
    src = m.data([edges, *m.shape(0, 2)], m.pick(*FLOATS), m.pick("finite", "any"))
    return src, _ends(m, size, edges), size
