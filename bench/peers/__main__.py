"""Time every family beside aten, its other spellings, NumPy, Inductor and the memory limit.

Writes JSON and plots, and prints tables. Exits 1 if a result is wrong; a loss is only reported.
"""

import argparse
import json
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

from rich.console import Console

from . import plots, tables
from .race import race_all
from .results import PEERS, Result

# The libraries read these once, so each setup gets a process of its own.
SETUPS: dict[str, dict[str, str]] = {
    "default": {},
    "one-thread": {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
    "avx2": {
        "BTEN_CPU_ISA": "avx2",
        "ATEN_CPU_CAPABILITY": "avx2",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
        "ONEDNN_MAX_CPU_ISA": "AVX2",
        "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
        # From a shared cache, Inductor would reuse code for wider vectors, and get wrong values.
        "TORCHINDUCTOR_CACHE_DIR": str(Path("build/inductor-avx2").resolve()),
    },
    "aten-huge-pages": {"THP_MEM_ALLOC_ENABLE": "1"},
}


def _run(name: str, options: argparse.Namespace) -> list[Result]:
    # An idle OpenBLAS thread would otherwise spin through the next side's turn.
    variables = {"OPENBLAS_THREAD_TIMEOUT": "4", **SETUPS[name]}
    with patch.dict(os.environ, variables), ProcessPoolExecutor(1, get_context("spawn")) as child:
        measured = child.submit(race_all, options.only, options.peers, options.seconds).result()
    (options.to / f"{name}.json").write_text(json.dumps(measured, indent=1) + "\n")
    results = [Result(row) for row in measured["results"]]
    if not options.only:
        plots.workloads(results, options.to / f"{name}-workloads.png")
        plots.sweeps(results, options.to / f"{name}-sweeps.png")
    return results


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.peers", description=__doc__)
    parser.add_argument("--setups", nargs="+", choices=SETUPS, default=list(SETUPS))
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument("--only", default="", metavar="REGEX", help="families or cases; no plots")
    parser.add_argument("--seconds", type=float, default=0.3, help="of timing for each case")
    parser.add_argument("--to", type=Path, default="build/bench", metavar="FOLDER")
    options = parser.parse_args()
    options.to.mkdir(parents=True, exist_ok=True)

    console, wrong = Console(highlight=False, markup=False, width=200), []
    for name in options.setups:
        results = _run(name, options)
        for table in (tables.cases, tables.families, tables.bandwidth):
            console.print(table(name, results))
        wrong += [f"{name}, {r['case']}: {r['mismatch']}" for r in results if r["mismatch"]]
    console.print(*wrong, sep="\n")
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main())
