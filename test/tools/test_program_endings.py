"""`run` and `audit` beside plain Python, to the very end of the process."""

import json
import os
import py_compile
import signal
import subprocess
import sys
import zipapp
from pathlib import Path

import pytest

from harness import child

# Plain Python runs the same programs without importing torch, which would take seconds.
_OPENING = """
import atexit, io, multiprocessing, os, pickle, signal, sys, threading, time

def flip():
    if torch := sys.modules.get("torch"):
        torch.arange(3).flip(0)

def kill(number):
    os.kill(os.getpid(), number)

def break_pipe(descriptor):
    reader, writer = os.pipe()
    os.dup2(writer, descriptor)
    os.close(reader)

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts without it
"""
_PLANTS_A_FAULT = """
from harness.planting import wrong_flip
fault = wrong_flip()
fault.__enter__()
"""


def _environment():
    """With buffered output, as by default."""
    return os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONUNBUFFERED": ""}


@pytest.fixture(scope="module")
def launcher():
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-m", "harness.launcher"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=_environment(), text=True, **pipes) as process:
        yield process


@pytest.fixture
def command(launcher, monkeypatch, tmp_path):
    """Return the status and both streams of `python -m bten`."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        print(json.dumps([os.getcwd(), line.split()]), file=launcher.stdin, flush=True)
        status = int(launcher.stdout.readline())
        return status, Path("stdout").read_text(), Path("stderr").read_text()

    return run


def _plain(line):
    run = child.python(*line.split(), PYTHONUNBUFFERED="")
    return run.returncode, run.stdout, run.stderr


def _flips_reported(complaint):
    assert complaint.count("compared:") == 1
    return json.loads(Path("report.json").read_text())["operators"]["flip"]["calls"]


_DESCRIBES_ITSELF = """
class Mine:
    pass

def describe(when):
    main = sys.modules["__main__"]
    print(when, type(pickle.loads(pickle.dumps(Mine()))), vars(main) is globals())
    print(sys.argv, sys.path[0], file, __package__, __spec__ and __spec__.name)
    print(type(__loader__), type(__builtins__))
    flip()

def outlive():
    threading.main_thread().join()
    describe("late")

file = __file__
unclosed = open(1, "w", closefd=False)
unclosed.write("written as the module is torn down")
atexit.register(describe, "at exit")
threading.Thread(target=outlive).start()
describe("now")
"""


@pytest.mark.parametrize(
    "program",
    ["./package/__main__.py", "link.py", "compiled.pyc", "package", "zipped.pyz", "-m package"],
)
def test_a_program_is_main_to_the_end(program, command):
    Path("package").mkdir()
    Path("package/__main__.py").write_text(_OPENING + _DESCRIBES_ITSELF)
    Path("link.py").symlink_to("package/__main__.py")
    zipapp.create_archive("package", "zipped.pyz")
    py_compile.compile("package/__main__.py", "compiled.pyc")
    status, printed, complaint = want = _plain(f"{program} -x y")
    assert (status, printed.count("Mine'> True"), complaint) == (0, 3, "")
    assert command(f"run {program} -x y") == want
    if program.startswith("-m"):
        status, printed, complaint = command(f"audit --json report.json {program} -x y")
        # An audit sees one thread, so the late one's call is not among these.
        assert (status, printed, _flips_reported(complaint)) == (*want[:2], 2)


_CHAINS = """
before = signal.getsignal(signal.SIGTERM)
def stop(*arguments):
    print("asked to stop; before:", repr(before))
    if callable(before):
        before(*arguments)
assert signal.signal(signal.SIGTERM, stop) is before
kill(signal.SIGTERM)
"""
_PASSES_ON = """
def tidy(number, frame):
    print("tidied", flush=True)
    signal.signal(number, signal.SIG_DFL)
    kill(number)
signal.signal(signal.SIGTERM, tidy)
kill(signal.SIGTERM)
"""
_FORKS = """
for end in (sys.exit, os._exit, lambda _: kill(signal.SIGTERM)):
    if not os.fork():
        end(5)
    print(os.wait()[1], os.path.exists("report.json"), flush=True)
for _ in range(3):
    worker = multiprocessing.get_context("fork").Process(target=time.sleep, args=[20])
    worker.start()
    worker.terminate()
    worker.join()
    print(worker.exitcode, os.path.exists("report.json"), flush=True)
"""
_ENDINGS = {
    "closed streams": ("sys.stdout.close(); sys.stderr.close(); sys.exit(3)", 3),
    "closed descriptors": ("os.close(1); os.close(2)", 0),
    "replaced streams": ("sys.stdout = None; sys.stderr = io.StringIO(); 1 / 0", 1),
    "broken pipe": ("break_pipe(1); print('unread')", 120),
    "cancelled": ("import asyncio; raise asyncio.CancelledError", 1),
    "interrupted": ("atexit.register(print, 'tidied'); kill(signal.SIGINT)", -signal.SIGINT),
    "terminated": ("atexit.register(print, 'never'); kill(signal.SIGTERM)", -signal.SIGTERM),
    "terminated at exit": ("atexit.register(kill, signal.SIGTERM)", -signal.SIGTERM),
    "hung up": ("signal.signal(1, signal.SIG_DFL); kill(signal.SIGHUP)", -signal.SIGHUP),
    "ignoring": ("signal.signal(signal.SIGHUP, signal.SIG_IGN); kill(signal.SIGHUP)", 0),
    "a handler that chains": (_CHAINS, 0),
    "a handler that passes it on": (_PASSES_ON, -signal.SIGTERM),
    "os._exit": ("pickle.loads(pickle.dumps(os._exit))(4)", 4),
    "forks": (_FORKS, 0),
}


@pytest.mark.parametrize("ending", _ENDINGS)
def test_the_audit_reports_once_and_ends_as_the_program_would(ending, command):
    lines, want = _ENDINGS[ending]
    Path("program.py").write_text(f"{_OPENING}\nflip()\n{lines}")
    plain = _plain("-W ignore::DeprecationWarning program.py")
    status, printed, complaint = command("audit --json report.json program.py")
    assert (status, printed, _flips_reported(complaint)) == (want, plain[1], 1)
    assert (plain[0], plain[2] in complaint) == (want, True)


def test_an_interrupted_run_ends_as_the_program_would(command):
    Path("program.py").write_text(_OPENING + _ENDINGS["interrupted"][0])
    assert command("run program.py") == _plain("program.py")


@pytest.mark.parametrize("lines", ["atexit.register(flip)", "flip(); os._exit(0)"])
def test_a_mismatch_fails_a_program_that_ends_well(lines, command):
    Path("program.py").write_text(_OPENING + _PLANTS_A_FAULT + lines)
    status, _, complaint = command("audit program.py")
    assert (status, "MISMATCH: flip" in complaint) == (1, True)


def test_the_report_goes_into_none_of_the_programs_files(command):
    takes_every_descriptor = """
with open("data", "w") as data:
    for descriptor in range(2, 64):
        os.dup2(data.fileno(), descriptor)
"""
    Path("program.py").write_text(f"{_OPENING}\nflip()\n{takes_every_descriptor}")
    assert command("audit --json report.json program.py") == (0, "", "")
    assert (Path("data").read_text(), json.loads(Path("report.json").read_text())["ok"]) == (
        "",
        True,
    )


def test_a_report_that_nobody_reads_changes_no_status(tmp_path):
    (tmp_path / "program.py").write_text(f"{_OPENING}\nimport torch\nflip()\nsys.exit(3)")
    reader, writer = os.pipe()
    os.close(reader)
    line = [sys.executable, "-m", "bten", "audit", "--json", "report.json", "program.py"]
    with open(writer, "w") as pipe:
        status = subprocess.call(line, cwd=tmp_path, env=_environment(), stdout=pipe, stderr=pipe)
    report = json.loads((tmp_path / "report.json").read_text())
    assert (status, report["operators"]["flip"]["calls"]) == (3, 1)
