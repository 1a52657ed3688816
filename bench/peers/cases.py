"""What is timed: the workloads of `python -m bten check`, and sweeps of one property at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, bfloat16, float32

from bten._check.workloads import WORKLOADS, Data, Workload

BEYOND_CACHE = 1 << 25  # elements: 128 MiB of float32
TYPICAL = 1 << 21

Arguments = Callable[[Data, Any], tuple[Any, ...]]  # given the swept value


@dataclass(frozen=True)
class Case:
    family: str
    workload: Workload
    axis: str | None = None  # the property that is swept
    at: float | None = None

    @property
    def series(self) -> str:
        return self.workload.purpose + (f" by {self.axis}" if self.axis else "")

    def __str__(self) -> str:
        return f"{self.workload.name}: {self.series}" + (f" {self.at}" if self.axis else "")


def _table(d: Data, width: int, elements: int = TYPICAL) -> Tensor:
    return d.values(elements // width, width)


def _skewed(bound: int, power: float) -> Tensor:
    """`bound` ids, which crowd toward 0 as `power` grows from 1."""
    return (torch.rand(bound, generator=torch.Generator().manual_seed(0)) ** power * bound).long()


def _rows(table: Tensor, power: float = 1) -> tuple[Any, ...]:
    return table, [_skewed(len(table), power)]


def _adding(table: Tensor, power: float = 1) -> tuple[Any, ...]:
    return *_rows(table, power), table.clone(), True


def _masked(d: Data, density: float, run: int = 1, elements: int = TYPICAL) -> tuple[Any, ...]:
    return d.values(elements), d.mask(density, elements // run).repeat_interleave(run)


def _with_source(target: Tensor, mask: Tensor) -> tuple[Any, ...]:
    return target, mask, target.flip(0)


# Each axis: its values, and the (family, operator, label, arguments) that run over them. The first
# value is the one from which Inductor judges how to use threads.
# fmt: off
_SWEEPS: dict[str, tuple[tuple[float, ...], list[tuple[str, str, str, Arguments]]]] = {
    "elements": ((BEYOND_CACHE, 1 << 22, 1 << 19, 1 << 16, 1 << 14, 1 << 10, 64), [
        ("masks", "masked_select", "select half", lambda d, n: _masked(d, 0.5, 1, n)),
        ("masks", "masked_fill.Scalar", "fill half", lambda d, n: (*_masked(d, 0.5, 1, n), 0)),
        ("masks", "masked_scatter_", "replace half",
         lambda d, n: _with_source(*_masked(d, 0.5, 1, n))),
        ("gather", "index.Tensor", "gather rows", lambda d, n: _rows(_table(d, 64, n))),
        ("gather", "index.Tensor", "gather elements", lambda d, n: _rows(d.values(n // 4))),
        ("scatter", "index_put_", "add elements", lambda d, n: _adding(d.values(n // 4))),
        ("flip", "flip", "mirror", lambda d, n: (_table(d, 64, n), [1])),
        ("predicates", "isnan", "find NaNs", lambda d, n: (d.values(n),)),
        ("casts", "cast", "to bfloat16", lambda d, n: (d.values(n), bfloat16)),
        ("math", "exp", "exponentials", lambda d, n: (d.values(n),)),
        ("arithmetic", "add.Tensor", "add", lambda d, n: (d.values(n), d.values(n))),
        ("reductions", "sum", "total", lambda d, n: (d.values(n),)),
    ]),
    "density": ((0.5, 0.001, 0.02, 0.1, 0.9, 0.999), [
        ("masks", "masked_select", "select", _masked),
        ("masks", "masked_scatter_", "replace", lambda d, p: _with_source(*_masked(d, p))),
        ("masks", "nonzero", "positions", lambda d, p: _masked(d, p)[1:]),
    ]),
    "run length": ((8, 64, 1024, 32_768), [
        ("masks", "masked_select", "select", lambda d, run: _masked(d, 0.5, run)),
        ("masks", "masked_fill_.Scalar", "fill", lambda d, run: (*_masked(d, 0.5, run), 0)),
    ]),
    "row width": ((64, 1, 2, 3, 7, 16, 17, 33, 100, 255, 1024), [
        ("masks", "index.Tensor", "select rows",
         lambda d, w: (_table(d, w), [d.mask(0.5, TYPICAL // w)])),
        ("gather", "index.Tensor", "gather rows", lambda d, w: _rows(_table(d, w))),
        ("scatter", "index_put_", "add rows", lambda d, w: _adding(_table(d, w))),
        ("flip", "flip", "mirror", lambda d, w: (_table(d, w), [1])),
        ("arithmetic", "mul.Tensor", "scale rows",
         lambda d, w: (_table(d, w), d.values(TYPICAL // w, 1))),
        ("reductions", "sum.dim_IntList", "sum rows", lambda d, w: (_table(d, w), [1])),
    ]),
    "skew": ((2, 4, 16), [
        ("gather", "index.Tensor", "gather rows", lambda d, s: _rows(_table(d, 32), s)),
        ("scatter", "index_put_", "add rows", lambda d, s: _adding(_table(d, 32), s)),
        ("scatter", "index_put_", "add elements", lambda d, s: _adding(d.values(TYPICAL), s)),
    ]),
}
# fmt: on


def _bound(arguments: Arguments, at: float, d: Data) -> tuple[Any, ...]:
    return arguments(d, at)


def sweep(axis: str, values: tuple[float, ...]) -> Iterator[Case]:
    for family, op, label, arguments in _SWEEPS[axis][1]:
        for at in values:
            workload = Workload(op, label, float32, partial(_bound, arguments, at))
            yield Case(family, workload, axis, at)


def cases() -> Iterator[Case]:
    for family, workloads in WORKLOADS.items():
        yield from (Case(family, workload) for workload in workloads)
    for axis, (values, _) in _SWEEPS.items():
        yield from sweep(axis, values)
