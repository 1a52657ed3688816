"""Run bten's operators beside aten's, or describe this installation."""

import argparse
import sys
from collections.abc import Sequence

import torch
from rich.console import Console
from rich.progress import track

from bten._check import report
from bten._check.measure import measure
from bten._check.workloads import WORKLOADS
from bten._dtypes import DTYPES, dtype_name
from bten._ops import untyped_ops

_DTYPE_NAMED = {dtype_name(dtype): dtype for dtype in DTYPES}
_OPERATORS = sorted({workload.name for family in WORKLOADS.values() for workload in family})
_SECONDS_PER_ROW = 0.25
_SECONDS_IN_ALL = 15.0


class UsageError(Exception):
    """The arguments ask for something that cannot be run here."""


def _available_device(name: str) -> torch.device:
    try:
        device = torch.device(name)
    except RuntimeError:
        raise UsageError(f"{name!r} is not a device; use cpu, cuda or cuda:N") from None
    if device.type == "cpu":
        return device
    if device.type != "cuda":
        raise UsageError(f"bten has no kernels for {name}; use cpu, cuda or cuda:N")
    if (device.index or 0) >= torch.cuda.device_count():
        raise UsageError(f"{name} is absent: torch sees {torch.cuda.device_count()} CUDA devices")
    if not untyped_ops._has_cuda():
        raise UsageError("this build of bten has no CUDA kernels; rebuild it with BTEN_CUDA=1")
    torch.cuda.set_device(device.index or 0)
    return device


def _check(options: argparse.Namespace) -> int:
    device = _available_device(options.device)
    selected = [
        (family, workload, dtype)
        for family, workloads in WORKLOADS.items()
        for workload in workloads
        for dtype in [_DTYPE_NAMED[name] for name in options.dtype] or [workload.dtype]
        if workload.name in (options.op or _OPERATORS) and dtype in workload.takes
    ]
    if not selected:
        raise UsageError(f"{', '.join(options.op)} cannot take {', '.join(options.dtype)}")

    budget = min(_SECONDS_PER_ROW, _SECONDS_IN_ALL / len(selected))
    # A bar that refreshed itself would do so from a thread that competes with the kernels.
    progress = track(
        selected, "Checking", console=Console(stderr=True), transient=True, auto_refresh=False
    )
    rows = []
    for family, workload, dtype in progress:
        measured = measure(workload.call(dtype, device), device, budget)
        op = workload.op.partition(".")[0]
        rows.append(report.Row(family, op, workload.purpose, dtype_name(dtype), measured))

    if options.json:
        results = [report.row_as_dict(row) for row in rows]
        report.print_json(environment=report.environment(), device=str(device), results=results)
    else:
        report.print_rows(rows, device)
    return int(any(row.measured.mismatch for row in rows))


def _info(options: argparse.Namespace) -> int:
    if options.json:
        report.print_json(environment=report.environment())
    else:
        report.print_environment()
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bten", description=__doc__)
    commands = parser.add_subparsers(required=True, dest="command")

    check = commands.add_parser(
        "check",
        help="compare results and times with aten's",
        description="Run each operator beside aten on realistic inputs. Exits 1 on a mismatch.",
    )
    check.set_defaults(run=_check)
    for flag, choices, meaning in (
        ("--op", _OPERATORS, "only these operators, in place or not"),
        ("--dtype", list(_DTYPE_NAMED), "these dtypes, instead of each workload's usual one"),
    ):
        check.add_argument(
            flag,
            nargs="+",
            action="extend",
            default=[],
            choices=choices,
            metavar="NAME",
            help=f"{meaning}: %(choices)s",
        )
    check.add_argument("--device", default="cpu", help="cpu (the default), cuda or cuda:N")

    info = commands.add_parser("info", help="show versions, instruction set, threads and CUDA")
    info.set_defaults(run=_info)
    for command in (check, info):
        command.add_argument("--json", action="store_true", help="print JSON instead of a table")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    try:
        return int(options.run(options))
    except UsageError as error:
        parser.error(str(error))


if __name__ == "__main__":
    sys.exit(main())
