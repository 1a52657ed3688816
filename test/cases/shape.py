"""cat, reshape, flatten and the factories."""

import torch

from harness.case import ROWS, TAILS, Case

_SHAPE = (2, 3, 4, 5)
_BELOW_FLOAT64 = (torch.bool, torch.uint8, torch.int32, torch.bfloat16, torch.float32)


def _cat(label, shapes, dim, **options):
    return Case("cat", label, lambda m: ([m.data(*s) for s in shapes(m.n)], dim), **options)


def _on_4d(op, label, *rest, **options):
    return Case(op, label, lambda m: (m.data(*_SHAPE), *rest), **options)


def _made(m, **kwargs):
    return {"dtype": m.dtype, "device": m.device, **kwargs}


def _mixed_layouts(m):
    return [m.data(2, 4, 5, 3).permute(0, 3, 1, 2), m.data(*_SHAPE)], 1


_LAST = {"memory_format": torch.channels_last}

# fmt: off
CASES = [
    _cat("columns", lambda n: [(2, 3), (2, 1)], 1, typical=True),
    *(_cat(f"dim {dim}", lambda n: [_SHAPE] * 3, dim) for dim in (0, 1, -1)),
    _cat("one tensor", lambda n: [(3, 4)], 0),
    _cat("an empty part", lambda n: [(3, 2), (3, 0), (3, 5)], 1),
    _cat("a skipped vector", lambda n: [(0,), (3, 2), (3, 4)], 1),
    _cat("nothing", lambda n: [(0,), (0,)], 0),
    _cat("forty parts", lambda n: [(3, 1 + i % 4) for i in range(40)], 1),
    Case("cat", "two layouts", _mixed_layouts),
    Case("cat", "promoting",
         lambda m: ([m.data(3, 2), m.data(3, 4, dtype=torch.int16), m.data(0, dtype=torch.float16)],
                    1), _BELOW_FLOAT64),
    _cat("tails", lambda n: [(n,), (3,), (n,)], 0, sweep=TAILS),
    _cat("row lengths", lambda n: [(71, n), (71, 3), (71, n)], 1, sweep=ROWS),
    _cat("many narrow rows", lambda n: [(n // 5, 3), (n // 5, 2)], 1, large=True),
    _cat("many rows", lambda n: [(n // 99, 33), (n // 50, 33)], 0, large=True),

    Case("reshape", "matrix", lambda m: (m.data(2, 6), [3, -1]), typical=True),
    Case("reshape", "transposed", lambda m: (m.data(2, 3).t(), [6]), typical=True),
    _on_4d("reshape", "flat", [-1]),
    _on_4d("reshape", "merged and split", [6, 2, 2, 5]),
    _on_4d("reshape", "unit dimensions", [1, 2, 3, 1, 4, 5]),
    Case("reshape", "to 0-d", lambda m: (m.data(1, 1), [])),
    Case("reshape", "empty", lambda m: (m.data(3, 0), [0, 7])),
    Case("reshape", "tiles", lambda m: (m.data(67, m.n).t(), [-1]), sweep=ROWS),
    Case("reshape", "short rows", lambda m: (m.data(m.n, 67).t(), [-1]), sweep=ROWS),
    Case("reshape", "many tiles", lambda m: (m.data(m.n // 301, 301).t(), [-1]), large=True),

    Case("flatten.using_ints", "tail", lambda m: (m.data(2, 3, 2), 1), typical=True),
    _on_4d("flatten.using_ints", "all"),
    _on_4d("flatten.using_ints", "middle", 1, -2),
    _on_4d("flatten.using_ints", "one dimension", 2, 2),
    Case("flatten.using_ints", "0-d", lambda m: (m.data(),)),
    Case("flatten.using_ints", "empty", lambda m: (m.data(2, 0, 3), 1)),

    Case("empty.memory_format", "matrix", lambda m: ([2, 3], _made(m)), typical=True),
    Case("empty.memory_format", "channels_last", lambda m: (_SHAPE, _made(m, **_LAST))),
    _on_4d("empty_like", "4-d", typical=True),
    _on_4d("empty_like", "contiguous", {"memory_format": torch.contiguous_format}),
    _on_4d("empty_like", "other dtype", {"dtype": torch.int16}),

    Case("full", "matrix", lambda m: ([2, 3], m.number(), _made(m)), typical=True),
    Case("full", "dtype of the value", lambda m: ([5], m.number(), {"device": m.device})),
    Case("full", "0-d", lambda m: ([], m.number(), _made(m))),
    Case("full", "empty", lambda m: ([0, 2], 1, _made(m))),
    Case("full", "tails", lambda m: ([m.n], m.number(), _made(m)), sweep=TAILS),
    Case("full", "many", lambda m: ([m.n], m.number(), _made(m)), large=True),
    Case("full_like", "4-d", lambda m: (m.data(*_SHAPE), m.number()), typical=True),
    _on_4d("full_like", "channels_last", 0, _LAST),
    _on_4d("full_like", "other dtype", 2.5, {"dtype": torch.float16}),
]
# fmt: on
