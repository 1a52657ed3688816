"""Time bten beside aten on inputs far larger than a GPU's cache, against the speed of a copy.

GB/s counts each operand and the result once, whether or not all of it is touched. Prints
JSON. Exits 1 if a row is wrong or raises; a missed target is only reported.
"""

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import row_log
import torch
from torch import bfloat16, float8_e4m3fn, float16, float32, int32, int64, uint8

from bten._check import report
from bten._check.call import Call, tensors_in
from bten._check.measure import difference, median_seconds, times
from bten._check.workloads import Data
from bten._dtypes import dtype_name

ROW = 1024
STREAMING = 0.85
# At full size, the oracle would take longer than the timing.
CHECKED_ELEMENTS = 1 << 22

Arguments = Callable[[Data, int], tuple[Any, ...]]  # given the number of elements


@dataclass(frozen=True)
class Goal:
    op: str
    purpose: str
    dtype: torch.dtype
    arguments: Arguments
    speedup: float = 0.95
    share_of_copy: float = 0.0

    @property
    def label(self) -> report.Label:
        return report.Label("bandwidth", self.op, self.purpose, dtype_name(self.dtype))

    def call(self, elements: int, device: torch.device) -> Call:
        return Call.of(self.op, self.arguments(Data(self.dtype, device, draws_on=device), elements))


def _flat(d: Data, n: int) -> tuple[Any, ...]:
    return (d.values(n),)


def _pair(d: Data, n: int) -> tuple[Any, ...]:
    return d.values(n), d.values(n)


def _matrix(argument: object) -> Arguments:
    return lambda d, n: (d.values(n // ROW, ROW), argument)


def _adding(rows: Callable[[int], int], *row: int) -> Arguments:
    """Accumulation of a quarter of the elements into `rows(entries)` rows."""

    def arguments(d: Data, n: int) -> tuple[Any, ...]:
        entries = n // 4 // (row[0] if row else 1)
        table = d.values(rows(entries), *row)
        return table, [d.ids(len(table), entries)], d.values(entries, *row), True

    return arguments


# fmt: off
GOALS = (
    Goal("masked_select", "half", float32, lambda d, n: (d.values(n), d.mask(0.5, n)), 2),
    Goal("masked_select", "few", float16, lambda d, n: (d.values(n), d.mask(0.02, n)), 2),
    Goal("index.Tensor", "by mask", float32, lambda d, n: (d.values(n), [d.mask(0.5, n)]), 2),
    # aten moves whole rows at the speed of a copy too.
    Goal("index.Tensor", "rows by mask", bfloat16,
         lambda d, n: (d.values(n // ROW, ROW), [d.mask(0.5, n // ROW)])),
    Goal("masked_scatter_", "half", float32,
         lambda d, n: (d.values(n), d.mask(0.5, n), d.values(n)), 2),
    Goal("masked_scatter_", "rows", bfloat16,
         lambda d, n: (d.values(n // ROW, ROW), d.mask(0.5, n // ROW, 1), d.values(n)), 2),
    Goal("masked_fill.Scalar", "half", float32, lambda d, n: (d.values(n), d.mask(0.5, n), 0)),
    Goal("index_put_", "add elements", float32, _adding(lambda entries: entries), 2),
    Goal("index_put_", "add rows", bfloat16, _adding(lambda entries: entries, 128), 2),
    Goal("index_put_", "add into 16 elements", float32, _adding(lambda _: 16), 10),
    Goal("index_put_", "add into 16 elements", int64, _adding(lambda _: 16), 10),
    Goal("index_put_", "add into 16 rows", float32, _adding(lambda _: 16, 128), 10),
    Goal("index_put_", "store elements", float32,
         lambda d, n: (d.values(n // 4), [d.distinct_ids(n // 4, n // 4)], d.values(n // 4))),
    Goal("index.Tensor", "elements", float32,
         lambda d, n: (d.values(n // 4), [d.ids(n // 4, n // 4)])),
    Goal("index.Tensor", "rows", float16,
         lambda d, n: (d.values(n // 128, 128), [d.ids(n // 128, n // 128)])),
    Goal("take", "codebook", float16, lambda d, n: (d.values(256), d.ids(256, n // 4))),
    Goal("isinf", "contiguous", float32, _flat, 2, STREAMING),
    Goal("sum", "count", torch.bool, lambda d, n: (d.values(4 * n),), 5, STREAMING),
    *(Goal(op, "contiguous", dtype, arguments, share_of_copy=STREAMING)
      for op, arguments in (("exp", _flat), ("fast_log1p", _flat), ("add.Tensor", _pair),
                            ("div.Tensor", _pair), ("sum", _flat), ("dot", _pair))
      for dtype in (float32, bfloat16)),
    *(Goal("cast", f"to {dtype_name(to)}", dtype, _matrix(to), share_of_copy=STREAMING)
      for dtype, to in ((float32, bfloat16), (uint8, float32), (bfloat16, float8_e4m3fn))),
    *(Goal(op, f"dimension {dim}", dtype, _matrix([dim]), share_of_copy=STREAMING)
      for op, dtype in (("sum.dim_IntList", float32), ("mean.dim", float16), ("flip", float16))
      for dim in (0, 1)),
    Goal("add.Tensor", "bias", float16, lambda d, n: (d.values(n // ROW, ROW), d.values(ROW))),
    Goal("add.Tensor", "odd rows", float16,
         lambda d, n: (d.values(n // 1001, 1001), d.values(1001))),
    Goal("add.Tensor", "transposed", float32,
         lambda d, n: (d.values(n // ROW, ROW), d.values(ROW, n // ROW).t())),
    Goal("mul.Tensor", "by a mask", float32, lambda d, n: (d.values(n), d.mask(0.5, n))),
    Goal("sum.dim_IntList", "triples", int32, lambda d, n: (d.values(n // 3, 3), [1])),
    Goal("reshape", "transposed", float32, lambda d, n: (d.values(ROW, n // ROW).t(), [-1])),
    Goal("cat", "columns", float16,
         lambda d, n: ([d.values(n // ROW, ROW // 2) for _ in range(2)], 1)),
)
# fmt: on


def _copy_rate(elements: int, device: torch.device, budget: float) -> float:
    source = torch.ones(elements, device=device)
    target = torch.empty_like(source)
    (seconds,) = median_seconds([lambda: target.copy_(source)], device, budget)
    return 2 * source.nbytes / seconds


def _bytes_moved(call: Call) -> int:
    result = call.with_own_target().on_bten()()
    return sum(tensor.nbytes for tensor in tensors_in((call.args, result)))


def _row(goal: Goal, options: argparse.Namespace, copy_rate: float) -> row_log.Fields:
    device = options.device
    fault = difference(goal.call(min(options.elements, CHECKED_ELEMENTS), device), device)
    call = goal.call(options.elements, device)
    measured = replace(times(call, device, options.seconds), mismatch=fault)
    rate = _bytes_moved(call) / measured.bten_seconds
    fast_enough = measured.speedup is None or measured.speedup >= goal.speedup
    return report.row_as_dict(goal.label.with_result(measured)) | {
        "gb_per_second": rate / 1e9,
        "share_of_copy": rate / copy_rate,
        "target": {"speedup": goal.speedup, "share_of_copy": goal.share_of_copy},
        "meets_target": fast_enough and rate / copy_rate >= goal.share_of_copy,
    }


def main() -> int:
    parser = row_log.parser(__doc__, seconds=0.2)
    parser.add_argument("--elements", type=int, default=1 << 26, help="in a typical operand")
    options = row_log.parse(parser)

    copy_rate = _copy_rate(options.elements, options.device, options.seconds)
    jobs = [(goal.label, partial(_row, goal, options, copy_rate)) for goal in GOALS]
    rows = row_log.measured(jobs, options)
    return row_log.print_json(rows, options, copy_gb_per_second=copy_rate / 1e9)


if __name__ == "__main__":
    sys.exit(main())
