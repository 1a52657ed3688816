"""Print what the drop-in adds to, or takes from, a call on a tiny tensor."""

import timeit
from collections.abc import Callable

import torch
from rich import box
from rich.console import Console
from rich.table import Table

import bten

CALLS_PER_TURN, TURNS = 2000, 40


def microseconds(call: Callable[[], object]) -> float:
    return timeit.timeit(call, number=CALLS_PER_TURN) / CALLS_PER_TURN * 1e6


def main() -> None:
    x, index = torch.rand(8, 8), torch.tensor([1, 2])
    y, mask = x.clone(), x > 0.5
    calls: dict[str, Callable[[], object]] = {
        "x.clone(), left to aten": x.clone,
        "x + x": lambda: x + x,
        "y.add_(x)": lambda: y.add_(x),
        "x.half()": x.half,
        "torch.cat([x, x])": lambda: torch.cat([x, x]),
        "x.sum()": x.sum,
        "x[index]": lambda: x[index],
        "x[mask]": lambda: x[mask],
    }
    table = Table("call", "off µs", "on µs", "difference", box=box.SIMPLE_HEAD)
    for name, call in calls.items():
        off = on = float("inf")
        for _ in range(TURNS):
            off = min(off, microseconds(call))
            with bten.enabled():
                on = min(on, microseconds(call))
        table.add_row(name, f"{off:.2f}", f"{on:.2f}", f"{on - off:+.2f}")
    Console(markup=False).print(table)


if __name__ == "__main__":
    main()
