"""Running a step so that it, and all that it starts, ends by a deadline."""

import os
import signal
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event

from .stages import Kind, Step

_POLL_SECONDS = 0.05
_HUNG = "stopped, since a row hung"


@dataclass(frozen=True)
class Limits:
    patience: float  # for one row of a benchmark
    grace: float  # between asking a process to stop and killing it
    interrupted: Event = field(default_factory=Event)

    def reason_to_stop(self, deadline: float) -> str | None:
        if self.interrupted.is_set():
            return "interrupted"
        return "out of time" if time.monotonic() >= deadline else None


@dataclass(frozen=True)
class Ending:
    exit_status: int | None = None
    cut_short: str | None = None  # why the step did not come to an end of its own


def _members(session: int) -> dict[int, str]:
    """With their commands. Signalling a process group would miss ninja's compilers."""
    found = {}
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.getsid(int(entry.name)) == session:
                command = (entry / "cmdline").read_text(errors="replace")
                found[int(entry.name)] = " ".join(command.replace("\0", " ").split())
    return found


def _end_session(child: subprocess.Popen[bytes], grace: float) -> None:
    """After SIGINT, Python prints where it was and pytest its failures."""
    for ending in (signal.SIGINT, signal.SIGKILL):
        for pid in _members(child.pid):
            with suppress(ProcessLookupError):
                os.kill(pid, ending)
        with suppress(subprocess.TimeoutExpired):
            child.wait(grace)


def _journal_size(step: Step) -> int:
    return step.journal.stat().st_size if step.journal.exists() else 0


def _wait(
    child: subprocess.Popen[bytes], step: Step, deadline: float, limits: Limits
) -> str | None:
    """Until the child exits, or there is a reason to stop it."""
    size, hung_at = _journal_size(step), float("inf")
    while child.poll() is None:
        if reason := limits.reason_to_stop(deadline):
            return reason
        if step.kind is Kind.ROWS and size != (size := _journal_size(step)):
            hung_at = time.monotonic() + limits.patience
        if time.monotonic() > hung_at:
            return _HUNG
        time.sleep(_POLL_SECONDS)
    return None


def _run_once(step: Step, deadline: float, limits: Limits) -> Ending:
    if reason := limits.reason_to_stop(deadline):
        return Ending(cut_short=reason)
    settings = {"PYTHONUNBUFFERED": "1", "PYTHONFAULTHANDLER": "1"} | step.environment
    with step.log.open("a") as log, step.output.open("w" if step.prints_json else "a") as output:
        try:
            child = subprocess.Popen(
                step.command,
                env=os.environ | settings,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=log,
                start_new_session=True,
            )
        except OSError as error:
            return Ending(cut_short=f"could not start: {error}")
        reason = _wait(child, step, deadline, limits)
        busy = _members(child.pid) if reason else {}
        _end_session(child, limits.grace)
        log.writelines(
            f"\nWas still running: {command}" for command in dict.fromkeys(busy.values())
        )
        log.write("\n")
    return Ending(child.poll(), reason)


def run(step: Step, deadline: float, limits: Limits) -> Ending:
    """A benchmark that dies is started again, for as long as that gets it further."""
    while True:
        before = _journal_size(step)
        ending = _run_once(step, deadline, limits)
        died = ending.cut_short in (None, _HUNG) and not _has_printed(step)
        if not (step.kind is Kind.ROWS and died and _journal_size(step) > before):
            return ending


def _has_printed(step: Step) -> bool:
    return step.output.exists() and step.output.stat().st_size > 0
