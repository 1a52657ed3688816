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
    monkeypatch.setattr(sys, "excepthook", sys.__excepthook__)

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
        ("program.py", "import asyncio\nraise asyncio.CancelledError"),
        ("program.py", "import sys\nsys.excepthook = lambda *_: sys.exit(9)\n1 / 0"),
        ("program.py", "import sys\nsys.excepthook = lambda *_: [][0]\n1 / 0"),
        ("-m program", "1 / 0"),
        ("-m program.py", None),
        (".", None),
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


def test_a_traceback_under_the_audit_has_only_the_programs_frames(run):
    script = (
        "import torch\n"
        "try:\n"
        "    torch.ones(3)[torch.tensor([7])]\n"
        "except IndexError:\n"
        "    torch.ops.aten.flip(torch.ones(3), [2])\n"
    )
    plain = run("run --only exp program.py", script)[2]
    assert plain.count("Traceback") == 2
    assert run("audit program.py")[2].startswith(plain)


@pytest.mark.parametrize(
    "wandering", ["os.chdir('..')", "os.mkdir('gone'); os.chdir('gone'); os.rmdir('../gone')"]
)
def test_files_go_where_they_were_asked_for_though_the_program_moves(wandering, run, tmp_path):
    with wrong_flip():
        script = f"import os\n{wandering}\n{_FLIPS}"
        status, _, report = run("audit --json report.json --save kept program.py", script)
    (finding,) = json.loads((tmp_path / "report.json").read_text())["mismatches"]
    assert (status, "MISMATCH" in report) == (1, True)
    assert [Path(finding["saved"])] == list((tmp_path / "kept").iterdir())


@pytest.mark.parametrize(
    ("ending", "want"), [("", 2), ("raise SystemExit(7)", 7), ("1 / 0", 1), (_FLIPS, 1)]
)
def test_unwritable_json_is_reported_and_hides_no_failure(ending, want, run):
    Path("out").mkdir()
    with wrong_flip():
        script = f"import os\nos.rmdir('out')\n{ending}"
        status, _, report = run("audit --json out/report.json program.py", script)
    assert (status, "compared" in report) == (want, True)
    assert "report.json: No such file" in report


_X = torch.ones(3)


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"args": (_X, [5])}, "IndexError: Dimension out of range"),
        ({"args": (_X,)}, "missing value for argument 'dims'"),
        ({"args": ("text", [0])}, "cannot run"),
        ({"kwargs": {"colour": 1}}, "cannot run"),
        ({"op": "clone", "args": (_X,), "kwargs": {"memory_format": "tidy"}}, "cannot run"),
        ({"op": "clone", "args": (_X,)}, "nothing was compared"),
        ({"args": (_X.to("meta"), [0])}, "no kernels for 'meta'"),
        ({"args": None}, "not a call that an audit saved"),
        ({"kwargs": [1]}, "not a call that an audit saved"),
        ({"format_version": _X}, "not a call that an audit saved"),
        ({"args": (Path(),)}, "not a call that an audit saved"),
    ],
)
def test_replay_fails_unless_it_compared_the_call(changes, says, run):
    saved = {"format_version": 1, "op": "flip", "args": (_X, [0]), "kwargs": {}}
    torch.save(saved, "sound.pt")
    torch.save(saved | changes, "call.pt")
    assert run("replay sound.pt")[0] == 0
    status, printed, complaint = run("replay call.pt --json report.json")
    assert (status, printed, Path("report.json").exists()) == (2, "", False)
    assert says in complaint


@pytest.mark.parametrize("length", [0, 1, 300, -1])
def test_replay_explains_a_file_that_was_cut_short(length, run):
    torch.save({"format_version": 1, "op": "flip", "args": (_X, [0]), "kwargs": {}}, "call.pt")
    Path("call.pt").write_bytes(Path("call.pt").read_bytes()[:length])
    status, _, complaint = run("replay call.pt")
    assert (status, "cannot load call.pt" in complaint) == (2, True)


def test_a_mismatch_exits_1_and_replays(run):
    with wrong_flip():
        status, printed, report = run("audit --json report.json --save kept program.py", _FLIPS)
        (finding,) = json.loads(Path("report.json").read_text())["mismatches"]
        assert (status, printed, finding["line"]["number"]) == (1, "[2, 1, 0]\n", 2)
        assert "MISMATCH: flip at program.py:2" in report
        assert f"python -m bten replay {finding['saved']}" in report
        assert run(f"replay {finding['saved']}")[0] == 1
        assert run("audit program.py", _FLIPS + "raise SystemExit(0)")[0] == 1
        assert run("audit program.py", _FLIPS + "raise SystemExit(256)")[0] == 1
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
