"""The time and the memory that calls take."""

import random
import statistics
import time
from collections.abc import Callable
from typing import Any

from tools.memory import watch_peak

_LEAST_ROUNDS = 5
_LEAST_TURN = 1e-3  # seconds; a shorter call is repeated, so that it meets warm caches and threads
_CONTENDING = 4  # a peer that is this many times behind the best leaves after two rounds

Run = Callable[[], Any]


def _seconds(run: Run, repeats: int) -> float:
    started = time.perf_counter()
    for _ in range(repeats):
        run()
    return (time.perf_counter() - started) / repeats


def quartiles(runs: list[Run], peers: range, budget: float) -> list[list[float]]:
    """The order changes each round, so that no side always inherits the same caches."""
    first = [min(_seconds(run, 1) for _ in range(2)) for run in runs]
    hopeless = _CONTENDING * min((first[i] for i in peers), default=0)
    samples: list[list[float]] = [[] for _ in runs]
    order, shuffler = list(range(len(runs))), random.Random(0)
    deadline = time.perf_counter() + budget
    while len(samples[0]) < _LEAST_ROUNDS or time.perf_counter() < deadline:
        if len(samples[0]) == 2:
            order = [i for i in order if i not in peers or first[i] < hopeless]
        shuffler.shuffle(order)
        for i in order:
            repeats = int(_LEAST_TURN / first[i]) + 1
            if first[i] < 2 * _LEAST_TURN:
                runs[i]()
            samples[i].append(_seconds(runs[i], repeats))
    return [statistics.quantiles(each, method="inclusive") for each in samples]


def extra_bytes(run: Run, in_place: bool) -> int:
    """How far a call raises the resident set, beyond what its result takes."""
    growth = watch_peak()
    result = run()
    return max(0, growth() - (0 if in_place else getattr(result, "nbytes", 0)))
