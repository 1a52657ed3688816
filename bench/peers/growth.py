"""How bten's time and scratch memory grow from the largest size of the sweeps to ten times that."""

import torch
from rich.console import Console

from .cases import BEYOND_CACHE, Case, sweep
from .measuring import extra_bytes, quartiles
from .tables import markdown


def _milliseconds_and_mebibytes(case: Case) -> tuple[float, float]:
    call = case.workload.call(case.workload.dtype, torch.device("cpu"))
    [[_, median, _]] = quartiles([call.on_bten()], range(0), 0)
    return median * 1e3, extra_bytes(call.on_bten(), call.in_place) / (1 << 20)


def _row(small: Case, large: Case) -> list[str]:
    (time, memory), (later_time, later_memory) = map(_milliseconds_and_mebibytes, (small, large))
    figures = time, later_time, later_time / time, memory, later_memory
    return [small.workload.purpose, *(f"{figure:.1f}" for figure in figures)]


if __name__ == "__main__":
    rows = map(_row, *(sweep("elements", (times * BEYOND_CACHE,)) for times in (1, 10)))
    headings = ("Case", "ms", "ms at 10x", "Ratio", "Extra MiB", "Extra MiB at 10x")
    Console().print(markdown("Growth", headings, rows))
