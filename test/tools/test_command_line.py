"""`python -m bten`."""

import json

import pytest
import torch

from bten import __main__ as command_line
from bten._check import contention, oracle
from bten._check.workloads import WORKLOADS
from harness import child


@pytest.fixture
def run(capsys, monkeypatch):
    """Run the command in this process, with as little timing as it allows."""
    monkeypatch.setattr(command_line, "_SECONDS_PER_ROW", 0)
    monkeypatch.setenv("COLUMNS", "120")
    return lambda line: (command_line.main(line.split()), capsys.readouterr().out)


def test_every_workload_agrees(run):
    status, printed = run("check --json")
    report = json.loads(printed)
    assert [row for row in report["results"] if not row["agrees"]] == []
    assert (status, report["format_version"], report["device"]) == (0, 1, "cpu")
    assert len(report["results"]) == sum(map(len, WORKLOADS.values()))
    first = report["results"][0]
    assert first["speedup"] == first["aten_seconds"] / first["bten_seconds"]


def test_filters_pick_rows_and_a_dtype_that_aten_lacks_has_no_aten_time(run):
    status, printed = run("check --op take isnan --dtype uint16 --json")
    rows = {row["op"]: row for row in json.loads(printed)["results"]}
    assert (status, set(rows)) == (0, {"take", "isnan"})
    assert {row["dtype"] for row in rows.values()} == {"uint16"}
    assert (rows["take"]["agrees"], rows["take"]["aten_seconds"]) == (True, None)


@pytest.mark.parametrize(
    "line",
    [
        "--op take,put --dtype half,FP32",
        "--op aten::Take, put_ --dtype torch.float16 , f32 --device CPU",
        "--op=torch.ops.aten.take.default --op bten.put --op TAKE --dtype fp16 --dtype half,float",
    ],
)
def test_names_may_be_typed_in_any_way(line, run):
    rows = json.loads(run(f"check {line} --json")[1])["results"]
    assert [(row["op"], row["dtype"]) for row in rows] == [
        (op, dtype) for op in ("take", "put_") for dtype in ("float16", "float32")
    ]


def test_table_has_a_row_for_each_result(run):
    status, printed = run("check --op take --dtype float32 --dtype float8_e5m2")
    assert status == 0
    for part in ("aten ms", "bten ms", "speed-up", "no kernel", "2 of 2 results agree"):
        assert part in printed


def test_a_mismatch_is_shown_and_exits_1(run, monkeypatch):
    right = oracle.expected
    monkeypatch.setattr(oracle, "expected", lambda call: right(call).roll(1))
    status, printed = run("check --op take")
    assert status == 1
    for part in ("NO", "elements differ", "0 of 1 results agree"):
        assert part in printed


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("check --op tkae", ["tkae", "did you mean take", "masked_select"]),
        ("check --dtype float7", ["float7", "bfloat16"]),
        ("check --op mean --dtype bool", ["mean cannot take bool"]),
        ("check --device cuda:99", ["cuda:99 is absent"]),
        ("check --device mps", ["no kernels for 'mps'"]),
        ("check --device abacus", ["abacus", "cpu"]),
    ],
)
def test_bad_arguments_are_explained(line, says, run, capsys):
    with pytest.raises(SystemExit) as stopped:
        run(line)
    complaint = capsys.readouterr().err
    assert stopped.value.code == 2
    assert all(part in complaint for part in says)


def test_info(run):
    environment = json.loads(run("info --json")[1])["environment"]
    assert environment["threads"] == torch.get_num_threads()
    assert environment["instruction_set"] in environment["supported_instruction_sets"]
    printed = child.output_of("-m", "bten", "info", BTEN_CPU_ISA="baseline")
    assert ["instruction", "set", "baseline"] in [line.split() for line in printed.splitlines()]
    assert torch.__version__ in printed


@pytest.mark.parametrize(("share", "warns"), [(0.45, True), (0.95, False)])
def test_check_says_when_the_machine_is_busy(share, warns, monkeypatch, capsys):
    monkeypatch.setattr(command_line, "_SECONDS_PER_ROW", 0)
    monkeypatch.setattr(contention, "share_of_processors", lambda: share)
    assert command_line.main(["check", "--op", "take", "--json"]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["share_of_processors"] == share
    assert ("too busy" in printed.err and "45%" in printed.err) == warns


def test_four_threads_on_one_core_count_as_busy():
    program = (
        "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); import torch;"
        "from bten._check import contention; torch.set_num_threads(4);"
        "print(contention.complaint(contention.share_of_processors()))"
    )
    assert "too busy" in child.output_of("-c", program)
