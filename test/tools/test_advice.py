"""What the profiler and the audit tell a user about a whole program."""

import threading
import time

import pytest
import torch

import bten
from bten._audit.aten_call import AtenCall


def test_the_profiler_shows_a_rerouted_call_as_btens():
    x, index = torch.rand(9, 4), torch.tensor([1, 2])
    with bten.enabled(), torch.profiler.profile(record_shapes=True) as profile:
        x.index_select(0, index).sin()
    ours = [event for event in profile.events() if event.name.startswith("bten::")]
    assert [(each.name, each.cpu_parent.name) for each in ours] == [
        ("bten::index_select", "aten::index_select")
    ]
    assert ours[0].input_shapes[0] == [9, 4]


def test_the_audit_lists_what_stays_with_aten():
    x = torch.rand(8, 8, dtype=torch.float64)
    with bten.audit() as report:
        for _ in range(3):
            (x.t() @ x).sin() + 1
    left = {each["operator"]: each for each in report.as_dict()["left_to_aten"]}
    assert sorted(left) == ["mm", "sin"]
    assert (left["mm"]["dtype"], left["mm"]["calls"], left["mm"]["line"]["file"]) == (
        "float64",
        3,
        __file__,
    )
    assert f"test_advice.py:{left['sin']['line']['number']} (float64, 3 calls)" in str(report)
    assert report.warnings == []


def test_the_audit_warns_of_what_it_missed():
    x = torch.rand(8)
    with bten.audit() as report:
        thread = threading.Thread(target=lambda: x + 1)
        thread.start()
        thread.join()
    assert report.as_dict()["unseen"] == ["threads"]
    assert "Warning: Nothing was compared" in str(report)
    assert "Warning: Other threads" in str(report)


@pytest.mark.parametrize("stalled", range(4))
def test_one_stall_does_not_move_the_projection(stalled, monkeypatch):
    """The clock is made up: each run takes 10 ms, but for one."""
    clock, runs, run = [0.0], [], AtenCall.__call__

    def stalling(call):
        clock[0] += 100 if len(runs) == stalled else 0.01
        runs.append(call)
        return run(call)

    x = torch.rand(8)
    with bten.audit() as report:
        monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
        monkeypatch.setattr(AtenCall, "__call__", stalling)
        x + 1
        monkeypatch.undo()
    assert report.operators["add"].speedup == pytest.approx(1)
