"""Time whole programs without bten and with it, each side in its own process.

The first baseline is the program as it comes, and the second has malloc keep freed memory, so that
it takes no page faults. The eager suites then run under bten.enable(), and the compiled one under
backend="bten". Exits 1 if results disagree; a missed target is only reported.
"""

import argparse
import sys
from importlib import import_module
from typing import Any

import torch
from rich.console import Console
from rich.progress import track

from .apart import before_forking, faults_and_growth, keeping_memory, race
from .printing import print_rows
from .program import Program, worst_error

# Each is a module, imported only when asked for: some need the `bench` extra.
EAGER_SUITES = ("graphs", "plain", "selecting", "dense", "language")
SUITES = (*EAGER_SUITES, "quantising", "compiled")


def _row(program: Program, threads: int, options: argparse.Namespace) -> dict[str, Any]:
    without, with_bten = program.without_bten, program.with_bten
    theirs, keeping, ours = race(
        [without, keeping_memory(without), with_bten], threads, options.seconds
    )
    row = {
        "program": program.name,
        "workload": program.workload,
        "agrees": worst_error(ours.results, theirs.results) <= program.tolerance,
        "ms": ours.seconds * 1e3,
        "speedup": ours.speedup_over(theirs),
        "speedup_without_faults": ours.speedup_over(keeping),
        "target": program.target,
    }
    if options.memory:
        faults, peaks = zip(
            *(faults_and_growth(side, threads) for side in (without, with_bten)), strict=True
        )
        row |= {"faults": faults, "peak_mib": peaks}
    return row


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.programs", description=__doc__)
    parser.add_argument(
        "--suites", nargs="+", choices=SUITES, default=EAGER_SUITES, help="default: the eager ones"
    )
    parser.add_argument("--only", nargs="+", metavar="PROGRAM", help="names within those suites")
    parser.add_argument("--seconds", type=float, default=3, help="of timing for each program")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    parser.add_argument("--memory", action="store_true", help="add both sides' faults and peaks")
    options = parser.parse_args()

    threads = torch.get_num_threads()
    before_forking()
    modules = (import_module(f".{suite}", __package__) for suite in options.suites)
    programs = {program.name: program for module in modules for program in module.PROGRAMS}
    if unknown := [name for name in options.only or () if name not in programs]:
        parser.error(f"no program {unknown[0]!r}; these suites have {', '.join(programs)}")

    names = options.only or list(programs)
    progress = track(names, "Timing", console=Console(stderr=True), auto_refresh=False)
    rows = [_row(programs[name], threads, options) for name in progress]
    print_rows(threads, options.json, results=rows)
    return int(not all(row["agrees"] for row in rows))


if __name__ == "__main__":
    sys.exit(main())
