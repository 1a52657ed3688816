"""What a program is, and how its two sides are compared and timed."""

import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import torch
from torch import Tensor, nn

import bten

_MIN_ROUNDS = 3

Step = Callable[[], Sequence[Tensor]]  # does one unit of work, and returns what it computed


@dataclass(frozen=True)
class Side:
    build: Callable[[], Step]
    context: Callable[[], AbstractContextManager[object]] = nullcontext


@dataclass(frozen=True)
class Program:
    name: str
    workload: str
    without_bten: Side
    with_bten: Side
    target: float  # the speed-up aimed for
    tolerance: float  # on the relative error of each floating result


def drop_in(
    build: Callable[[], Step], workload: str, target: float, tolerance: float = 1e-4
) -> Program:
    """An eager program, as it is and under `bten.enabled()`."""
    sides = Side(build), Side(build, bten.enabled)
    return Program(build.__name__, workload, *sides, target, tolerance)


def compiled(build: Callable[[str], Step], workload: str, target: float) -> Program:
    """A program that takes the name of a `torch.compile` backend."""
    sides = Side(lambda: build("inductor")), Side(lambda: build("bten"))
    return Program(build.__name__, workload, *sides, target, 1e-4)


def training(
    model: nn.Module, optimizer: torch.optim.Optimizer, loss: Callable[[], Tensor]
) -> Step:
    """A step of the usual training loop, whose results are the loss and the gradients."""

    def step() -> list[Tensor]:
        optimizer.zero_grad()
        value = loss()
        torch.autograd.backward(value)
        optimizer.step()
        return [value.detach(), *(p.grad for p in model.parameters() if p.grad is not None)]

    return step


@dataclass(frozen=True)
class Outcome:
    seconds_without: float
    seconds_with: float
    error: float

    @property
    def speedup(self) -> float:
        return self.seconds_without / self.seconds_with


def relative_error(got: Tensor, want: Tensor) -> float:
    """Zero for equal tensors; infinite if they differ in more than floating values."""
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return torch.inf
    if torch.equal(got, want):
        return 0.0
    if not want.is_floating_point():
        return torch.inf
    error = torch.dist(got.double(), want.double()) / torch.linalg.vector_norm(want.double())
    return float(error.nan_to_num(nan=torch.inf, posinf=torch.inf))


def _run(side: Side, step: Step) -> tuple[float, Sequence[Tensor]]:
    with side.context():
        started = time.perf_counter()
        results = step()
        return time.perf_counter() - started, results


def _start(side: Side) -> tuple[Step, Sequence[Tensor]]:
    """Each side gets its own model and data, from the same seed."""
    torch.manual_seed(0)
    step = side.build()
    return step, _run(side, step)[1]


def measure(program: Program, budget: float) -> Outcome:
    """Compare the sides' first steps, then time them in turns, so that both meet the same noise."""
    sides = program.without_bten, program.with_bten
    steps, (wanted, got) = zip(*map(_start, sides), strict=True)
    error = max(relative_error(*pair) for pair in zip(got, wanted, strict=True))

    rounds: list[list[float]] = []
    deadline = time.perf_counter() + budget
    while len(rounds) < _MIN_ROUNDS or time.perf_counter() < deadline:
        rounds.append([_run(*pair)[0] for pair in zip(sides, steps, strict=True)])
    without, with_ = map(statistics.median, zip(*rounds, strict=True))
    return Outcome(without, with_, error)
