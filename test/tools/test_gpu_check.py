"""`make gpu-check` on small projects with planted faults."""

import json
import os
import signal
import sys
import tarfile
from pathlib import Path
from textwrap import dedent
from types import SimpleNamespace

import pytest

from harness import child

# Loads at once, and has a GPU that a test can break for the rest of its process.
_TORCH = """
    __version__ = "0.1"
    class cuda:
        is_broken = False
        is_available = is_initialized = lambda: True
        get_device_name = lambda: "Pretended"
        def synchronize():
            if cuda.is_broken:
                raise RuntimeError("CUDA error: an illegal memory access\\nAdvice")
"""
_TESTS = """
import ctypes, os, signal, time
import pytest, torch
pytestmark = pytest.mark.gpu
"""
# Its parent is the checker, and it lets the tests know.
_SETUP = "import os; open('checker', 'w').write(str(os.getppid()))"


@pytest.fixture
def check(tmp_path, monkeypatch):
    """Run the checker on a project of the given files, and read what it leaves."""
    monkeypatch.chdir(tmp_path)

    def run(arguments, files, **environment):
        for name, text in ({"torch.py": _TORCH, "setup.py": _SETUP} | files).items():
            path = Path(name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(_TESTS * name.startswith("test/") + dedent(text))
            path.chmod(0o755)
        settings = {
            "PYTHONPATH": os.pathsep.join([str(child.ROOT), *sys.path]),
            "PYTEST_ADDOPTS": "",
        }
        settings |= {"TMPDIR": str(tmp_path)} | environment
        ran = child.python("-m", "tools.gpu_check", "--results=out", *arguments.split(), **settings)
        with tarfile.open("out/gpu-check.tar.gz") as archive:
            packed = {Path(m.name).name: archive.extractfile(m).read().decode() for m in archive}
        loose = {path.name: path for path in Path("out").iterdir() if path.suffix != ".gz"}
        assert all(packed[name] == path.read_text() for name, path in loose.items())
        assert len(loose) <= 5
        stages = [json.loads(packed[name]) for name in loose if name.endswith(".json")]
        steps = {name: step for stage in stages for name, step in stage["steps"].items()}
        return SimpleNamespace(
            status=ran.returncode,
            printed=ran.stdout,
            summary=packed["summary.txt"],
            packed=packed,
            steps=steps,
        )

    return run


def _reasons(step):
    return {problem["name"].rpartition("::")[2]: problem["reason"] for problem in step["problems"]}


def test_a_sound_project_passes_and_its_table_runs_first(check):
    files = {
        "test/test_a.py": "def test_a(): pass\ndef test_unwanted(): assert False",
        "test/test_table.py": "def test_table(): pass",
    }
    left = check("--stages test --jobs 1", files, PYTEST_ADDOPTS="-k 'not unwanted'")
    assert (left.status, left.summary in left.printed) == (0, True)
    for part in ("torch 0.1, GPU: Pretended", "build: passed", "2 of 2 tests passed"):
        assert part in left.summary
    journal = left.packed["pytest.jsonl"]
    assert journal.index("::test_table") < journal.index("::test_a")


def test_a_hang_a_crash_and_a_sticky_error_each_cost_one_test(check):
    tests = """
        def test_hangs(): ctypes.PyDLL(None).pause()  # holding the GIL
        def test_crashes(): ctypes.string_at(0)
        def test_breaks_the_gpu():
            torch.cuda.is_broken = True
            torch.cuda.synchronize()
        def test_breaks_it_unnoticed(): torch.cuda.is_broken = True
        def test_is_wrong(): assert 1 + 1 == 3
        @pytest.mark.parametrize("turn", range(20))
        def test_is_right(turn): torch.cuda.synchronize()
    """
    files = {"test/test_faults.py": tests, "test/test_import.py": "import absent"}
    left = check("--stages test --jobs 2 --patience 3", files)
    step = left.steps["pytest"]
    assert _reasons(step) == {
        "test/test_import.py": "ModuleNotFoundError: No module named 'absent'",
        "test_hangs": "hung: Timeout (0:00:03)!",
        "test_crashes": "Fatal Python error: Segmentation fault",
        "test_breaks_the_gpu": "RuntimeError: CUDA error: an illegal memory access",
        "test_breaks_it_unnoticed": "left the GPU unusable: CUDA error: an illegal memory access",
        "test_is_wrong": "assert (1 + 1) == 3",
    }
    assert (left.status, step["passes"], step["failures"], step["not_run"]) == (1, 20, 5, 0)
    assert all(f"{name}: {reason}" in left.summary for name, reason in _reasons(step).items())
    for problem in step["problems"]:
        if problem["name"].endswith(("hangs", "crashes", "wrong")):
            assert f"in {problem['name'].rpartition('::')[2]}" in problem["details"]


def test_the_test_stage_fails_when_every_test_skips(check):
    left = check("--stages test --jobs 1", {"test/test_a.py": "def test(): pytest.skip()"})
    step = left.steps["pytest"]
    assert (left.status, step["exit_status"], step["tests"], step["skipped"]) == (1, 0, 1, 1)


def test_the_test_stage_fails_when_every_test_is_deselected(check):
    conftest = """
        from harness.selection import Selection
        def pytest_configure(config): config.pluginmanager.register(Selection())
    """
    test = "@pytest.mark.deselect_if(True, reason='no GPU')\ndef test(): pass"
    left = check("--stages test --jobs 1", {"conftest.py": conftest, "test/test_a.py": test})
    assert (left.status, left.steps["pytest"]["tests"]) == (1, 0)
    assert "no test ran: torch sees no GPU" in left.summary
    assert "1 deselected: no GPU" in left.packed["pytest.log"]


def _is_running(pid):
    command = Path(f"/proc/{pid}/cmdline")
    return command.exists() and bool(command.read_bytes())


def test_a_hung_build_ends_at_the_deadline_with_all_that_it_started(check):
    setup = """
        import os, signal, subprocess
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        print("compiling")
        compiler = subprocess.Popen(["sleep", "900"], preexec_fn=os.setpgrp)  # as ninja does
        open("compiler", "w").write(str(compiler.pid))
        compiler.wait()
    """
    left = check("--seconds 4", {"setup.py": setup})
    assert left.status == 1
    for part in ("FAILED, out of time", "compiling", "running: sleep 900", "sanitize: NOT RUN"):
        assert part in left.summary
    assert not _is_running(Path("compiler").read_text())


def test_a_terminated_run_keeps_the_tests_that_have_run(check):
    tests = """
        def test_is_wrong(): assert 1 + 1 == 3
        def test_is_right(): pass
        def test_is_slow():
            os.kill(int(open("checker").read()), signal.SIGTERM)
            time.sleep(900)
        def test_is_late(): pass
    """
    left = check("--jobs 1 --seconds 200", {"test/test_a.py": tests})
    step = left.steps["pytest"]
    assert _reasons(step) == {
        "test_is_wrong": "assert (1 + 1) == 3",
        "test_is_slow": "did not finish",
    }
    assert "in test_is_slow" in step["problems"][1]["details"]
    assert (left.status, step["cut_short"], step["passes"], step["not_run"]) == (
        1,
        "interrupted",
        1,
        1,
    )
    assert "bench: NOT RUN" in left.summary


def test_a_killed_run_keeps_the_stages_that_have_run(check):
    killer = "import os, signal; os.kill(os.getppid(), signal.SIGKILL)"
    files = {"test/test_a.py": "def test(): pass", "bench/check_workloads.py": killer}
    left = check("--jobs 1", files)
    assert left.status == -signal.SIGKILL
    assert "1 of 1 tests passed" in left.summary


def test_a_benchmark_goes_on_after_a_row_that_crashes_hangs_or_raises(check):
    script = """
        import ctypes, sys, time
        import row_log
        from bten._check.report import Label
        sys.argv.append("--device=cpu")
        options = row_log.parse(row_log.parser("", 0))
        def row(name, work):
            label = Label("planted", name, "row", "bool")
            return label, lambda: work() or vars(label) | {"mismatch": None, "agrees": True}
        rows = row_log.measured([
            row("first", int),
            row("crashes", lambda: ctypes.string_at(0)),
            row("raises", lambda: 1 / 0),
            row("hangs", lambda: time.sleep(900)),
            row("last", int),
        ], options)
        sys.exit(row_log.print_json(rows, options))
    """
    files = {
        "bench/bandwidth.py": script,
        "bench/check_workloads.py": "",
        "bench/scatter_paths.py": "",
    }
    left = check("--stages bench --patience 2", files)
    step = left.steps["bandwidth"]
    assert (left.status, [row["op"] for row in step["results"]]) == (1, ["first", "last"])
    assert _reasons(step) == {
        "crashes, row, bool": "the process ended during this row",
        "raises, row, bool": "ZeroDivisionError: division by zero",
        "hangs, row, bool": "the process ended during this row",
    }
    for part in ("Segmentation fault", "KeyboardInterrupt"):
        assert part in left.packed["bandwidth.log"]


def test_a_sanitizer_has_to_say_that_it_checked(check, tmp_path):
    sanitizer = f"""\
        #!/bin/sh
        tool=$2
        while [ "$1" != "{sys.executable}" ]; do shift; done
        "$@"
        case $tool in
          memcheck) echo "ERROR SUMMARY: 0 errors" ;;
          synccheck) echo "ERROR SUMMARY: 2 errors"; exit 9 ;;
        esac
    """
    files = {
        "bin/compute-sanitizer": sanitizer,
        "test/kernels/test_gpu_paths.py": "def test(): pass",
    }
    left = check("--stages sanitize", files, PATH=str(tmp_path / "bin"))
    assert [tool for tool, step in left.steps.items() if not step["passed"]] == [
        "racecheck",
        "synccheck",
    ]
    for part in ("printed no RACECHECK SUMMARY", "ERROR SUMMARY: 2 errors"):
        assert part in left.summary


def test_a_missing_sanitizer_is_reported(check, tmp_path):
    left = check("--stages sanitize", {}, PATH=str(tmp_path))
    assert (left.status, left.summary.count("could not start")) == (1, 3)
