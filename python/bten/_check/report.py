"""What the command line prints: tables for people, JSON for programs."""

import json
import platform
import statistics
from dataclasses import asdict, dataclass
from typing import Any

import torch
from rich import box
from rich.console import Console
from rich.table import Table

import bten
from bten._check.measure import Measurement
from bten._ops import untyped_ops

# Raised when a field of the JSON output is removed or changes its meaning.
FORMAT_VERSION = 1
_NO_KERNEL = "-"


@dataclass(frozen=True)
class Row:
    family: str
    op: str
    workload: str
    dtype: str
    measured: Measurement


def environment() -> dict[str, Any]:
    return {
        "bten": bten.__version__,
        "torch": str(torch.__version__),
        "python": platform.python_version(),
        "machine": platform.machine(),
        "instruction_set": untyped_ops._cpu_isa(),
        "supported_instruction_sets": untyped_ops._supported_cpu_isas(),
        "threads": torch.get_num_threads(),
        "cuda_kernels_built": untyped_ops._has_cuda(),
        "cuda_of_torch": torch.version.cuda,
        "cuda_devices": [torch.cuda.get_device_name(i) for i in range(torch.cuda.device_count())],
    }


def print_json(**fields: Any) -> None:
    print(json.dumps({"format_version": FORMAT_VERSION, **fields}, indent=2))


def row_as_dict(row: Row) -> dict[str, Any]:
    fields, measured = asdict(row), row.measured
    fields |= fields.pop("measured")
    return fields | {"agrees": measured.mismatch is None, "speedup": measured.speedup}


def _in_words(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return (", ".join(value) if isinstance(value, list) else str(value or "")) or "none"


def print_environment() -> None:
    table = Table.grid(padding=(0, 2))
    for name, value in environment().items():
        table.add_row(name.replace("_", " "), _in_words(value))
    Console(highlight=False).print(table)


def speedup_cell(speedup: float | None) -> str:
    return "" if speedup is None else f"[{'yellow' if speedup < 1 else 'bold'}]{speedup:.1f}x[/]"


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


def _summary(rows: list[Row]) -> str:
    agreeing = sum(row.measured.mismatch is None for row in rows)
    summary = f"{agreeing} of {len(rows)} results agree."
    speedups = [row.measured.speedup for row in rows if row.measured.speedup]
    if speedups:
        summary += f" Geometric mean speed-up: {statistics.geometric_mean(speedups):.1f}x."
    if len(speedups) < len(rows):
        summary += f"\n{_NO_KERNEL}: aten has no kernel; the result was checked in a wider dtype."
    return summary


def print_rows(rows: list[Row], device: torch.device) -> None:
    if device.type == "cpu":
        where = f"the CPU ({untyped_ops._cpu_isa()}, {torch.get_num_threads()} threads)"
    else:
        where = torch.cuda.get_device_name(device)
    # Unpadded, it fits in 80 columns.
    table = Table(
        title=f"bten beside aten on {where}", box=box.SIMPLE_HEAD, padding=0, show_edge=False
    )
    table.add_column("operator", max_width=len("masked_scatter_"), no_wrap=True)
    table.add_column("workload")
    for heading in ("dtype", "agrees"):
        table.add_column(heading, no_wrap=True)
    for heading in ("aten ms", "bten ms", "speed-up"):
        table.add_column(heading, justify="right", no_wrap=True)
    for row in rows:
        table.add_row(*_cells(row))

    console = Console(highlight=False)
    console.print(table, "")
    for row in rows:
        if row.measured.mismatch:
            line = f"{row.op}, {row.workload}, {row.dtype}: {row.measured.mismatch}"
            console.print(line, style="red", markup=False)
    console.print(_summary(rows))
