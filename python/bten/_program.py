"""Running a user's script or module in this process, as the `python` command would."""

import atexit
import builtins
import io
import os
import pkgutil
import runpy
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.machinery import SourceFileLoader, SourcelessFileLoader
from types import CodeType, ModuleType
from typing import Any

from bten._tracebacks import drop_own_frames

# What `python -m` itself calls. runpy's public functions take `__main__` away as they return.
_run_module_as_main = runpy._run_module_as_main  # type: ignore[attr-defined]
_NoSuchModule = runpy._Error  # type: ignore[attr-defined]


class ProgramNotFoundError(Exception):
    """The message and the exit status are those that Python gives."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(f"{sys.executable}: {message}")
        self.status = status


def flush_standard_streams() -> None:
    """A program may have closed them, or replaced them with anything."""
    for name in ("stderr", "stdout"):
        with suppress(Exception):
            getattr(sys, name).flush()


def _complain(message: object) -> None:
    with suppress(Exception):
        if stream := sys.stderr or sys.__stderr__:
            stream.write(f"{message}\n")


def _status_of(stop: SystemExit) -> int:
    if stop.code is None or isinstance(stop.code, int):
        return stop.code or 0
    _complain(stop.code)
    return 1


def _print_uncaught(error: BaseException) -> int:
    """Return the exit status, which the program's own hook may choose."""
    drop_own_frames(error)
    described = type(error), error, error.__traceback__
    sys.last_type, sys.last_value, sys.last_traceback = described
    try:
        sys.excepthook(*described)
    except SystemExit as stop:
        return _status_of(stop)
    except BaseException as failure:
        drop_own_frames(failure)
        _complain("Error in sys.excepthook:")
        sys.__excepthook__(type(failure), failure, failure.__traceback__)
        _complain("\nOriginal exception was:")
        sys.__excepthook__(*described)
    return 1


def _silence(printed: BaseException) -> None:
    """Keep Python from printing an error again when it reaches the top."""
    hook = sys.excepthook

    def once(kind: type[BaseException], error: BaseException, traceback: Any) -> None:
        sys.excepthook = hook
        if error is not printed:
            hook(kind, error, traceback)

    sys.excepthook = once


def _set_import_folder(folder: str) -> None:
    """In place of the working directory, which `python -m bten` put there unless told not to."""
    if not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
        sys.path[0] = folder


def _read_script(path: str, namespace: dict[str, Any]) -> CodeType:
    try:
        with io.open_code(path) as file:
            contents = file.read()
    except OSError as error:
        cause = f"[Errno {error.errno}] {error.strerror}"
        raise ProgramNotFoundError(f"can't open file {path!r}: {cause}", 2) from None
    compiled: CodeType | None = pkgutil.read_code(io.BytesIO(contents))
    loader = SourcelessFileLoader if compiled else SourceFileLoader
    namespace.update(__file__=path, __cached__=None, __loader__=loader("__main__", path))
    return compiled or compile(contents, path, "exec", dont_inherit=True)


@dataclass(frozen=True)
class Program:
    target: str
    arguments: Sequence[str]
    is_module: bool

    def _start(self) -> None:
        main = sys.modules["__main__"] = ModuleType("__main__")
        namespace = vars(main)
        namespace.update(__builtins__=builtins, __annotations__={})
        sys.argv = ["-m" if self.is_module else self.target, *self.arguments]
        if self.is_module:
            _run_module_as_main(self.target)
            return
        path = os.getcwd() if self.target == "." else os.path.join(os.getcwd(), self.target)
        if pkgutil.get_importer(path):  # a folder or a zip file
            _set_import_folder(path)
            if sys.path[0] != path:
                sys.path.insert(0, path)
            _run_module_as_main("__main__", alter_argv=False)
            return
        _set_import_folder(os.path.dirname(os.path.realpath(path)))
        try:
            exec(_read_script(path, namespace), namespace)
        finally:
            flush_standard_streams()

    def run(self) -> int:
        """Return the program's exit status, having printed its traceback if it raised.

        A `KeyboardInterrupt` is passed on after that, since it has to end the process.
        """
        try:
            self._start()
            return 0
        except ProgramNotFoundError:
            raise
        except SystemExit as stop:
            if isinstance(stop.__context__, _NoSuchModule):
                raise ProgramNotFoundError(str(stop.__context__), 1) from None
            return _status_of(stop)
        except BaseException as error:
            uncaught = error  # printed outside this clause, so that no later error is chained to it
        status = _print_uncaught(uncaught)
        if type(uncaught) is KeyboardInterrupt and status == 1:
            _silence(uncaught)
            raise uncaught
        return status


def finish() -> None:
    """Wait for the program's threads and run its exit handlers, as Python does at its own end."""
    try:
        threading._shutdown()  # type: ignore[attr-defined]
    except BaseException as error:  # Ctrl-C ends only the wait, and changes no status
        _complain(f"Exception ignored in: {threading!r}")
        drop_own_frames(error)
        sys.__excepthook__(type(error), error, error.__traceback__)
    atexit._run_exitfuncs()


@contextmanager
def keeping_main_module() -> Iterator[None]:
    """For a caller that goes on after the program."""
    main = sys.modules["__main__"]
    try:
        yield
    finally:
        sys.modules["__main__"] = main
