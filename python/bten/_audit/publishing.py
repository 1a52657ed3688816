"""Writing an audit's report and its JSON, whatever the program has done to files and streams."""

import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from bten._audit.report import AuditReport


class Outlet:
    """Where a standard stream leads now, though a program later closes or redirects it."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream
        self._copy: int | None = None
        if stream is None:  # closed before Python started
            return
        with suppress(OSError):  # a stream in memory has no descriptor
            self._copy = os.dup(stream.fileno())
            self._file, self._encoding = os.fstat(self._copy), stream.encoding
            self._stream = None
            # A child that detaches itself must not keep a pipe open through the copy.
            os.register_at_fork(after_in_child=self.close)

    def _take_copy(self) -> int | None:
        """A program that closes every descriptor may have reused this one for a file of its own."""
        copy, self._copy = self._copy, None
        with suppress(OSError):
            if copy is not None and os.path.samestat(os.fstat(copy), self._file):
                return copy
        return None

    def close(self) -> None:
        if (copy := self._take_copy()) is not None:
            os.close(copy)

    @contextmanager
    def opened(self) -> Iterator[TextIO]:
        """For one use. If nobody is reading any more, what is written is lost without an error."""
        with suppress(OSError):
            if (copy := self._take_copy()) is None:
                yield self._stream if self._stream and not self._stream.closed else io.StringIO()
                return
            with open(copy, "w", encoding=self._encoding, errors="backslashreplace") as stream:
                yield stream


def publish(report: AuditReport, outlet: Outlet, json_file: Path | None) -> int:
    """Return 1 for a mismatch, or else 2 if the JSON could not be written, or else 0."""
    complaint = ""
    if json_file:
        try:
            json_file.write_text(json.dumps(report.as_dict(), indent=2) + "\n")
        except OSError as error:
            complaint = f"python -m bten: cannot write {json_file}: {error.strerror}\n"
    with outlet.opened() as stream:
        report.print(stream)
        stream.write(complaint)
    return 1 if not report.ok else 2 if complaint else 0
