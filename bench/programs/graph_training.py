"""Time training steps of graph networks on aten and with bten.pyg, and compare their memory.

Each side has a process of its own. The second baseline has malloc keep freed memory, and the third
also hands the layers a prebuilt sparse matrix, where they take one. Exits 1 if results disagree; a
missed target is only reported.
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import bten

from . import graphs
from .apart import before_forking, faults_and_growth, keeping_memory, race
from .printing import print_rows
from .program import Side, Step, worst_error

_TOLERANCE = 1e-3  # a sum that rounds otherwise can tip a ReLU or a maximum
_TARGETS: dict[Callable[[], Step], float] = {
    graphs.gcn: 4,
    graphs.link_prediction: 5,
    graphs.graphsage_max: 3,
    graphs.graphsage: 2.5,
    graphs.gat: 2.5,
    graphs.gin: 1.6,
}
_MEMORY_TARGET = 1 / 3
_TAKE_A_MATRIX = (graphs.gcn, graphs.graphsage, graphs.graphsage_max)
_BOTH = [bten.enable, bten.pyg.enable]


def _row(build: Callable[..., Step], threads: int, budget: float) -> dict[str, Any]:
    sides = [Side(build, _BOTH), Side(build), keeping_memory(Side(build))]
    if build in _TAKE_A_MATRIX:
        sides.append(keeping_memory(Side(partial(build, as_matrix=True))))
    ours, theirs, keeping, *sparse = race(sides, threads, budget)
    return {
        "program": build.__name__,
        "agrees": worst_error(ours.results, theirs.results) <= _TOLERANCE,
        "ms": ours.seconds * 1e3,
        "speedup": ours.speedup_over(theirs),
        "speedup_without_faults": ours.speedup_over(keeping),
        "over_sparse_matrix": ours.speedup_over(sparse[0]) if sparse else None,
        "target": _TARGETS[build],
    }


def _memory(threads: int) -> dict[str, float]:
    build = graphs.gcn_of_20_edges_a_node
    aten, fused = (faults_and_growth(Side(build, each), threads)[1] for each in ([], _BOTH))
    return {"aten_mib": aten, "bten_mib": fused, "share": fused / aten, "target": _MEMORY_TARGET}


def main() -> int:
    names = [*(build.__name__ for build in _TARGETS), "memory"]
    parser = argparse.ArgumentParser(prog=f"python -m {__spec__.name}", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--seconds", type=float, default=10, help="of timing for each program")
    parser.add_argument("--threads", type=int, default=2, help="default: 2")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    options = parser.parse_args()

    before_forking()
    memory = [_memory(options.threads)] if "memory" in options.only else []
    chosen = [build for build in _TARGETS if build.__name__ in options.only]
    rows = [_row(build, options.threads, options.seconds) for build in chosen]
    print_rows(options.threads, options.json, results=rows, memory=memory)
    return int(not all(row["agrees"] for row in rows))


if __name__ == "__main__":
    sys.exit(main())
