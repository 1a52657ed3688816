"""How `python -m bten check` and the benchmarks judge and time a call, on any device."""

import json
import math
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import pytest
import torch
from rich.console import Console
from rich.text import Text

from bten.__main__ import main
from bten._check import agreement, measure, oracle, report
from bten._check.call import Call
from bten._check.workloads import WORKLOADS
from harness.devices import NEEDS_GPU
from harness.planting import planted


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (Call("flip", (torch.tensor([0.0, 1.0]), [0])), lambda x: x.where(x != 0, -0.0)),
        (Call("add.Tensor", (torch.ones(3), torch.ones(3))), lambda x: x * (1 + 2**-23)),
        (Call("exp", (torch.ones(3),)), lambda x: x * (1 + 2**-20)),
        (Call("exp", (torch.tensor([1e3]),)), lambda x: x.clamp(max=1e38)),
        (Call("log", (torch.ones(3),)), lambda x: x * torch.nan),
        (Call("sum", (torch.ones(10_000),)), lambda x: x - 0.01),
        (Call("sum", (torch.ones(3),)), torch.Tensor.double),
    ],
)
def test_the_comparison_notices_small_errors(call, error):
    want = oracle.expected(call)
    assert agreement.mismatch(call, want, want, "cpu") is None
    assert agreement.mismatch(call, error(want), want, "cpu")


@pytest.mark.parametrize(
    ("real", "ulps", "agrees"),
    [
        (math.inf, 0, True),
        (math.inf, 1, True),
        (math.inf, 40, False),
        (math.inf, math.inf, False),
        (math.inf, math.nan, False),
        (-math.inf, 0, False),
        (3e38, 0, False),
    ],
)
def test_the_finite_part_of_an_overflowed_result_has_its_own_tolerance(real, ulps, agrees):
    call = Call("exp", (torch.tensor([100 + 1e-30j]),))
    want = oracle.expected(call)
    assert want.real.isinf() and want.imag.isfinite()
    got = torch.complex(torch.tensor([real]), want.imag * (1 + ulps * 2**-23))
    assert (agreement.mismatch(call, got, want, "cuda") is None) == agrees


def test_results_are_checked_with_cublas_adding_in_float32():
    def allowed():
        blas = torch.backends.cuda.matmul
        return [getattr(blas, f"allow_{t}_reduced_precision_reduction") for t in ("fp16", "bf16")]

    seen = []
    with planted("exp", lambda right, x: seen.append(allowed()) or right(x)):
        assert measure.difference(Call("exp", (torch.ones(2),)), torch.device("cpu")) is None
    assert (seen, allowed()) == ([[False, False]], [True, True])


@pytest.mark.parametrize("family", ["gather", "scatter", "shapes"])
def test_operands_keep_their_strides_on_another_device(family):
    def layouts(workload, device):
        tensors = workload.call(torch.uint8, torch.device(device)).tensors
        assert {tensor.device.type for tensor in tensors} <= {device}
        return [(tensor.shape, tensor.stride(), tensor.storage_offset()) for tensor in tensors]

    for workload in WORKLOADS[family]:
        assert layouts(workload, "meta") == layouts(workload, "cpu"), workload.purpose


TICK = 2**-20


class PretendedGpu:
    """Stands in for torch.cuda's graphs. A call takes 3 ticks, of which 2 are its launch."""

    def __init__(self, monkeypatch):
        self.clock, self.mode, self.capturing, self.captures = 0, 0, None, 0
        for name, stand_in in {
            "CUDAGraph": lambda: SimpleNamespace(calls=0),
            "graph": self.graph,
            "stream": nullcontext,
            "current_stream": lambda: None,
            "get_sync_debug_mode": lambda: self.mode,
            "set_sync_debug_mode": lambda mode: setattr(self, "mode", mode),
        }.items():
            monkeypatch.setattr(torch.cuda, name, stand_in)
        monkeypatch.setattr(measure, "seconds_of", self.seconds_of)

    def seconds_of(self, run, device):
        self.clock = 0
        run()
        return self.clock * TICK

    @contextmanager
    def graph(self, graph):
        self.capturing, self.captures = graph, self.captures + 1
        graph.replay = lambda: setattr(self, "clock", graph.calls)
        try:
            yield
        finally:
            self.capturing = None

    def kernel(self, waits):
        if waits and (self.capturing or (self.mode == "error" and waits == "openly")):
            raise RuntimeError("called a synchronizing CUDA operation")
        if self.capturing:
            self.capturing.calls += 1
        self.clock += 3


@pytest.mark.parametrize(
    ("waits", "replayed", "captures"), [(None, 1, 2), ("openly", None, 1), ("unseen", None, 2)]
)
def test_a_call_that_does_not_wait_is_timed_in_a_graph_too(waits, replayed, captures, monkeypatch):
    gpu = PretendedGpu(monkeypatch)
    monkeypatch.setattr(Call, "on_aten", lambda _: lambda: gpu.kernel(waits))
    monkeypatch.setattr(Call, "on_bten", lambda _: lambda: gpu.kernel(None))
    measured = measure.times(Call("exp", ()), torch.device("cuda"), 0)
    assert measured == measure.Measurement(None, 3 * TICK, 3 * TICK, replayed and TICK, TICK)
    assert (measured.graph_speedup, gpu.captures, gpu.mode) == (replayed, captures, 0)


@pytest.mark.parametrize("where", [pytest.param("cuda", marks=NEEDS_GPU)])
def test_check_replays_graphs_on_a_gpu(where, capsys):
    assert main(["check", "--op", "exp", "nonzero", "--device", where, "--json"]) == 0
    rows = json.loads(capsys.readouterr().out)["results"]
    assert {row["op"]: bool(row["graph_speedup"]) for row in rows} == {
        "exp": True,
        "nonzero": False,
    }


def test_a_row_that_raises_costs_only_itself(capsys):
    def fail(right, x):
        raise RuntimeError("planted [/fault]")

    with planted("isnan", fail):
        assert main(["check", "--op", "isnan", "fast_tan", "--json"]) == 1
        printed = json.loads(capsys.readouterr().out)
        assert main(["check", "--op", "isnan"]) == 1
    assert [row["op"] for row in printed["results"]] == ["fast_tan"]
    assert [row["error"] for row in printed["errors"]] == ["RuntimeError: planted [/fault]"]
    assert "isnan, missing readings, float32: RuntimeError: planted [/fault]\n0 of 1" in (
        capsys.readouterr().out
    )


@pytest.mark.parametrize("where", ["cpu", "cuda"])
@pytest.mark.parametrize("is_terminal", [False, True])
@pytest.mark.parametrize("columns", [10, 40, 79, 80, 100, 200])
def test_the_table_cuts_nothing_short(columns, is_terminal, where, monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", str(columns))
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(Console, "is_terminal", is_terminal)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "a GPU")
    measured = measure.Measurement(None, 0.012345, 0.001, 0.003, 0.001)
    rows = [
        report.Label.of_workload(family, workload, workload.dtype).with_result(measured)
        for family, workloads in WORKLOADS.items()
        for workload in workloads
    ]
    report.print_rows(rows, [], torch.device(where))
    printed = Text.from_ansi(capsys.readouterr().out).plain
    lines = printed.splitlines()
    assert [line.split()[0] for line in lines[3:-2] if line[0] != " "] == [row.op for row in rows]
    assert "…" not in printed
    assert (printed.count("12.345"), printed.count(" 3.0x")) == (
        len(rows),
        len(rows) * (where != "cpu"),
    )
    if not is_terminal:
        assert len(lines[3:-2]) == len(rows)
    elif columns >= 80:
        assert max(map(len, lines)) <= columns
