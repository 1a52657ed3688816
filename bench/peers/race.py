"""One case: every side checked, then timed in turns."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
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
from bten._environment import environment

from . import in_inductor, in_numpy, limits, other_aten
from .cases import Case, cases
from .measuring import Run, extra_bytes, quartiles

_CPU = torch.device("cpu")


def _spellings(peer: str, call: Call, case: Case) -> other_aten.Spellings:
    if peer == "aten":
        return iter([(call.op, call.on_aten())])
    if peer == "Inductor":
        return in_inductor.spellings(call, case)
    return in_numpy.spellings(call) if peer == "NumPy" else other_aten.spellings(call)


def _first(results: Any) -> Any:
    return results[0] if isinstance(results, tuple) else results


def _gives(run: Run, call: Call, want: Tensor) -> bool:
    """A coarse guard against timing a peer that does some other job."""
    got = _first(run())
    got = call.args[0] if call.in_place else got
    if not isinstance(got, Tensor):
        got = torch.from_numpy(np.array(got, order="C"))
        got = got.view(want.dtype) if got.itemsize == want.itemsize else got
    step = want.numel() // 100_000 * 2 + 1
    got, want = (t.reshape(-1)[::step].to(torch.complex128) for t in (got, want))
    return got.shape == want.shape and torch.allclose(got, want, 0.1, 0.1)


def _peers(case: Case, call: Call, chosen: Collection[str]) -> Iterator[tuple[str, str, Run]]:
    has_values = not call.name.startswith(("empty", "_amp", "argsort"))
    for peer in chosen:
        own = call.with_own_target()
        for spelling, run in _spellings(peer, own, case):
            if peer == "aten":
                if not runs_without_error(run):
                    continue
            elif has_values:
                # The values, since a peer may break ties in its own way.
                want = _first(replace(own, result=None).with_own_target().on_bten()())
                assert _gives(run, own, want), f"{case}: {peer}'s {spelling} gives other values"
            yield peer, spelling, run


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
    times = quartiles([run for _, _, run in sides], among_peers, budget)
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
            side: extra_bytes(run, call.in_place)
            for side, _, run in sides
            if side in ("bten", "aten")
        },
        "sides": [
            {"side": side, "spelling": spelling, "quartile_seconds": seconds}
            for (side, spelling, _), seconds in zip(sides, times, strict=True)
        ],
    }


def race_all(pattern: str, peers: Collection[str], budget: float) -> dict[str, Any]:
    chosen = [case for case in cases() if re.search(pattern, f"{case.family} {case}")]
    progress = track(chosen, "Timing", console=Console(stderr=True), auto_refresh=False)
    return {
        "format_version": report.FORMAT_VERSION,
        "environment": environment(),
        "results": [_race(case, peers, budget) for case in progress],
    }
