"""What an audit has found. It holds totals and a limited number of findings, and no tensors."""

import io
import math
from dataclasses import asdict, dataclass, field
from typing import IO, Any

from bten._audit import display
from bten._audit.source_lines import Line, Source
from bten._audit.verdict import Difference
from bten._environment import environment

# Raised when a field of `AuditReport.as_dict` is removed or changes its meaning.
FORMAT_VERSION = 1
# Of mismatches, and separately of other differences.
MOST_FINDINGS = 100
_MOST_LEFT = 10_000
_UNSEEN = {
    "threads": "Other threads ran operators, which the audit did not see.",
    "processes": "The audit did not see the operators of worker processes. To include a "
    "DataLoader's, set num_workers=0.",
}


@dataclass
class OperatorTotals:
    """The calls of one operator. Those that the drop-in leaves to aten count in no other field."""

    calls: int = 0
    left_to_aten: int = 0
    differing: int = 0
    mismatches: int = 0
    dtypes: set[str] = field(default_factory=set)
    aten_seconds: float = 0.0
    bten_seconds: float = 0.0
    largest_difference: float = 0.0

    @property
    def speedup(self) -> float | None:
        return self.aten_seconds / self.bten_seconds if self.bten_seconds else None


@dataclass
class Finding:
    """The calls of one operator from one line on which the two sides differ."""

    operator: str
    source: Source
    dtype: str
    worst: Difference
    calls: int = 1
    saved: str | None = None  # the file that holds the inputs of the first


@dataclass
class LeftToAten:
    """The calls from one line, of one operator and dtype, that bten does not take."""

    operator: str
    dtype: str
    line: Line
    calls: int = 0
    seconds: float = 0.0


def _for_json(value: Any) -> Any:
    """JSON has no sets and no infinity."""
    if isinstance(value, dict):
        return {key: _for_json(each) for key, each in value.items()}
    if isinstance(value, list | set):
        return [_for_json(each) for each in (sorted(value) if isinstance(value, set) else value)]
    return "inf" if value == math.inf else value


def _finding_as_dict(finding: Finding) -> dict[str, Any]:
    fields = asdict(finding)
    fields |= fields.pop("source") | fields.pop("worst")
    return fields | {"nearer": finding.worst.nearer}


class AuditReport:
    """Filled in while the audit runs; the projection is complete once it has ended."""

    def __init__(self) -> None:
        self.operators: dict[str, OperatorTotals] = {}
        self.other_seconds = 0.0  # what the program spent outside the compared calls
        self.unlisted = 0  # differing calls from lines beyond `MOST_FINDINGS`
        self.left_to_aten: dict[tuple[str, str, Line], LeftToAten] = {}
        self.unseen: list[str] = []  # "threads" or "processes", if others ran operators
        self._findings: dict[bool, dict[tuple[str, Source], Finding]] = {True: {}, False: {}}

    def totals_of(self, operator: str) -> OperatorTotals:
        return self.operators.setdefault(operator, OperatorTotals())

    def add_difference(
        self, operator: str, source: Source, dtype: str, difference: Difference
    ) -> Finding | None:
        """Return the finding if it is a new one."""
        totals = self.totals_of(operator)
        totals.differing += 1
        totals.mismatches += difference.mismatch
        totals.largest_difference = max(totals.largest_difference, difference.largest or 0)

        findings = self._findings[difference.mismatch]
        if known := findings.get((operator, source)):
            known.calls += 1
            if (difference.largest or 0) > (known.worst.largest or 0):
                known.dtype, known.worst = dtype, difference
        elif len(findings) < MOST_FINDINGS:
            findings[operator, source] = Finding(operator, source, dtype, difference)
            return findings[operator, source]
        else:
            self.unlisted += 1
        return None

    def add_left(self, operator: str, dtype: str, line: Line, seconds: float) -> None:
        key = operator, dtype, line
        if key in self.left_to_aten or len(self.left_to_aten) < _MOST_LEFT:
            left = self.left_to_aten.setdefault(key, LeftToAten(*key))
            left.calls += 1
            left.seconds += seconds

    @property
    def slowest_left(self) -> list[LeftToAten]:
        """What stays with aten, with the most time first."""
        return sorted(self.left_to_aten.values(), key=lambda left: -left.seconds)[:MOST_FINDINGS]

    @property
    def warnings(self) -> list[str]:
        """The reasons why `ok` says less than it seems to."""
        found = [_UNSEEN[place] for place in self.unseen]
        if not any(totals.calls for totals in self.operators.values()):
            found.insert(0, "Nothing was compared: the audit saw no call that bten would take.")
        return found

    @property
    def mismatches(self) -> list[Finding]:
        """Where bten is wrong."""
        return list(self._findings[True].values())

    @property
    def differences(self) -> list[Finding]:
        """Where bten differs from aten in a documented way."""
        return list(self._findings[False].values())

    @property
    def ok(self) -> bool:
        return not self.mismatches

    @property
    def aten_seconds(self) -> float:
        """The projected time of the whole program on aten."""
        return self.other_seconds + sum(each.aten_seconds for each in self.operators.values())

    @property
    def bten_seconds(self) -> float:
        """The projected time of the whole program with bten enabled."""
        return self.other_seconds + sum(each.bten_seconds for each in self.operators.values())

    @property
    def speedup(self) -> float:
        return self.aten_seconds / self.bten_seconds if self.bten_seconds else 1.0

    def as_dict(self) -> dict[str, Any]:
        """The report in a form that `json.dump` takes."""
        projected = ("aten_seconds", "bten_seconds", "other_seconds", "speedup")
        fields = {
            "format_version": FORMAT_VERSION,
            "environment": environment(),
            "ok": self.ok,
            "projection": {name: getattr(self, name) for name in projected},
            "operators": {
                name: asdict(totals) | {"speedup": totals.speedup}
                for name, totals in self.operators.items()
            },
            "mismatches": list(map(_finding_as_dict, self.mismatches)),
            "differences": list(map(_finding_as_dict, self.differences)),
            "unlisted": self.unlisted,
            "left_to_aten": list(map(asdict, self.slowest_left)),
            "unseen": self.unseen,
            "warnings": self.warnings,
        }
        return {name: _for_json(value) for name, value in fields.items()}

    def print(self, file: IO[str] | None = None) -> None:
        """Print the table, the findings and the projection, by default to standard output."""
        display.print_report(self, file)

    def __str__(self) -> str:
        text = io.StringIO()
        self.print(text)
        return text.getvalue()
