"""`make bench-cliffs` and `make bench-threads`: what they draw, and what they count as a loss."""

import json

import pytest
from cliffs.calls import BUILDERS
from cliffs.search import Search, Timed, passes

import bten
from harness import child

pytestmark = pytest.mark.usefixtures("at_the_root")


def test_every_rerouted_operator_is_drawn():
    assert sorted(BUILDERS) == bten.reroutable()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(4))
def test_drawn_calls_pass_the_audit(seed, full):
    """They are larger than those of the fuzzer, and so reach other loops."""
    search = Search(seed, 100, 2_000_000 if full else 100_000)
    runs = (search.call(number)[1] for number in range(len(BUILDERS) * (10 if full else 2)))
    for run in runs:
        with bten.audit() as report:
            run()
        assert report.ok, str(report)


def test_a_call_can_be_drawn_again():
    first, again, other = (Search(seed, 1, 1000).call(5)[0].notes for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    ("aten_seconds", "speedups", "verdict"),
    [(1, [0.8], True), (1, [0.8, 0.8], False), (1, [0.6], False), (1e-5, [0.1] * 9, True)],
)
def test_one_cliff_or_many_losses_fail(aten_seconds, speedups, verdict):
    speedups = speedups + [2] * (100 - len(speedups))
    results = [Timed(0, "add", "", "", aten_seconds, aten_seconds / each) for each in speedups]
    assert passes(results) == verdict


def test_the_search_prints_json():
    arguments = "-m bench.cliffs --calls 3 --elements 1 9 --threads 1 2 --json"
    run = child.python(*arguments.split())
    assert [row["threads"] for row in json.loads(run.stdout)["results"]] == [1, 1, 1, 2, 2, 2]


def test_the_counts_of_work_have_a_row_for_each_call():
    printed = child.output_of("-m", "bench.many_threads", "--elements=65536", "--repeats=1")
    assert "add rows of 64" in printed
    assert "tall float16 product" in printed
