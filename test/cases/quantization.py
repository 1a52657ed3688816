"""quantize and dequantize."""

import torch

from bten._dtypes import FLOAT8, REALS
from harness.case import ROWS, Case, for_each_result

QUANTIZED = (*FLOAT8, torch.int8)
_WIDE = (torch.float32, torch.bfloat16, torch.float16, torch.float64)

# A label, the shape for the swept size, the block, and the case's options.
_BLOCKS = [
    ("matrix", lambda n: (2, 3), [1, 2], {"typical": True}),
    ("whole", lambda n: (9, 70), [-1, -1], {}),
    ("rows", lambda n: (9, 70), [1, -1], {}),
    ("columns", lambda n: (70, 19), [-1, 1], {}),
    ("groups", lambda n: (5, 96), [1, 32], {}),
    ("ragged tiles", lambda n: (21, 70), [8, 16], {}),
    ("4-d", lambda n: (3, 4, 5, 6), [2, 1, 3, 4], {}),
    ("0-d", lambda n: (), [], {}),
    ("empty", lambda n: (0, 5), [-1, 2], {}),
    ("row lengths", lambda n: (3, n), [2, 5], {"sweep": ROWS[::4]}),
    ("many tiles", lambda n: (n // 2100, 2100), [16, 128], {"large": True}),
    ("one large block", lambda n: (n,), [-1], {"large": True}),
    ("three large columns", lambda n: (n // 3, 3), [-1, 1], {"large": True}),
]


def _quantize(label, shape, block, options):
    def arguments(m):
        values = m.finite if label != "groups" else m.data
        return values(*shape(m.n)), _turn(m, label, QUANTIZED), block

    return Case("quantize", label, arguments, REALS, **options)


def _turn(m, label, dtypes):
    """Another for each case and dtype, so that the table has every pair."""
    return dtypes[(len(label) + REALS.index(m.dtype)) % len(dtypes)]


def scale_shape(sizes, block):
    return [1 if step < 0 else -(-size // step) for size, step in zip(sizes, block, strict=True)]


def _dequantize(label, shape, block, options):
    def arguments(m):
        sizes = shape(m.n)
        counts = scale_shape(sizes, block)
        scale = m.finite(*counts, dtype=torch.bfloat16 if label == "rows" else torch.float32)
        return m.data(*sizes), scale, block, m.dtype if m.tame else _turn(m, label, _WIDE)

    return Case("dequantize", label, arguments, REALS, **options)


CASES = [
    *for_each_result(2, [_quantize(*row) for row in _BLOCKS]),
    *(_dequantize(*row) for row in _BLOCKS),
]
