"""Runs one turn of a comparison, and writes down what it took.

It is run by its path and imports bten only for bten's side, so that aten's pays for none of it.
"""

import atexit
import importlib._bootstrap
import json
import os
import re
import runpy
import sys
import threading
import time
from pathlib import Path
from typing import Any


class _ImportClock:
    """Adds up the time that the main thread spends loading modules, wherever it does so."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._is_running = False
        self._load = importlib._bootstrap._find_and_load  # type: ignore[attr-defined]
        importlib._bootstrap._find_and_load = self._timed_load  # type: ignore[attr-defined]

    def _timed_load(self, *arguments: Any) -> Any:
        if self._is_running or threading.current_thread() is not threading.main_thread():
            return self._load(*arguments)
        self._is_running, started = True, time.perf_counter()
        try:
            return self._load(*arguments)
        finally:
            self._is_running = False
            self.seconds += time.perf_counter() - started


def _peak_bytes() -> int | None:
    """Not from getrusage, which would count the peak of the parent too."""
    if sys.platform != "linux":
        return None
    return 1024 * int(re.findall(r"VmHWM:\s+(\d+) kB", Path("/proc/self/status").read_text())[0])


def _record_at_exit(file: str) -> None:
    process, imports, started = os.getpid(), _ImportClock(), time.perf_counter()

    @atexit.register  # the first to be registered runs last
    def record() -> None:
        if os.getpid() != process:
            return
        seconds = time.perf_counter() - started - imports.seconds
        Path(file).write_text(json.dumps({"work_seconds": seconds, "peak_bytes": _peak_bytes()}))


def _launch(turn: dict[str, Any], words: list[str]) -> None:
    _record_at_exit(turn["record"])
    sys.argv, sys.path[0] = words, os.getcwd()
    if turn["enable"] is not None:
        import bten

        if turn["pyg"]:
            bten.pyg.enable(devices=turn["enable"]["devices"])
        bten.enable(**turn["enable"])
    if turn["is_module"]:
        runpy.run_module(words[0], run_name="__main__", alter_sys=True)
    else:
        sys.path[0] = os.path.dirname(os.path.realpath(words[0]))
        runpy.run_path(words[0], run_name="__main__")


if __name__ == "__main__":
    _launch(json.loads(sys.argv[1]), sys.argv[2:])
