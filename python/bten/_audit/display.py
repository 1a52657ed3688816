"""An audit's report as people read it."""

from __future__ import annotations

import linecache
import shlex
from typing import IO, TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table

from bten._check.table import speedup_cell

if TYPE_CHECKING:
    from bten._audit.report import AuditReport, Finding, OperatorTotals

_LEFT_SHOWN = 5


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """rich would redirect standard output and exit."""
        raise BrokenPipeError


def _counted(count: int, singular: str, plural: str) -> str:
    return f"{count} {singular if count == 1 else plural}"


def _cells(name: str, totals: OperatorTotals) -> list[str]:
    difference = f"{totals.largest_difference:.2g}"
    return [
        name,
        " ".join(sorted(dtype.removeprefix("float8_") for dtype in totals.dtypes)),
        str(totals.calls),
        f"{totals.aten_seconds * 1e3:.2f}",
        f"{totals.bten_seconds * 1e3:.2f}",
        speedup_cell(totals.speedup),
        f"[bold red]{difference} ![/]" if totals.mismatches else difference,
    ]


def _table(operators: dict[str, OperatorTotals]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1), show_edge=False, pad_edge=False)
    table.add_column("operator", no_wrap=True)
    table.add_column("dtypes")
    for heading in ("calls", "aten ms", "bten ms", "speed-up", "max diff"):
        table.add_column(heading, justify="right", no_wrap=True)
    for name, totals in sorted(operators.items(), key=lambda item: -item[1].aten_seconds):
        if totals.calls:
            table.add_row(*_cells(name, totals))
    return table


def _details(finding: Finding) -> list[str]:
    source, worst = finding.source, finding.worst
    lines = [linecache.getline(source.line.file, source.line.number).strip()]
    if source.library_line:
        lines.append(f"by way of {source.library_line}")
    lines.append(worst.detail + (f", by up to {worst.largest:.2g}" if worst.largest else ""))
    if worst.nearer:
        lines.append(
            f"{worst.nearer} is nearer the float64 result: "
            f"aten is off by {worst.aten_error:.2g}, bten by {worst.bten_error:.2g}"
        )
    if finding.saved:
        lines.append(f"replay: python -m bten replay {shlex.quote(finding.saved)}")
    return [line for line in lines if line]


def _print_finding(console: Console, finding: Finding) -> None:
    source, calls = finding.source, _counted(finding.calls, "call", "calls")
    label, style = ("MISMATCH", "bold red") if finding.worst.mismatch else ("Differs", "bold")
    gradient = f" in {source.backward_of}" if source.backward_of else ""
    heading = f"{label}: {finding.operator}{gradient} at {source.line} ({finding.dtype}, {calls})"
    console.print(heading, style=style, markup=False, soft_wrap=True)
    for line in _details(finding):
        console.print(f"    {line}", markup=False, soft_wrap=True)
    console.print()


def _summary(report: AuditReport) -> list[str]:
    calls, left, differing, mismatches = (
        sum(getattr(totals, count) for totals in report.operators.values())
        for count in ("calls", "left_to_aten", "differing", "mismatches")
    )
    lines = [
        f"{_counted(calls, 'call', 'calls')} compared: {calls - differing} identical, "
        f"{differing - mismatches} different as documented, "
        f"{_counted(mismatches, 'mismatch', 'mismatches')}."
    ]
    if left:
        lines.append(f"The drop-in leaves {_counted(left, 'other call', 'other calls')} to aten.")
    if report.unlisted:
        lines.append(f"{report.unlisted} of the differing calls are from lines not listed.")
    lines.append(
        f"Projected for the whole program: {report.aten_seconds:.3g} s on aten, "
        f"{report.bten_seconds:.3g} s on bten ({report.speedup:.2f}x)."
    )
    lines.append("That is an estimate; `python -m bten compare` measures it.")
    return lines


def _slowest_left(report: AuditReport) -> list[str]:
    lines = [
        f"    {left.seconds * 1e3:8.2f} ms  {left.operator} at {left.line} "
        f"({', '.join(filter(None, (left.dtype, _counted(left.calls, 'call', 'calls'))))})"
        for left in report.slowest_left[:_LEFT_SHOWN]
    ]
    return ["", "Of what stays with aten, these took the most time:", *lines] if lines else []


def print_report(report: AuditReport, file: IO[str] | None) -> None:
    console = _Console(file=file, highlight=False, emoji=False)
    console.print(_table(report.operators), "")
    for finding in (*report.differences, *report.mismatches):
        _print_finding(console, finding)
    console.print(*_summary(report), *_slowest_left(report), sep="\n", markup=False, soft_wrap=True)
    for warning in report.warnings:
        console.print(f"Warning: {warning}", style="yellow", soft_wrap=True)
