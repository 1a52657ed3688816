"""What each stage runs."""

import sys
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path


class Kind(Enum):
    PLAIN = auto()
    TESTS = auto()  # pytest, which keeps a journal of tests
    ROWS = auto()  # a benchmark, which keeps a journal of rows and can go on from it


@dataclass(frozen=True)
class Step:
    name: str
    command: tuple[str, ...]
    folder: Path
    kind: Kind = Kind.PLAIN
    environment: dict[str, str] = field(default_factory=dict)
    prints_json: bool = False
    must_print: str = ""

    @property
    def log(self) -> Path:
        return self.folder / f"{self.name}.log"

    @property
    def output(self) -> Path:
        return self.folder / f"{self.name}.out" if self.prints_json else self.log

    @property
    def journal(self) -> Path:
        return _journal(self.folder, self.name)


@dataclass(frozen=True)
class Stage:
    steps: tuple[Step, ...]
    weight: float  # in sharing the time that is left with the later stages
    side_by_side: bool = True


NAMES = ("build", "test", "bench", "sanitize")

_DESCRIBE_MACHINE = """
import json, torch
gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else None
print(json.dumps({"torch": str(torch.__version__), "gpu": gpu}))
"""
# These hold no GPU test, and import packages that an offline machine may lack.
_IGNORED = [
    f"--ignore-glob=*/test_{name}.py"
    for name in ("opinfo", "torch_programs", "bench_peers", "pyg*")
]


def _journal(folder: Path, name: str) -> Path:
    return folder / f"{name}.jsonl"


def _pytest(journal: Path) -> tuple[str, ...]:
    return (
        *(sys.executable, "-m", "pytest", "-q", "-m", "gpu", "--tb=short", *_IGNORED),
        *("-p", "no:cacheprovider", "-p", "no:faulthandler", "-p", f"{__package__}.plugin"),
        *("--continue-on-collection-errors", f"--journal={journal}"),
    )


# Other plugins only slow the start, and other threads would compete with the other workers.
_FOR_PYTEST = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "OMP_NUM_THREADS": "1"}


def _test(folder: Path, jobs: int, patience: float) -> Step:
    # Tests are handed out one by one, so that they start in order and a lost worker holds few.
    workers = ("-p", "xdist.plugin", f"-n{jobs}", "--maxschedchunk=1", "--max-worker-restart=9999")
    command = (*_pytest(_journal(folder, "pytest")), *workers, f"--patience={patience}")
    return Step("pytest", command, folder, Kind.TESTS, _FOR_PYTEST)


def _sanitize(folder: Path, tool: str) -> Step:
    sanitizer = [
        *("compute-sanitizer", "--tool", tool, "--error-exitcode", "9"),
        # torch makes runtime calls that it expects to fail, and checks the rest itself.
        *("--report-api-errors", "no"),
        # If it tired of waiting for torch to load, the tests would run unchecked.
        *("--launch-timeout", "0"),
        *("--kernel-name", "kns=bten"),
    ]
    if tool == "racecheck":  # which reports hazards inside CUB
        sanitizer += ["--kernel-name-exclude", "kns=bten_private"]
    return Step(
        tool,
        (*sanitizer, *_pytest(_journal(folder, tool)), "test/kernels/test_gpu_paths.py"),
        folder,
        Kind.TESTS,
        # Inside torch's cached blocks an overrun would go unseen.
        _FOR_PYTEST | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"},
        must_print="RACECHECK SUMMARY" if tool == "racecheck" else "ERROR SUMMARY",
    )


def _bench(folder: Path, name: str, script: str) -> Step:
    command = (sys.executable, f"bench/{script}.py", f"--log={_journal(folder, name)}")
    return Step(name, command, folder, Kind.ROWS, prints_json=True)


def all_stages(folder: Path, jobs: int, patience: float) -> dict[str, Stage]:
    """Their logs go to `folder`."""
    build = (sys.executable, "setup.py", "build_ext", "--inplace")
    building = (
        Step("build", build, folder, environment={"BTEN_CUDA": "1"}),
        Step("machine", (sys.executable, "-c", _DESCRIBE_MACHINE), folder, prints_json=True),
    )
    benchmarks = (
        _bench(folder, "workloads", "check_workloads"),
        _bench(folder, "bandwidth", "bandwidth"),
        _bench(folder, "scatter_paths", "scatter_paths"),
    )
    sanitizers = tuple(_sanitize(folder, tool) for tool in ("memcheck", "racecheck", "synccheck"))
    return {
        "build": Stage(building, weight=1000),  # nothing can run without it
        "test": Stage((_test(folder, jobs, patience),), weight=4),
        "bench": Stage(benchmarks, weight=2, side_by_side=False),
        "sanitize": Stage(sanitizers, weight=1),
    }
