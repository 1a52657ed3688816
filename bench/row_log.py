"""The command line of the GPU benchmarks, which log each row as it is measured.

A crash or a sticky CUDA error ends the process. Run again with the same log, it goes on at the
next row, so the fault costs one row.
"""

import argparse
import json
import sys
from collections.abc import Callable, Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from bten._check import report
from bten._check.measure import runs_without_error

Fields = dict[str, Any]
Job = tuple[report.Label, Callable[[], Fields]]


def parser(description: str | None, seconds: float) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--seconds", type=float, default=seconds, help="of timing for each row")
    parser.add_argument("--log", type=Path, help="add each row here, and skip those it holds")
    return parser


def parse(parser: argparse.ArgumentParser) -> argparse.Namespace:
    options = parser.parse_args()
    if options.device.type == "cuda":
        torch.cuda.set_device(options.device.index or 0)  # events and graphs follow it
    return options


def _logged(log: Path | None) -> dict[report.Label, Fields]:
    """The last line for each row."""
    rows = map(json.loads, log.read_text().splitlines() if log and log.exists() else [])
    return {report.Label.of(row): row for row in rows}


def _append(log: Path | None, row: Fields) -> None:
    if log:
        with log.open("a") as file:
            file.write(json.dumps(row) + "\n")


def measured(jobs: Iterable[Job], options: argparse.Namespace) -> list[Fields]:
    rows = _logged(options.log)
    for label, measure in jobs:
        if label in rows:
            continue
        _append(options.log, asdict(label) | {"error": "the process ended during this row"})
        try:
            rows[label] = measure()
        except Exception as error:
            rows[label] = report.failure_as_dict(label, error)
        _append(options.log, rows[label])
        print(json.dumps(rows[label]), file=sys.stderr)
        if torch.cuda.is_initialized() and not runs_without_error(torch.cuda.synchronize):  # type: ignore[no-untyped-call]
            sys.exit("The GPU is unusable in this process.")
    return list(rows.values())


def print_json(rows: list[Fields], options: argparse.Namespace, **about: Any) -> int:
    """Gives 1 if a row is wrong or could not be measured."""
    report.print_json(
        device=str(options.device),
        **about,
        results=[row for row in rows if "error" not in row],
        errors=[row for row in rows if "error" in row],
    )
    return int(not all(row.get("agrees") for row in rows))
