"""Time every path of the GPU's floating scatter-add on the same operands, beside aten's atomics.

The shapes lie on both sides of each threshold in csrc/cuda/tuning.h, so one run can set them.
"""

import argparse
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import row_log
import torch
from rich.console import Console
from rich.table import Table

from bten._check import report
from bten._check.call import Call
from bten._check.measure import difference, times
from bten._check.workloads import Data
from bten._dtypes import dtype_name

VARIABLE = "BTEN_CUDA_SCATTER_ADD"
CHOSEN = "chosen"  # whichever path bten takes when the variable is empty
# For larger calls, the oracle would take longer than all the timing.
MOST_CHECKED_TERMS = 1 << 20


def _shared_bytes() -> int:
    """What a block of the `small` or the `shared` path keeps in shared memory."""
    header = Path(__file__).parents[1] / "csrc/cuda/indexing/scatter_path.h"
    (number,) = re.findall(r"kSharedScatterBytes = (\d+);", header.read_text())
    return int(number)


@dataclass(frozen=True)
class Shape:
    entries: int
    rows: int
    width: int = 1
    dtype: torch.dtype = torch.float32
    is_skewed: bool = False

    def __str__(self) -> str:
        skew = " by Zipf's law" * self.is_skewed
        return f"{self.entries} into {self.rows} x {self.width}{skew}"

    def paths(self) -> list[str]:
        """Those that can be forced. Asking for any other would time the chosen one again."""
        room, entry_bytes, sum_bytes = _shared_bytes(), 8, max(self.dtype.itemsize, 4)
        small = ["small"] * (self.entries * entry_bytes <= room)
        shared = ["shared"] * (self.rows * self.width * sum_bytes <= room)
        return [CHOSEN, *small, *shared, "lists", "sort"]

    def call(self, device: torch.device) -> Call:
        d = Data(self.dtype, device, draws_on=device)
        index = (d.popular_ids if self.is_skewed else d.ids)(self.rows, self.entries)
        table, terms = (d.values(count, self.width) for count in (self.rows, self.entries))
        return Call("index_add_", (table, 0, index, terms))


MILLION = 1 << 20
SHAPES = (
    # The number of entries, from one launch up to lists that leave the cache.
    *(Shape(entries, rows, width) for entries in (256, 1024, 4096) for rows, width in
      ((1024, 1), (50_000, 1), (50_000, 64))),
    *(Shape(entries, entries) for entries in (16_384, MILLION, 4 * MILLION, 16 * MILLION)),
    # The size of the table, and so the load on each destination.
    *(Shape(MILLION, rows) for rows in (16, 1024, 8192, 16_384, 65_536)),
    *(Shape(MILLION // 4, rows, 64) for rows in (16, 1024, 4096, 16_384)),
    # The width of a row.
    *(Shape(MILLION // 4, 256, width) for width in (4, 16, 32)),
    *(Shape(MILLION, MILLION, width) for width in (4, 16, 64)),
    Shape(MILLION, MILLION, 128, torch.bfloat16),
    # Hot destinations under a low mean load.
    *(Shape(MILLION, 100_000, width, is_skewed=True) for width in (1, 64)),
)  # fmt: skip


def _row(
    label: report.Label, shape: Shape, path: str, options: argparse.Namespace
) -> row_log.Fields:
    os.environ[VARIABLE] = "" if path == CHOSEN else path
    shape = replace(
        shape, entries=min(shape.entries, options.most), rows=min(shape.rows, options.most)
    )
    # Shrinking both keeps the load on a destination, and every path that could be forced.
    shrink = -(-shape.entries * shape.width // MOST_CHECKED_TERMS)
    checked = replace(shape, entries=shape.entries // shrink, rows=max(shape.rows // shrink, 1))
    fault = difference(checked.call(options.device), options.device)
    measured = times(shape.call(options.device), options.device, options.seconds)
    return report.row_as_dict(label.with_result(replace(measured, mismatch=fault)))


def _jobs(options: argparse.Namespace) -> Iterator[row_log.Job]:
    for shape in SHAPES:
        for path in shape.paths():
            workload = f"{shape}: {path}"
            label = report.Label("scatter paths", "index_add_", workload, dtype_name(shape.dtype))
            yield label, partial(_row, label, shape, path, options)


def _print_side_by_side(rows: list[row_log.Fields]) -> None:
    def microseconds(row: row_log.Fields, side: str) -> str:
        return f"{(row[f'{side}_graph_seconds'] or row[f'{side}_seconds']) * 1e6:.1f}"

    shapes: dict[str, dict[str, str]] = {}
    for row in (row for row in rows if "error" not in row):
        shape, _, path = row["workload"].partition(": ")
        cells = shapes.setdefault(f"{shape}, {row['dtype']}", {"aten": microseconds(row, "aten")})
        cells[path] = microseconds(row, "bten")
    columns = ("aten", CHOSEN, "small", "shared", "lists", "sort")
    table = Table("entries into rows x width", *columns, title="Microseconds for each call")
    for shape, cells in shapes.items():
        table.add_row(shape, *(cells.get(column, "") for column in columns))
    Console(stderr=True, width=130).print(table)


def main() -> int:
    parser = row_log.parser(__doc__, seconds=0.04)
    parser.add_argument(
        "--most", type=int, default=sys.maxsize, help="entries or rows, for a trial"
    )
    options = row_log.parse(parser)
    rows = row_log.measured(_jobs(options), options)
    _print_side_by_side(rows)
    return row_log.print_json(rows, options)


if __name__ == "__main__":
    sys.exit(main())
