"""`python -m bten run`, `audit` and `replay`."""

import json
import sys
from pathlib import Path

import pytest
import torch

import bten
from bten import __main__ as command_line
from harness import child
from harness.planting import wrong_flip

_FLIPS = "import torch\nprint(torch.arange(3).flip(0).tolist())\n"
_DESCRIBES_ITSELF = "import sys, bten\nprint(__name__, sys.argv[1:], bten.rerouted())\n"


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """Run the command in this process, in an empty folder; return its status and both streams."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "argv", [])

    def command(line, script=None):
        if script is not None:
            Path("program.py").write_text(script)
        try:
            status = command_line.main(line.split())
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    yield command
    bten.disable()


@pytest.mark.parametrize("program", ["program.py", "-m program", "-- program.py"])
def test_run_enables_bten_and_passes_arguments_on(program, run):
    line = f"run --only sum,exp,log --exclude log {program} --only -h -- --e x"
    printed = "__main__ ['--only', '-h', '--', '--e', 'x'] ['exp', 'sum']\n"
    assert run(line, _DESCRIBES_ITSELF) == (0, printed, "")


@pytest.mark.parametrize(
    "flags",
    [
        "--only aten::Sum,exp_ --devices CPU",
        "--only sum, exp",
        "--only=sum , exp log --exclude tan log --devices cpu",
        "--only torch.sum --only EXP",
    ],
)
def test_names_may_be_typed_in_any_way(flags, run):
    printed = "__main__ ['log', 'x'] ['exp', 'sum']\n"
    assert run(f"run {flags} program.py log x", _DESCRIBES_ITSELF) == (0, printed, "")


def test_a_script_may_have_an_operators_name(run):
    Path("log").write_text(_DESCRIBES_ITSELF)
    assert run("run --only sum log x") == (0, "__main__ ['x'] ['sum']\n", "")


def test_a_script_imports_its_neighbours(run):
    Path("folder").mkdir()
    Path("folder/neighbour_of_main.py").write_text("print('found')")
    Path("folder/main.py").write_text("import neighbour_of_main")
    assert run("run folder/main.py") == (0, "found\n", "")


@pytest.mark.parametrize(
    ("program", "script"),
    [
        ("absent.py", None),
        ("-m absent_module", None),
        ("program.py", "def fail():\n    open('absent')\nprint('before')\nfail()\n"),
        ("program.py", "import absent_module"),
        ("program.py", "def broken(:"),
        ("program.py", "raise SystemExit(7)"),
        ("program.py", "raise SystemExit('a reason')"),
    ],
)
def test_failures_look_as_they_do_in_python(program, script, run):
    status, printed, complaint = run(f"run {program}", script)
    plain = child.python(*program.split())
    assert (status, printed, complaint) == (plain.returncode, plain.stdout, plain.stderr)

    status, printed, complaint = run(f"audit {program}")
    assert (status, printed) == (plain.returncode, plain.stdout)
    assert complaint.startswith(plain.stderr)
    assert ("compared" in complaint) == (script is not None)


def test_audit_leaves_standard_output_to_the_program(run):
    status, printed, report = run("audit --json report.json program.py", _FLIPS)
    assert (status, printed) == (0, "[2, 1, 0]\n")
    for part in ("flip", "int64", "aten ms", "0 mismatches", "Projected"):
        assert part in report
    fields = json.loads(Path("report.json").read_text())
    assert (fields["ok"], fields["operators"]["flip"]["calls"]) == (True, 1)


def test_an_interrupted_audit_still_reports(run, capsys):
    with pytest.raises(KeyboardInterrupt):
        run("audit program.py", _FLIPS + "raise KeyboardInterrupt")
    assert "1 call compared" in capsys.readouterr().err


def test_a_mismatch_exits_1_and_replays(run):
    with wrong_flip():
        status, printed, report = run("audit --json report.json --save kept program.py", _FLIPS)
        (finding,) = json.loads(Path("report.json").read_text())["mismatches"]
        assert (status, printed, finding["line"]["number"]) == (1, "[2, 1, 0]\n", 2)
        assert "MISMATCH: flip at program.py:2" in report
        assert f"python -m bten replay {finding['saved']}" in report
        assert run(f"replay {finding['saved']}")[0] == 1
        assert run("audit program.py", _FLIPS + "raise SystemExit(0)")[0] == 1
        assert run("audit program.py", _FLIPS + "raise SystemExit(7)")[0] == 7
    assert run(f"replay {finding['saved']}")[0] == 0


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("run", "needs a script"),
        ("run --only indx program.py", "'indx'"),
        ("audit --devices mps program.py", "'mps'"),
        ("audit --json program.py data.txt", "would be overwritten"),
        ("audit --json absent/report.json program.py", "cannot write"),
        ("audit --save program.py program.py", "File exists"),
        ("replay absent.pt", "No such file"),
        ("replay program.py", "cannot load"),
        ("replay newer.pt", "has format 99"),
        ("replay other.pt", "does not reroute"),
    ],
)
def test_bad_arguments_are_explained_before_the_program_starts(line, says, run):
    for name, version in (("newer.pt", 99), ("other.pt", 1)):
        torch.save({"format_version": version, "op": "sin", "args": (), "kwargs": {}}, name)
    status, printed, complaint = run(line, _FLIPS)
    assert (status, printed) == (2, "")
    assert says in complaint
