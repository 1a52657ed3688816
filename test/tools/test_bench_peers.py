"""`make bench`: its peers do the same job, and its tables read the times the right way round."""

import json

import pytest
from peers import plots
from peers.results import Result, mean_speedup

from harness import child

pytestmark = pytest.mark.usefixtures("at_the_root")


def _result(ours, theirs, **fields):
    sides = [
        {"side": side, "spelling": side, "quartile_seconds": quartiles}
        for side, quartiles in (("bten", ours), ("aten", [50, 60, 70]), ("NumPy", theirs))
    ]
    return Result({"sides": sides, "family": "masks", "axis": None, **fields})


@pytest.mark.parametrize(
    ("theirs", "speedup", "behind"),
    [([7, 8, 9], 2, False), ([1, 2, 3.5], 0.5, False), ([1, 2, 2.5], 0.5, True)],
)
def test_a_loss_counts_only_beyond_the_noise(theirs, speedup, behind):
    result = _result([3, 4, 5], theirs)
    assert (result.speedup(), result.is_behind) == (speedup, behind)
    assert (result.speedup(["aten"]), result.speedup(["Inductor"])) == (15, None)


def test_means_are_geometric():
    assert mean_speedup([_result([1] * 3, [n] * 3) for n in (2, 8)]) == pytest.approx(4)


def test_plots_are_drawn(tmp_path):
    swept = {"axis": "skew", "at": 2, "series": "add rows by skew"}
    results = [_result([1] * 3, [2] * 3), _result([1] * 3, [2] * 3, **swept)]
    for draw in (plots.workloads, plots.sweeps):
        draw(results, tmp_path / f"{draw.__name__}.png")
    assert [path.read_bytes()[1:4] for path in tmp_path.iterdir()] == [b"PNG"] * 2


def test_a_run_checks_and_times_every_side(tmp_path):
    peers = ["aten", "other aten", "NumPy"]
    options = ["--only", "elements 1024$", "--seconds", "0", "--setups", "one-thread"]
    printed = child.output_of("-m", "bench.peers", *options, "--to", tmp_path, "--peers", *peers)
    report = json.loads((tmp_path / "one-thread.json").read_text())
    assert report["environment"]["threads"] == 1
    assert [row["mismatch"] for row in report["results"]] == [None] * 12
    timed = {each["side"] for row in report["results"] for each in row["sides"]}
    assert timed == {"bten", "limit", *peers}
    assert all(row["case"] in printed for row in report["results"])
