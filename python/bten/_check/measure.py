"""Checking and timing one workload."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from bten._check import graphs, oracle
from bten._check.agreement import full_precision_blas, mismatch
from bten._check.call import Call, tensors_in

_MIN_ROUNDS = 3
# A graph has a launch to pay for too, so short calls share one.
_CALLS_PER_GRAPH, _LONG_CALL_SECONDS = 10, 1e-3


@dataclass(frozen=True)
class Measurement:
    mismatch: str | None
    aten_seconds: float | None  # None where aten has no kernel
    bten_seconds: float
    # For each call in the replay of a CUDA graph. None on the CPU, and for a call that waits.
    aten_graph_seconds: float | None = None
    bten_graph_seconds: float | None = None

    @property
    def speedup(self) -> float | None:
        return None if self.aten_seconds is None else self.aten_seconds / self.bten_seconds

    @property
    def graph_speedup(self) -> float | None:
        theirs, ours = self.aten_graph_seconds, self.bten_graph_seconds
        return theirs / ours if theirs and ours else None


def seconds_of(run: Callable[[], object], device: torch.device) -> float:
    if device.type == "cpu":
        started = time.perf_counter()
        run()
        return time.perf_counter() - started
    start, end = (torch.Event(device, enable_timing=True) for _ in range(2))
    start.record()
    run()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1e3


def median_seconds(
    runs: Sequence[Callable[[], object]], device: torch.device, budget: float
) -> list[float]:
    """Time `runs` alternately for about `budget` seconds, so that all meet the same noise."""
    rounds: list[list[float]] = []
    deadline = time.perf_counter() + budget
    while len(rounds) <= _MIN_ROUNDS or time.perf_counter() < deadline:
        rounds.append([seconds_of(run, device) for run in runs])
    return [statistics.median(samples) for samples in zip(*rounds[1:], strict=True)]


def _graph_seconds(
    run: Callable[[], object], seconds: float | None, device: torch.device, budget: float
) -> float | None:
    """`seconds`, the time of a single call on an idle GPU, is mostly that of launching it."""
    if seconds is None:
        return None
    calls = _CALLS_PER_GRAPH if seconds < _LONG_CALL_SECONDS else 1
    replay = graphs.captured(run, calls)
    return None if replay is None else median_seconds([replay], device, budget)[0] / calls


def runs_without_error(run: Callable[[], object]) -> bool:
    try:
        run()
    except RuntimeError:
        return False
    return True


def _loss_scaling_mismatch(call: Call) -> str | None:
    """These operators write several arguments, so all are compared."""
    ours, theirs = call.map(Tensor.clone), call.map(lambda tensor: tensor.to("cpu", copy=True))
    ours.on_bten()()
    theirs.on_aten()()
    pairs = zip(tensors_in(ours.args), tensors_in(theirs.args), strict=True)
    return next(filter(None, (mismatch(call, got, want, "cpu") for got, want in pairs)), None)


def difference(call: Call, device: torch.device) -> str | None:
    """Say how bten's result for `call` is wrong, if it is."""
    if call.name.startswith("_amp"):
        return _loss_scaling_mismatch(call)
    with full_precision_blas():
        got = call.with_own_target().on_bten()()
    results = [(call.result, got)] if isinstance(got, Tensor) else enumerate(got)
    parts = ((replace(call, result=position), each) for position, each in results)
    found = (mismatch(part, each, oracle.expected(part), device.type) for part, each in parts)
    return next(filter(None, found), None)


def times(call: Call, device: torch.device, budget: float) -> Measurement:
    """`measure` without a look at the result."""
    theirs, ours = call.with_own_target().on_aten(), call.with_own_target().on_bten()
    if runs_without_error(theirs):
        measured = Measurement(None, *median_seconds([theirs, ours], device, budget))
    else:
        measured = Measurement(None, None, *median_seconds([ours], device, budget))
    if device.type == "cpu":
        return measured
    return replace(
        measured,
        aten_graph_seconds=_graph_seconds(theirs, measured.aten_seconds, device, budget / 4),
        bten_graph_seconds=_graph_seconds(ours, measured.bten_seconds, device, budget / 4),
    )


def measure(call: Call, device: torch.device, budget: float) -> Measurement:
    fault = difference(call, device)
    return replace(times(call, device, budget), mismatch=fault)
