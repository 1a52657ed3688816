"""What the command line prints: tables for people, JSON for programs."""

import json
import statistics
from dataclasses import asdict, dataclass
from typing import Any

import torch
from rich.console import Console
from rich.text import Text

from bten._check.measure import Measurement
from bten._check.table import print_table, speedup_cell
from bten._check.workloads import Workload
from bten._dtypes import dtype_name
from bten._environment import environment
from bten._ops import untyped_ops

# Raised when a field of the JSON output is removed or changes its meaning.
FORMAT_VERSION = 1
_NO_KERNEL = "-"


@dataclass(frozen=True)
class Label:
    family: str
    op: str
    workload: str
    dtype: str

    @classmethod
    def of(cls, row: dict[str, Any]) -> "Label":
        return cls(row["family"], row["op"], row["workload"], row["dtype"])

    @classmethod
    def of_workload(cls, family: str, workload: Workload, dtype: torch.dtype) -> "Label":
        return cls(family, workload.op.partition(".")[0], workload.purpose, dtype_name(dtype))

    def with_result(self, measured: Measurement) -> "Row":
        return Row(self.family, self.op, self.workload, self.dtype, measured)


@dataclass(frozen=True)
class Row(Label):
    measured: Measurement


def as_json(**fields: Any) -> str:
    """A whole report, which starts with its format and the environment."""
    heading = {"format_version": FORMAT_VERSION, "environment": environment()}
    return json.dumps(heading | fields, indent=2)


def print_json(**fields: Any) -> None:
    print(as_json(**fields))


def row_as_dict(row: Row) -> dict[str, Any]:
    fields, measured = asdict(row), row.measured
    fields |= fields.pop("measured")
    return fields | {
        "agrees": measured.mismatch is None,
        "speedup": measured.speedup,
        "graph_speedup": measured.graph_speedup,
    }


def failure_as_dict(label: Label, error: Exception) -> dict[str, Any]:
    return asdict(label) | {"error": f"{type(error).__name__}: {error}"}


def _cells(row: Row) -> list[str]:
    measured = row.measured
    return [
        row.op,
        row.workload,
        row.dtype.removeprefix("float8_"),
        "[green]yes[/]" if measured.mismatch is None else "[bold red]NO[/]",
        _NO_KERNEL if measured.aten_seconds is None else f"{measured.aten_seconds * 1e3:.3f}",
        f"{measured.bten_seconds * 1e3:.3f}",
        speedup_cell(measured.speedup),
    ]


def _summary(rows: list[Row], errors: int) -> str:
    agreeing = sum(row.measured.mismatch is None for row in rows)
    summary = f"{agreeing} of {len(rows) + errors} results agree."
    speedups = [row.measured.speedup for row in rows if row.measured.speedup]
    if speedups:
        summary += f" Geometric mean speed-up: {statistics.geometric_mean(speedups):.1f}x."
    if len(speedups) < len(rows):
        summary += f"\n{_NO_KERNEL}: aten has no kernel; the result was checked in a wider dtype."
    return summary


def print_rows(rows: list[Row], errors: list[dict[str, Any]], device: torch.device) -> None:
    headings = ["operator", "workload", "dtype", "agrees", "aten ms", "bten ms", "speed-up"]
    if device.type == "cpu":
        where = f"the CPU ({untyped_ops._cpu_isa()}, {torch.get_num_threads()} threads)"
        cells = [_cells(row) for row in rows]
    else:
        where = torch.cuda.get_device_name(device)
        headings.append("in graph")
        cells = [[*_cells(row), speedup_cell(row.measured.graph_speedup)] for row in rows]
    if rows:
        print_table(f"bten beside aten on {where}", headings, cells)

    console = Console(highlight=False, soft_wrap=True)
    console.print()
    for row in (*map(row_as_dict, rows), *errors):
        if fault := row.get("mismatch") or row.get("error"):
            line = f"{row['op']}, {row['workload']}, {row['dtype']}: {fault}"
            console.print(Text(line, style="red"))
    console.print(_summary(rows, len(errors)))
