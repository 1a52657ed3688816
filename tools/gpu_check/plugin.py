"""A pytest plugin under which a hang, a crash or a sticky CUDA error costs one process.

Each outcome is on disk at once, in the journal. Beside it, a process that dies leaves its stack.
"""

import faulthandler
import json
import os
import signal
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest
import torch

_MOST_TELLING = "test_table.py"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--journal", type=Path, required=True, help="add each outcome to this file")
    parser.addoption("--patience", type=float, help="seconds after which a test counts as hung")


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(_Guard(config.option.journal, config.option.patience))


def _sticky_error() -> str | None:
    """An illegal address or a device assert fails all later CUDA calls of its process."""
    try:
        if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
            torch.cuda.synchronize()
    except RuntimeError as error:
        return str(error)
    return None


class _Guard:
    def __init__(self, journal: Path, patience: float | None) -> None:
        self._journal, self._patience = journal, patience
        self._stack = journal.with_suffix(f".{os.getpid()}.stack").open("w")
        faulthandler.enable(self._stack)
        faulthandler.register(signal.SIGINT, self._stack, all_threads=False, chain=True)

    def _note(self, **entry: Any) -> None:
        with self._journal.open("ab", buffering=0) as file:  # one write, so that workers never mix
            file.write(json.dumps(entry).encode() + b"\n")

    def _note_failure(self, report: pytest.TestReport | pytest.CollectReport, outcome: str) -> None:
        text = report.longreprtext
        raised = [line[1:].strip() for line in text.splitlines() if line.startswith("E ")]
        reason = raised[0] if raised else text.partition("\n")[0]
        self._note(test=report.nodeid, outcome=outcome, reason=reason, details=text)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._note_failure(report, "error")

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items.sort(key=lambda item: item.path.name != _MOST_TELLING)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._note(collected=len(session.items))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.failed:
            self._note_failure(report, "failed")
        elif report.skipped:
            self._note(test=report.nodeid, outcome="skipped")
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self._note(test=item.nodeid, outcome="started", stack=Path(self._stack.name).name)
        if self._patience:  # it needs no GIL, so it also ends a wait inside the driver
            faulthandler.dump_traceback_later(self._patience, file=self._stack, exit=True)
        try:
            result = yield
            error = _sticky_error()
        finally:
            faulthandler.cancel_dump_traceback_later()
        if error:
            reason = f"left the GPU unusable: {error.splitlines()[0]}"
            self._note(test=item.nodeid, outcome="failed", reason=reason, details=error)
            os._exit(1)  # xdist starts another worker
        self._note(test=item.nodeid, outcome="ended")
        return result
