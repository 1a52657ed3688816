"""A row of the operator table, and the dtypes, layouts and sizes that it is run with."""

import zlib
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch

from bten._check.call import Call
from bten._dtypes import COMPLEX, DTYPES, dtype_name
from harness.operands import LAYOUTS, Operands

# One dtype of each width, between them every category.
WIDTHS = (torch.uint8, torch.bfloat16, torch.float32, torch.int64, torch.complex128)
_NEGATABLE = (torch.float32, torch.complex64)

# Around every vector width, and the blocks that kernels stage their work in.
TAILS = (1, 2, 3, 7, 8, 9, 15, 16, 17, 31, 33, 63, 64, 65, 129, 255, 257, 1023, 1025, 4096, 8197)
# Row lengths: the short ones each have code of their own.
ROWS = (*range(1, 19), 24, 31, 32, 33, 47, 48, 63, 64, 65, 66, 127, 128, 129, 257)
# A thread starts per 256 KiB read or written: enough for four in a sum, and seven in a copy.
LARGE_BYTES = 1 << 20


class Variant(NamedTuple):
    dtype: torch.dtype
    layout: str = "contiguous"
    n: int | None = None

    def __str__(self):
        return f"{dtype_name(self.dtype)}, {self.layout}" + (f", n={self.n}" if self.n else "")


@dataclass(frozen=True)
class Case:
    """`op` is the functional overload; its in-place and `.out` forms are tested with it."""

    op: str
    label: str
    arguments: Callable[[Operands], tuple]  # a dict at the end holds keyword arguments
    dtypes: tuple[torch.dtype, ...] = DTYPES
    sweep: tuple[int, ...] = ()  # the values of `Operands.n`
    large: bool = False  # `Operands.n` elements take up `LARGE_BYTES`
    typical: bool = False  # stands for its overload in the slow checks; indices are distinct
    result: int | None = None  # of an operator that has several, the one that is checked

    def __str__(self):
        return f"{self.op}-{self.label}".replace(" ", "_") + (
            f"[{self.result}]" if self.result else ""
        )

    @property
    def small(self):
        return not (self.large or self.sweep)

    @property
    def seed(self):
        return zlib.crc32(str(self).encode())

    def call(self, variant, device="cpu", tame=False):
        operands = Operands(*variant, device=device, seed=self.seed, tame=tame)
        return Call.of(self.op, self.arguments(operands), self.result)

    def _rotating(self, turn, count):
        """`count` dtypes, other ones for each turn and case, so that the table covers them all."""
        first = self.seed + turn * count
        return dict.fromkeys(self.dtypes[(first + i) * 7 % len(self.dtypes)] for i in range(count))

    def _of_each_width(self):
        common = [dtype for dtype in WIDTHS if dtype in self.dtypes]
        return dict.fromkeys([*common, *self._rotating(0, len(WIDTHS) + 1 - len(common))])

    def variants(self):
        if self.large:
            layouts = [(dtype, "contiguous") for dtype in self._of_each_width()]
            layouts += [(dtype, "mixed") for dtype in self._rotating(1, 1)]
            return [Variant(d, layout, LARGE_BYTES // d.itemsize + 77) for d, layout in layouts]
        if self.sweep:
            return [
                Variant(dtype, "offset" if turn % 2 else "contiguous", n)
                for turn, n in enumerate(self.sweep)
                for dtype in {**self._of_each_width(), **self._rotating(turn, 1)}
            ]
        return [
            *(Variant(dtype) for dtype in self.dtypes),
            *(
                Variant(dtype, layout)
                for turn, layout in enumerate((*LAYOUTS, "mixed"))
                for dtype in self._rotating(turn, 3)
            ),
            *(Variant(dtype, "conj") for dtype in COMPLEX if dtype in self.dtypes),
            *(Variant(dtype, "neg") for dtype in _NEGATABLE if dtype in self.dtypes),
        ]


def for_each_result(count, cases):
    """So that every check of the table meets each result of an operator that has `count`."""
    return [replace(case, result=result) for case in cases for result in range(count)]


def not_differentiated(dtypes):
    """Without the two in which a case's derivatives are compared with aten's."""
    return tuple(dtype for dtype in dtypes if dtype not in (torch.float64, torch.complex128))


@contextmanager
def naming(*context):
    """Say which turn of a loop failed."""
    try:
        yield
    except Exception as error:
        raise AssertionError(f"{', '.join(map(str, context))}: {error}") from error
