"""Runs each side of a program in a process of its own, so that no two share a heap."""

import multiprocessing
import pickle
import resource
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

import torch
from tools.memory import keep_freed_memory, watch_peak
from torch import Tensor

import bten

from .program import Side, Step

_MIN_ROUNDS, _MIN_TURN_SECONDS = 5, 0.05


@dataclass(frozen=True)
class Ratio:
    """Of two sides' times in the same round: the median over the rounds, and the quartiles."""

    median: float
    low: float
    high: float

    def __str__(self) -> str:
        digits = 0 if self.low >= 10 else 1 if self.low >= 2 else 2
        return f"{self.median:.{digits}f}x ({self.low:.{digits}f}-{self.high:.{digits}f})"


@dataclass(frozen=True)
class Run:
    results: Sequence[Tensor]  # of the first step
    rounds: Sequence[float]  # the seconds of a step in each

    @property
    def seconds(self) -> float:
        return statistics.median(self.rounds)

    def speedup_over(self, other: "Run") -> Ratio:
        ratios = [theirs / ours for theirs, ours in zip(other.rounds, self.rounds, strict=True)]
        low, median, high = statistics.quantiles(ratios, method="inclusive")
        return Ratio(median, low, high)


def _results(step: Step) -> Sequence[Tensor]:
    return [each.detach().to_dense() for each in step()]


def _seconds(step: Step) -> float:
    """A short step is repeated, since the threads of the side before it still spin at first."""
    times: list[float] = []
    while sum(times) < _MIN_TURN_SECONDS:
        started = time.perf_counter()
        step()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def _faults_and_growth(step: Step) -> tuple[float, float]:
    first_steps, later_steps = 2, 3
    bten.empty_cache()
    growth = watch_peak()

    def faults_after(steps: int) -> int:
        for _ in range(steps):
            step()
        return resource.getrusage(resource.RUSAGE_SELF).ru_minflt

    before = faults_after(first_steps)
    return (faults_after(later_steps) - before) / later_steps, growth() / 2**20


def _serve(connection: Connection, side: Side, threads: int) -> None:
    torch.set_num_threads(threads)
    for prepare in side.setup:
        prepare()
    torch.manual_seed(0)
    step = side.build()
    while True:
        connection.send_bytes(pickle.dumps(connection.recv()(step)))


@contextmanager
def _worker(side: Side, threads: int) -> Iterator[Callable[..., Any]]:
    """Yield a function that has the worker apply its argument to the program's step."""
    ours, theirs = multiprocessing.Pipe()
    context = multiprocessing.get_context("fork")
    process = context.Process(target=_serve, args=(theirs, side, threads))
    process.start()
    theirs.close()

    def ask(question: Callable[[Step], object]) -> Any:
        ours.send(question)
        return ours.recv()

    try:
        yield ask
    finally:
        process.kill()
        process.join()


def before_forking() -> None:
    """Call this first. It returns with one thread, since OpenMP's do not survive a fork."""
    torch.set_num_threads(1)
    # An optimizer's first step imports much of torch, which each worker would do again.
    torch.optim.Adam([torch.zeros(1)]).step()


def race(sides: Iterable[Side], threads: int, budget: float) -> list[Run]:
    """The sides take turns, so that all meet the same noise."""
    with ExitStack() as stack:
        workers = [stack.enter_context(_worker(side, threads)) for side in sides]
        results = [ask(_results) for ask in workers]
        rounds: list[list[float]] = []
        deadline = time.perf_counter() + budget
        while len(rounds) < _MIN_ROUNDS or time.perf_counter() < deadline:
            rounds.append([ask(_seconds) for ask in workers])
    return [Run(*each) for each in zip(results, zip(*rounds, strict=True), strict=True)]


def faults_and_growth(side: Side, threads: int) -> tuple[float, float]:
    """The page faults of a step after the second, and the MiB that five steps add to the peak."""
    with _worker(side, threads) as ask:
        faults, growth = ask(_faults_and_growth)
    return faults, growth


def keeping_memory(side: Side) -> Side:
    return Side(side.build, [keep_freed_memory, *side.setup])
