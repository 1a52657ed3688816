"""Build, test, time and sanitize the CUDA back end on this machine's GPU, with no network.

However the run ends, it leaves a summary and one archive in the results folder.
"""

import argparse
import os
import signal
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from . import report, running
from .results import Result, result_of
from .running import Ending, Limits
from .stages import NAMES, Stage, Step, all_stages

_PUBLISH_SECONDS = 10


class Run:
    def __init__(self, stages: dict[str, Stage], limits: Limits, logs: Path, results: Path) -> None:
        self._stages, self._limits, self._logs, self._results = stages, limits, logs, results
        self._endings: dict[str, Ending] = {}
        self._seconds = dict.fromkeys(stages, 0.0)

    def _steps(self, name: str) -> dict[str, Result]:
        begun = [step for step in self._stages[name].steps if step.name in self._endings]
        return {step.name: result_of(step, self._endings[step.name]) for step in begun}

    def publish(self) -> dict[str, Result]:
        steps = {name: self._steps(name) for name in self._stages}
        machine = steps["build"].get("machine", {})
        stages = {
            name: {
                "stage": name,
                "passed": sum(step["passed"] for step in steps[name].values()) == len(stage.steps),
                "seconds": self._seconds[name],
                "torch": machine.get("torch"),
                "gpu": machine.get("gpu"),
                "steps": steps[name],
            }
            for name, stage in self._stages.items()
        }
        report.publish(list(stages.values()), self._logs, self._results)
        return stages

    def _run_step(self, step: Step, deadline: float, sharers: int) -> None:
        self._endings[step.name] = Ending(cut_short="still running when this was written")
        now = time.monotonic()
        self._endings[step.name] = running.run(step, now + (deadline - now) / sharers, self._limits)

    def _run_stage(self, name: str, deadline: float) -> None:
        stage, started = self._stages[name], time.monotonic()
        count = len(stage.steps)
        with ThreadPoolExecutor(count if stage.side_by_side else 1) as pool:
            futures = [
                pool.submit(self._run_step, step, deadline, 1 if stage.side_by_side else count - at)
                for at, step in enumerate(stage.steps)
            ]
            while wait(futures, _PUBLISH_SECONDS).not_done:
                self._seconds[name] = time.monotonic() - started
                self.publish()
        self._seconds[name] = time.monotonic() - started
        for future in futures:
            future.result()

    def until(self, deadline: float) -> list[Result]:
        """Time that a stage does not need goes to the later ones."""
        stages, weights = self.publish(), sum(stage.weight for stage in self._stages.values())
        for name, stage in self._stages.items():
            if self._limits.reason_to_stop(deadline):
                break
            print(f"{name}: running", flush=True)
            now = time.monotonic()
            self._run_stage(name, now + (deadline - now) * stage.weight / weights)
            stages, weights = self.publish(), weights - stage.weight
            print(report.headline(stages[name]), flush=True)
            if not stages["build"]["passed"]:
                break
        return list(stages.values())


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="make gpu-check ARGS=...",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--stages", nargs="+", choices=NAMES, default=NAMES, help="build always comes first")
    add("--results", type=Path, default=Path("build/gpu-check"), help="where the report goes")
    add("--seconds", type=float, default=570, help="for the whole run")
    add("--patience", type=float, default=60, help="seconds until a test or a row counts as hung")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="processes that run tests")
    return parser.parse_args()


def main() -> int:
    started, options = time.monotonic(), _options()
    options.results.mkdir(parents=True, exist_ok=True)
    limits = Limits(options.patience, grace=min(options.seconds / 20, 4))
    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, lambda *_: limits.interrupted.set())

    with tempfile.TemporaryDirectory(prefix="gpu-check-") as folder:
        logs = Path(folder)
        known = all_stages(logs, options.jobs, options.patience)
        chosen = {name: known[name] for name in ("build", *options.stages)}
        # Stopping a step takes up to two graces, and the report a third.
        deadline = started + options.seconds - 3 * limits.grace
        stages = Run(chosen, limits, logs, options.results).until(deadline)
        print(f"\n{report.summary(stages, logs)}\nAll of it: {options.results / report.ARCHIVE}")
    return int(not all(stage["passed"] for stage in stages))


if __name__ == "__main__":
    sys.exit(main())
