"""The benchmarks of `make gpu-check`, run on the CPU."""

import json

from harness.child import ROOT, output_of


def _rows_of(script, *arguments):
    printed = output_of(ROOT / "bench" / script, "--device=cpu", "--seconds=0", *arguments)
    return json.loads(printed)["results"]


def test_bandwidth_benchmark_runs_every_row():
    rows = _rows_of("bandwidth.py", "--elements=8192")
    assert len(rows) > 40
    assert all(row["agrees"] and row["gb_per_second"] > 0 for row in rows)


def test_scatter_benchmark_times_each_path_that_a_shape_can_take():
    rows = _rows_of("scatter_paths.py", "--most=300")
    paths = {row["workload"].partition(": ")[2] for row in rows}
    assert paths == {"chosen", "small", "shared", "lists", "sort"}
    assert all(row["agrees"] for row in rows)
