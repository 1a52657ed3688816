"""Print, as Markdown, the dtypes that bten's operators refuse.

It runs each workload of `python -m bten check` in every dtype, and lists those that raise.
Exits 1 if one of bten's results disagrees with the oracle.
"""

import argparse
import sys
from collections import defaultdict

import torch
from rich.console import Console
from rich.progress import track

from bten._check.measure import difference, runs_without_error
from bten._check.workloads import WORKLOADS, Workload
from bten._dtypes import COMPLEX, DTYPES, FLOAT8, FLOATS, INTEGERS, dtype_name

_KINDS = {"integers": INTEGERS, "real floats": FLOATS, "float8": FLOAT8, "complex": COMPLEX}


def _in_words(dtypes: list[torch.dtype]) -> str:
    words = []
    for name, kind in _KINDS.items():
        if set(kind) <= set(dtypes):
            words.append(name)
            dtypes = [each for each in dtypes if each not in kind]
    return ", ".join([*map(dtype_name, dtypes), *words])


def _is_taken(workload: Workload, dtype: torch.dtype, device: torch.device) -> bool:
    call = workload.call(dtype, device)
    if not runs_without_error(call.with_own_target().on_bten()):
        return False
    # The oracle has no answer for a dtype that the workload does not expect to be taken.
    if dtype in workload.takes and (fault := difference(call, device)):
        sys.exit(f"{workload.name}, {dtype_name(dtype)}: {fault}")
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cpu")
    device = parser.parse_args().device

    workloads = [each for family in WORKLOADS.values() for each in family]
    refusing: dict[str, dict[str, None]] = defaultdict(dict)
    for each in track(workloads, "Running", console=Console(stderr=True)):
        if refused := [dtype for dtype in DTYPES if not _is_taken(each, dtype, device)]:
            refusing[_in_words(refused)][f"`{each.name}`"] = None
    print("| Refused | By |\n|---|---|")
    for dtypes, operators in refusing.items():
        print(f"| {dtypes} | {', '.join(operators)} |")


if __name__ == "__main__":
    main()
