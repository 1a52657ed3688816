"""One case: every side checked, then timed in turns."""

import ctypes
import random
import re
import statistics
import time
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from rich.console import Console
from rich.progress import track
from torch import Tensor

from bten._check import oracle, report
from bten._check.agreement import kind_of
from bten._check.call import Call
from bten._check.measure import difference, runs_without_error
from bten._dtypes import dtype_name

from . import in_inductor, in_numpy, limits, other_aten
from .cases import Case, cases

PEERS = ("aten", "other aten", "NumPy", "Inductor")
_CPU = torch.device("cpu")
_LEAST_ROUNDS = 5
_LEAST_TURN = 1e-3  # seconds; a shorter call is repeated, so that it meets warm caches and threads
_CONTENDING = 4  # a peer that is this many times behind the best leaves after two rounds

Run = Callable[[], Any]


def _spellings(peer: str, call: Call, case: Case) -> other_aten.Spellings:
    if peer == "aten":
        return iter([(call.op, call.on_aten())])
    if peer == "Inductor":
        return in_inductor.spellings(call, case)
    return (in_numpy if peer == "NumPy" else other_aten).spellings(call)


def _gives(run: Run, call: Call, want: Tensor) -> bool:
    """A coarse guard against timing a peer that does some other job."""
    got = run()
    got = call.args[0] if call.in_place else got
    if not isinstance(got, Tensor):
        got = torch.from_numpy(np.array(got, order="C"))
        got = got.view(want.dtype) if got.itemsize == want.itemsize else got
    step = want.numel() // 100_000 * 2 + 1
    got, want = (t.reshape(-1)[::step].to(torch.complex128) for t in (got, want))
    return got.shape == want.shape and torch.allclose(got, want, 0.1, 0.1)


def _peers(case: Case, call: Call, chosen: Collection[str]) -> Iterator[tuple[str, str, Run]]:
    has_values = not call.name.startswith(("empty", "_amp"))
    for peer in chosen:
        own = call.with_own_target()
        for spelling, run in _spellings(peer, own, case):
            if peer == "aten":
                if not runs_without_error(run):
                    continue
            elif has_values:
                want = own.with_own_target().on_bten()()
                assert _gives(run, own, want), f"{case}: {peer}'s {spelling} gives other values"
            yield peer, spelling, run


def _seconds(run: Run, repeats: int) -> float:
    started = time.perf_counter()
    for _ in range(repeats):
        run()
    return (time.perf_counter() - started) / repeats


def _quartiles(runs: list[Run], peers: range, budget: float) -> list[list[float]]:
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


def _extra_bytes(run: Run, in_place: bool) -> int:
    """How far a call raises the resident set, beyond what its result takes."""

    def peak() -> int:
        return 1024 * int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0])

    ctypes.CDLL(None).malloc_trim(0)  # or the call would reuse freed pages unseen
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = peak()
    result = run()
    return max(0, peak() - before - (0 if in_place else getattr(result, "nbytes", 0)))


def _worst_ulps(got: Tensor, exact: Tensor) -> float:
    info = torch.finfo(got.dtype)
    spacing = exact.abs().clamp(min=info.smallest_normal).log2().floor().exp2() * info.eps
    return float(((got.to(exact.dtype) - exact).abs() / spacing).max())


def _errors(call: Call, result: object) -> dict[str, float]:
    """In units of the last place, for the operators whose bits may differ from aten's."""
    if not isinstance(result, Tensor) or kind_of(call, result.dtype) == "exact":
        return {}
    exact, own = oracle.in_float64(call), call.with_own_target
    return {
        "bten": _worst_ulps(own().on_bten()(), exact),
        "aten": _worst_ulps(own().on_aten()(), exact),
    }


def _race(case: Case, peers: Collection[str], budget: float) -> dict[str, Any]:
    call = case.workload.call(case.workload.dtype, _CPU)
    ours = call.with_own_target().on_bten()
    result = ours()
    sides = [("bten", call.op, ours), *_peers(case, call, peers)]
    among_peers = range(1, len(sides))
    sides += [("limit", *each) for each in limits.spellings(call, result)]
    times = _quartiles([run for _, _, run in sides], among_peers, budget)
    return {
        "case": str(case),
        "family": case.family,
        "series": case.series,
        "axis": case.axis,
        "at": case.at,
        "dtype": dtype_name(case.workload.dtype),
        "mismatch": difference(call, _CPU),
        "traffic_bytes": limits.traffic(call, result),
        "worst_ulps": {} if case.axis else _errors(call, result),
        "extra_bytes": {
            side: _extra_bytes(run, call.in_place)
            for side, _, run in sides
            if side in ("bten", "aten")
        },
        "sides": [
            {"side": side, "spelling": spelling, "quartile_seconds": quartiles}
            for (side, spelling, _), quartiles in zip(sides, times, strict=True)
        ],
    }


def race_all(pattern: str, peers: Collection[str], budget: float) -> dict[str, Any]:
    chosen = [case for case in cases() if re.search(pattern, f"{case.family} {case}")]
    progress = track(chosen, "Timing", console=Console(stderr=True), auto_refresh=False)
    return {
        "format_version": report.FORMAT_VERSION,
        "environment": report.environment(),
        "results": [_race(case, peers, budget) for case in progress],
    }
