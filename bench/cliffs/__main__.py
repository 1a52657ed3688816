"""Search for calls that `bten.enable()` slows down, and group them by kind.

Only a call that takes aten over 20 microseconds is judged. Exits 1 if one is confirmed under 0.7x,
or if more than 1% of all are under 0.9x.
"""

import argparse
import re
import secrets
import statistics
import sys
import warnings
from collections import defaultdict
from dataclasses import asdict

import torch
from rich import box
from rich.console import Console
from rich.progress import track
from rich.table import Table
from tools.memory import keep_freed_memory

from bten._check import report

from .search import CLIFF, LOSS, Search, Timed, losses_of, passes


def _print(title: str, results: list[Timed]) -> None:
    kinds: dict[str, list[Timed]] = defaultdict(list)
    for each in losses_of(results):
        kinds[f"{each.operator}: {each.traits or 'contiguous'}"].append(each)
    table = Table("kind", "call", "aten µs", "speed-up", "arguments", box=box.SIMPLE_HEAD)
    for kind, losses in kinds.items():
        for each in losses:
            figures = str(each.number), f"{each.aten_seconds * 1e6:.0f}", f"{each.speedup:.2f}x"
            table.add_row(kind if each is losses[0] else "", *figures, each.description)
    speedups = [each.speedup for each in results if each.is_judged]
    Console(highlight=False, markup=False).print(
        *[table] * bool(kinds),
        f"{title}: {len(results)} calls, {len(speedups)} judged,",
        f"mean {statistics.geometric_mean(speedups or [1]):.2f}x,",
        ", ".join(f"{sum(s < limit for s in speedups)} under {limit}x" for limit in (LOSS, CLIFF)),
    )


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.cliffs", description=__doc__)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="default: fresh")
    parser.add_argument("--calls", type=int, default=2000)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, torch.get_num_threads()])
    parser.add_argument("--elements", type=int, nargs=2, default=[1, 10**7], metavar="N")
    parser.add_argument("--only", default="", metavar="REGEX", help="names of operators")
    parser.add_argument("--again", type=int, nargs="+", metavar="CALL", help="time just these")
    parser.add_argument("--json", action="store_true", help="print every call as JSON")
    options = parser.parse_args()

    keep_freed_memory()
    warnings.simplefilter("ignore", UserWarning)  # torch calls some of these operators beta
    search = Search(options.seed, *options.elements)
    numbers = options.again or range(options.calls)
    chosen = [number for number in numbers if re.search(options.only, search.operator(number))]
    results: dict[int, list[Timed]] = {}
    for threads in options.threads:
        torch.set_num_threads(threads)
        title = f"Seed {options.seed}, threads {threads}"
        progress = track(chosen, title, console=Console(stderr=True), auto_refresh=False)
        results[threads] = [search.timed(number) for number in progress]
        if not options.json:
            _print(title, results[threads])
    if options.json:
        rows = [{"threads": n, **asdict(each)} for n in results for each in results[n]]
        report.print_json(seed=options.seed, results=rows)
    return int(not all(map(passes, results.values())))


if __name__ == "__main__":
    sys.exit(main())
