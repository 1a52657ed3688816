"""Getting a report out before a signal or `os._exit` ends the process.

The program must not notice: libraries look at a signal's handler to decide whether to install
theirs, and call the one that they find. So it is shown the default where ours stands in.
"""

import _signal  # type: ignore[import-not-found]
import os
import signal
import threading
from collections.abc import Callable
from contextlib import ExitStack
from types import FrameType
from typing import Any, NoReturn

import torch

# SIGQUIT is left as the way to stop at once, since Python runs no handler inside an operator.
_FATAL = frozenset(
    (
        *(signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGPIPE),
        *(signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM, signal.SIGXCPU),
    )
)
_set_handler, _get_handler, _exit = _signal.signal, _signal.getsignal, os._exit


class LastWords:
    """Calls `speak` once, in this process and in no child: when asked, or as the process dies.

    `speak` returns the status to exit with if the program's own is 0.
    """

    def __init__(self, speak: Callable[[], int]) -> None:
        # It may be called from inside a compiled function.
        self._speak: Callable[[], int] = torch.compiler.disable(speak)  # type: ignore[no-untyped-call]
        self._process = os.getpid()
        self._speaking = threading.RLock()
        self._verdict: int | None = None
        self._is_watching = False
        self._forking = threading.local()

    def watch(self) -> None:
        self._is_watching = True
        for number in _FATAL:
            if _get_handler(number) == _signal.SIG_DFL:
                _set_handler(number, self._die)
        _signal.signal, _signal.getsignal = self._set_for_program, self._get_for_program

        def exit_at_once(status: int) -> NoReturn:
            try:
                status = self.exit_status(status)
            finally:
                _exit(status)

        exit_at_once.__module__, exit_at_once.__qualname__ = "os", "_exit"  # so that it pickles
        os._exit = exit_at_once
        os.register_at_fork(
            before=self._hold_signals,
            after_in_parent=self._release_signals,
            after_in_child=self._leave_child,
        )

    def stop_watching(self) -> None:
        if not self._is_watching:
            return
        self._is_watching = False
        _signal.signal, _signal.getsignal, os._exit = _set_handler, _get_handler, _exit
        for number in _FATAL:
            if _get_handler(number) == self._die:
                _set_handler(number, _signal.SIG_DFL)

    def exit_status(self, status: int) -> int:
        """Speak, unless that has been done, and return what becomes of the program's `status`."""
        if os.getpid() != self._process:
            return status
        with ExitStack() as afterwards:
            if threading.current_thread() is threading.main_thread():
                _postpone_signals(afterwards)
            with self._speaking:
                if self._verdict is None:
                    self._verdict = self._speak()
        return status if status % 256 else self._verdict

    def _die(self, number: int, frame: FrameType | None) -> None:
        try:
            self.exit_status(0)
        finally:
            _set_handler(number, _signal.SIG_DFL)
            os.kill(os.getpid(), number)
            _exit(128 + number)  # a container's first process cannot kill itself

    def _as_shown(self, handler: Any) -> Any:
        return _signal.SIG_DFL if handler == self._die else handler

    def _get_for_program(self, number: int) -> Any:
        return self._as_shown(_get_handler(number))

    def _set_for_program(self, number: int, handler: Any) -> Any:
        stands_in = number in _FATAL and handler == _signal.SIG_DFL
        return self._as_shown(_set_handler(number, self._die if stands_in else handler))

    def _hold_signals(self) -> None:
        """Python forgets those that its handlers catch in a new child, as from `terminate`."""
        self._forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, _FATAL)

    def _release_signals(self) -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, self._forking.mask)

    def _leave_child(self) -> None:
        self.stop_watching()
        self._release_signals()


def _postpone_signals(afterwards: ExitStack) -> None:
    """`timeout` sends its signal twice, and people press Ctrl-C twice."""
    caught: list[int] = []
    afterwards.callback(lambda: list(map(signal.raise_signal, caught)))
    for number in _FATAL:
        if callable(handler := _get_handler(number)):
            afterwards.callback(_set_handler, number, handler)
            if number == signal.SIGPIPE:  # which the report itself may cause
                _set_handler(number, _signal.SIG_IGN)
            else:
                _set_handler(number, lambda got, _: caught.append(got))
