"""Print, as Markdown, which dtypes each operator takes in bten and in aten.

Each cell comes from running the operator's workloads (those of `python -m bten check`) in that
dtype. Exits 1 if one of bten's results disagrees with the oracle.
"""

import argparse
import sys
from collections import defaultdict
from collections.abc import Iterable

import torch
from rich.console import Console
from rich.progress import track

from bten._check.measure import difference, runs_without_error
from bten._check.workloads import WORKLOADS, Workload
from bten._dtypes import DTYPES, dtype_name

BOTH, BTEN_ONLY, REFUSED, WRONG = "✓", "**+**", "-", "**wrong**"
LEGEND = f"{BOTH} bten and aten; {BTEN_ONLY} bten alone, for some or all calls; {REFUSED} refused."
ABBREVIATIONS = {
    "float8_": "",
    "bfloat": "bf",
    "float": "f",
    "complex": "c",
    "uint": "u",
    "int": "i",
}


def heading(dtype: torch.dtype) -> str:
    name = dtype_name(dtype)
    for word, letters in ABBREVIATIONS.items():
        name = name.replace(word, letters)
    return name


def cell(workloads: list[Workload], dtype: torch.dtype, device: torch.device) -> str:
    calls = [workload.call(dtype, device) for workload in workloads]
    if not all(runs_without_error(call.with_own_target().on_bten()) for call in calls):
        return REFUSED
    # The oracle has no answer for a dtype that the workload does not expect to be taken.
    if dtype in workloads[0].takes and any(difference(call, device) for call in calls):
        return WRONG
    in_aten = all(runs_without_error(call.with_own_target().on_aten()) for call in calls)
    return BOTH if in_aten else BTEN_ONLY


def line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cpu")
    device = parser.parse_args().device

    by_operator = defaultdict(list)
    for workloads in WORKLOADS.values():
        for workload in workloads:
            by_operator[workload.name].append(workload)
    rows = {
        name: [cell(workloads, dtype, device) for dtype in DTYPES]
        for name, workloads in track(by_operator.items(), "Running", console=Console(stderr=True))
    }

    print(line(["Operator", *map(heading, DTYPES)]))
    print(line(["---", *[":-:"] * len(DTYPES)]))
    for name, cells in rows.items():
        print(line([f"`{name}`", *cells]))
    print(f"\n{LEGEND} Run with torch {torch.__version__} on {device.type}.")
    return int(any(WRONG in cells for cells in rows.values()))


if __name__ == "__main__":
    sys.exit(main())
