"""The benchmark of whole programs has to notice when the two sides disagree."""

import json
import math
from pathlib import Path

import pytest
import torch
from programs.program import drop_in, measure, relative_error

from harness.child import output_of


@pytest.mark.parametrize(
    ("got", "want", "error"),
    [
        ([0.0, 0.0], [0.0, 0.0], 0),
        ([3.0, 4.5], [3.0, 4.0], 0.1),
        ([3.0, math.nan], [3.0, 4.0], math.inf),
        ([3.0], [3.0, 3.0], math.inf),
        ([3.0], [3], math.inf),
        ([1000, 1], [1000, 0], math.inf),
    ],
)
def test_relative_error(got, want, error):
    assert relative_error(torch.tensor(got), torch.tensor(want)) == pytest.approx(error)


def test_only_one_side_runs_on_bten():
    def count():
        """aten stops counting at 256; bten reaches 512."""
        ids, ones = torch.zeros(512, dtype=torch.long), torch.ones(512, dtype=torch.bfloat16)
        return lambda: [ones.new_zeros(1).index_put([ids], ones, accumulate=True)]

    assert measure(drop_in(count, "", target=1), budget=0).error == 1


def test_prints_json(monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2])
    arguments = "-m bench.programs --suites plain --only voxelisation --seconds 0 --json"
    (row,) = json.loads(output_of(*arguments.split()))["results"]
    assert (row["program"], row["agrees"]) == ("voxelisation", True)


@pytest.mark.full
def test_graph_training_compares_sides_that_run_apart(monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2])
    arguments = "-m bench.programs.graph_training --only gin --seconds 0 --json"
    (row,) = json.loads(output_of(*arguments.split()))["results"]
    assert (row["program"], row["agrees"], len(row["seconds"])) == ("gin", True, 4)


@pytest.mark.full
def test_graph_operators_agree_with_every_spelling_of_aten(monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2])
    sizes = "--nodes 100 --edges 2000 --features 3 --growth 1000 --seconds 0"
    printed = json.loads(output_of(*f"-m bench.programs.graph_operators {sizes} --json".split()))
    assert [row["agrees"] for row in printed["results"]] == [True]
    assert [row["edges"] for row in printed["growth"]] == [1000]
