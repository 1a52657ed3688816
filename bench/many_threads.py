"""Count how the CPU kernels would divide their work among 16 and 64 threads.

Each call is rehearsed: its tasks run one after another on one core, and the nanoseconds that each
takes are its count of work. These are counts and not timings, since no thread waits for another
and none competes for memory. `Total` is all the work over that of one thread. `Longest` is the
longest task of each step over the mean among all the threads. `Serial` is the work outside the
tasks, in microseconds, most of which is the call from Python.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial

import torch
from rich import box
from rich.console import Console
from rich.progress import track
from rich.table import Table
from tools.memory import keep_freed_memory
from torch import Tensor, rand, randint

import bten

_MOST_TOTAL, _MOST_LONGEST = 1.5, 2.0

Run = Callable[[], object]


def _adding(n: int, width: int, rows: int, dtype: torch.dtype, in_order: bool = False) -> Run:
    table, source = torch.zeros(rows, width, dtype=dtype), rand(n // width, width).to(dtype)
    index = randint(rows, (len(source),))
    return partial(bten.index_add_, table, 0, index.sort().values if in_order else index, source)


def _unscaling(n: int) -> Run:
    gradients, flag, scale = list(rand(n // 4096, 4096)), torch.zeros(1), torch.ones(1) * 1.001
    return partial(bten._amp_foreach_non_finite_check_and_unscale_, gradients, flag, scale)


def _halves(*shape: int) -> Tensor:
    return rand(shape).half()


# fmt: off
_CALLS: dict[str, Callable[[int], Run]] = {
    "add rows of 64": lambda n: _adding(n, 64, n // 256, torch.float32),
    "add rows of 8": lambda n: _adding(n, 8, n // 32, torch.float32),
    "add elements": lambda n: _adding(n, 1, n, torch.float32),
    "add sorted elements": lambda n: _adding(n, 1, n // 16, torch.float32, in_order=True),
    "add bfloat16 rows of 64": lambda n: _adding(n, 64, n // 256, torch.bfloat16),
    "count into 1,000 bins": lambda n: _adding(n, 1, 1000, torch.int64),
    "scatter_add along rows": lambda n: partial(
        bten.scatter_add_, rand(n // 64, 64), 1, randint(64, (n // 64, 64)), rand(n // 64, 64)),
    "gather rows of 64": lambda n: partial(
        bten.index_select, rand(n // 64, 64), 0, randint(n // 64, (n // 64,))),
    "masked_select": lambda n: partial(bten.masked_select, rand(n), rand(n) < 0.5),
    "add": lambda n: partial(bten.add, rand(n), rand(n)),
    "sum": lambda n: partial(bten.sum, rand(n)),
    "sum down 768 columns": lambda n: partial(bten.sum, rand(n // 768, 768), [0]),
    "sum down 8 columns": lambda n: partial(bten.sum, rand(n // 8, 8), [0]),
    "amax down 768 columns": lambda n: partial(bten.amax, rand(n // 768, 768), [0]),
    "sort": lambda n: partial(bten.sort, rand(n)),
    "unscale small gradients": _unscaling,
    "deep float16 product": lambda n: partial(
        bten.matmul, _halves(16, n // 16), _halves(n // 16, 16)),
    "tall float16 product": lambda n: partial(
        bten.matmul, _halves(n // 256, 256), _halves(256, 256)),
}
# fmt: on


def _rehearse(run: Run, threads: int) -> tuple[int, list[list[int]]]:
    """Return the work outside the tasks, and that of each task of each step."""
    torch.ops.bten._begin_rehearsal(threads)
    started = time.perf_counter_ns()
    run()
    total = time.perf_counter_ns() - started
    steps = torch.ops.bten._end_rehearsal()
    return total - sum(map(sum, steps)), steps


def _counts(run: Run, threads: int, repeats: int) -> list[str]:
    """Noise only ever adds work, so each count is the least of several."""
    turns = [(_rehearse(run, 1)[0], *_rehearse(run, threads)) for _ in range(repeats)]
    alone, serial = min(turn[0] for turn in turns), min(turn[1] for turn in turns)
    steps = [
        [min(task) for task in zip(*map(sorted, step), strict=True)]
        for step in zip(*(turn[2] for turn in turns), strict=True)
    ]
    shared = sum(map(sum, steps))
    longest = sum(map(max, steps)) * threads / shared if shared else threads
    figures = ((serial + shared) / alone, _MOST_TOTAL), (longest, _MOST_LONGEST)
    cells = [f"[{'yellow' if x > most else 'bold'}]{x:.2f}[/]" for x, most in figures]
    return [*cells, f"{serial / 1000:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[16, 64])
    parser.add_argument("--elements", type=int, default=1 << 22)
    parser.add_argument("--repeats", type=int, default=9)
    options = parser.parse_args()
    keep_freed_memory()
    torch.manual_seed(0)
    headings = (f"{what}, {n}" for n in options.threads for what in ("Total", "Longest", "Serial"))
    table = Table("Call", *headings, box=box.MARKDOWN)
    for name in track(_CALLS, "Counting", console=Console(stderr=True), auto_refresh=False):
        run = _CALLS[name](options.elements)
        table.add_row(
            name, *(cell for n in options.threads for cell in _counts(run, n, options.repeats))
        )
    Console(highlight=False, width=120).print(table)


if __name__ == "__main__":
    main()
