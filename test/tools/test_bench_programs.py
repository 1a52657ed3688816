"""The benchmark of whole programs has to notice when the two sides disagree."""

import json
import math

import pytest
import torch
from programs.program import relative_error

from harness.child import output_of

pytestmark = pytest.mark.usefixtures("at_the_root")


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


_COUNTING = """
import torch
from bench.programs.apart import race
from bench.programs.program import drop_in

def count():
    ids, ones = torch.zeros(512, dtype=torch.long), torch.ones(512, dtype=torch.bfloat16)
    return lambda: [ones.new_zeros(1).index_put([ids], ones, accumulate=True)]

program = drop_in(count, "", target=1)
print(*(int(run.results[0]) for run in race([program.without_bten, program.with_bten], 1, 0)))
"""


def test_only_one_side_runs_on_bten():
    """aten stops counting at 256."""
    assert output_of("-c", _COUNTING).split() == ["256", "512"]


def test_prints_json():
    arguments = "-m bench.programs --suites plain --only voxelisation --seconds 0 --json"
    (row,) = json.loads(output_of(*arguments.split()))["results"]
    assert (row["program"], row["agrees"]) == ("voxelisation", True)


@pytest.mark.full
def test_graph_training_compares_sides_that_run_apart():
    arguments = "-m bench.programs.graph_training --only gin --seconds 0 --json"
    (row,) = json.loads(output_of(*arguments.split()))["results"]
    assert (row["program"], row["agrees"], row["over_sparse_matrix"]) == ("gin", True, None)


@pytest.mark.full
def test_graph_operators_agree_with_every_spelling_of_aten():
    sizes = "--nodes 100 --edges 2000 --features 3 --growth 1000 --seconds 0"
    printed = json.loads(output_of(*f"-m bench.programs.graph_operators {sizes} --json".split()))
    assert [row["agrees"] for row in printed["results"]] == [True]
    assert [row["edges"] for row in printed["growth"]] == [1000]
