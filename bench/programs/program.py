"""What a program is, and how the results of its two sides are compared."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

import bten

Step = Callable[[], Sequence[Tensor]]  # does one unit of work, and returns what it computed
Setup = Sequence[Callable[[], object]]  # what a side calls before it builds its program


@dataclass(frozen=True)
class Side:
    build: Callable[[], Step]
    setup: Setup = ()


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
    """An eager program, as it is and under `bten.enable()`."""
    sides = Side(build), Side(build, [bten.enable])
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


def worst_error(got: Sequence[Tensor], want: Sequence[Tensor]) -> float:
    return max(relative_error(*pair) for pair in zip(got, want, strict=True))
