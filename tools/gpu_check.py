"""Build, test, sanitize and time the CUDA back end on this machine's GPU, with no network.

Each stage leaves STAGE.json and the output of its commands in the results folder.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import torch

SECONDS_PER_STAGE = 570
# These hold no GPU test, and import packages that an offline machine may lack.
_IGNORED = [f"--ignore=test/test_{name}.py" for name in ("opinfo", "torch_programs", "bench_peers")]
PYTEST = (sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-m", "gpu", *_IGNORED)


@dataclass(frozen=True)
class Step:
    name: str
    command: tuple[str, ...]
    environment: dict[str, str] = field(default_factory=dict)
    prints_json: bool = False


def _build() -> Step:
    """For this GPU alone if there is one, which is quickest."""
    settings = {"BTEN_CUDA": "1"}
    if torch.cuda.is_available() and "TORCH_CUDA_ARCH_LIST" not in os.environ:
        settings["TORCH_CUDA_ARCH_LIST"] = "native"
    return Step("build", (sys.executable, "setup.py", "build_ext", "--inplace"), settings)


def _sanitize(tool: str) -> Step:
    # torch makes runtime calls that it expects to fail, and checks the rest itself.
    reporting = ("--error-exitcode", "9", "--report-api-errors", "no")
    sanitizer = ("compute-sanitizer", "--tool", tool, *reporting)
    return Step(
        tool,
        (*sanitizer, "--kernel-name", "kns=bten", *PYTEST, "test/test_gpu_paths.py"),
        # Inside torch's cached blocks an overrun would go unseen.
        {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"},
    )


STAGES = {
    "build": [_build()],
    "test": [Step("pytest", PYTEST)],
    "sanitize": [_sanitize(tool) for tool in ("memcheck", "racecheck", "synccheck")],
    "bench": [
        Step("bandwidth", (sys.executable, "bench/bandwidth.py"), prints_json=True),
        Step(
            "workloads",
            (sys.executable, "-m", "bten", "check", "--device", "cuda", "--json"),
            prints_json=True,
        ),
    ],
}


def _test_counts(report: Path) -> dict[str, int]:
    (suite,) = ElementTree.parse(report).iter("testsuite")
    return {key: int(suite.attrib[key]) for key in ("tests", "failures", "errors", "skipped")}


def run_step(step: Step, folder: Path, seconds: float) -> dict[str, Any]:
    """`timeout` ends the command's children too, and exits with 124."""
    log, report = folder / f"{step.name}.log", folder / f"{step.name}.xml"
    report.unlink(missing_ok=True)
    with log.open("w") as output:
        child = subprocess.run(
            ("timeout", "--kill-after=10", str(max(seconds, 1)), *step.command),
            env=os.environ | step.environment | {"PYTEST_ADDOPTS": f"--junit-xml='{report}'"},
            stdout=subprocess.PIPE if step.prints_json else output,
            stderr=output,
            check=False,
        )
    result: dict[str, Any] = {"exit_status": child.returncode, "passed": child.returncode == 0}
    if child.stdout:
        result |= json.loads(child.stdout)
    if report.exists():
        result |= _test_counts(report)
        # Without a GPU every test skips, and pytest calls that a success.
        result["passed"] &= result["skipped"] < result["tests"]
    if not result["passed"]:
        print(f"{step.name} failed; {log} ends:", *log.read_text().splitlines()[-30:], sep="\n")
    return result


def run_stage(name: str, folder: Path) -> bool:
    print(f"{name}: running", flush=True)
    started = time.monotonic()
    steps = {
        step.name: run_step(step, folder, started + SECONDS_PER_STAGE - time.monotonic())
        for step in STAGES[name]
    }
    passed, seconds = all(step["passed"] for step in steps.values()), time.monotonic() - started
    result = {
        "stage": name,
        "passed": passed,
        "seconds": seconds,
        "torch": str(torch.__version__),
        "gpu": torch.cuda.get_device_name() if torch.cuda.is_available() else None,
        "steps": steps,
    }
    path = folder / f"{name}.json"
    path.write_text(json.dumps(result, indent=2) + "\n")
    print(f"{name}: {'passed' if passed else 'FAILED'} in {seconds:.0f} s; see {path}", flush=True)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stages", nargs="+", choices=list(STAGES), default=list(STAGES))
    parser.add_argument("--results", type=Path, default=Path("build/gpu-check"))
    options = parser.parse_args()
    options.results.mkdir(parents=True, exist_ok=True)

    failed = []
    for name in options.stages:
        if not run_stage(name, options.results):
            failed.append(name)
        if "build" in failed:
            break
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
