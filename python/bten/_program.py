"""Running a user's script or module in this process, as the `python` command would."""

import os
import runpy
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from types import TracebackType


class ProgramNotFoundError(Exception):
    """The message and the exit status are those that Python gives."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(f"{sys.executable}: {message}")
        self.status = status


def _without_launcher(traceback: TracebackType | None) -> TracebackType | None:
    while traceback and traceback.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
        traceback = traceback.tb_next
    return traceback


def _status_of(stop: SystemExit) -> int:
    if stop.code is None or isinstance(stop.code, int):
        return stop.code or 0
    print(stop.code, file=sys.stderr)
    return 1


@dataclass(frozen=True)
class Program:
    target: str
    arguments: Sequence[str]
    is_module: bool

    def _start(self) -> None:
        sys.argv = [self.target, *self.arguments]
        if self.is_module:
            runpy.run_module(self.target, run_name="__main__", alter_sys=True)
            return
        if not getattr(sys.flags, "safe_path", False):
            sys.path[0] = os.path.dirname(os.path.realpath(self.target))
        runpy.run_path(os.path.abspath(self.target), run_name="__main__")

    def run(self) -> int:
        """Return the program's exit status, having printed its traceback if it raised."""
        try:
            self._start()
        except SystemExit as stop:
            return _status_of(stop)
        except Exception as error:
            traceback = _without_launcher(error.__traceback__)
            if isinstance(error, OSError) and traceback is None:
                cause = f"[Errno {error.errno}] {error.strerror}"
                raise ProgramNotFoundError(
                    f"can't open file {os.path.abspath(self.target)!r}: {cause}", 2
                ) from None
            if isinstance(error, ImportError) and traceback is None:
                raise ProgramNotFoundError(str(error), 1) from None
            sys.excepthook(type(error), error.with_traceback(traceback), traceback)
            return 1
        return 0
