"""Reading what a step has left on disk, however and whether it ended."""

import json
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from .running import Ending
from .stages import Kind, Step

Result = dict[str, Any]


def text_of(path: Path) -> str:
    return path.read_text(errors="replace") if path.exists() else ""


def _entries(step: Step) -> list[Result]:
    entries = []
    for line in text_of(step.journal).splitlines():
        with suppress(json.JSONDecodeError):  # its writer was killed
            entries.append(json.loads(line))
    return entries


def _problem(name: str, reason: str, details: str = "") -> Result:
    return {"name": name, "reason": reason, "details": details}


def _unfinished(step: Step, start: Result) -> Result:
    stack = text_of(step.folder / start["stack"])
    first_line = stack.partition("\n")[0]
    if first_line.startswith("Timeout"):
        reason = f"hung: {first_line}"
    else:
        reason = first_line if first_line.startswith("Fatal") else "did not finish"
    return _problem(start["test"], reason, stack)


def _tests(step: Step) -> Result:
    collected, has_collected = 0, False
    tests: dict[str, dict[str, Result]] = {}
    for entry in _entries(step):
        if "collected" in entry:
            collected, has_collected = entry["collected"], True
        if "test" in entry:
            tests.setdefault(entry["test"], {}).setdefault(entry["outcome"], entry)

    counts: Counter[str] = Counter()
    problems = []
    for name, seen in tests.items():
        if failure := seen.get("error") or seen.get("failed"):
            problems.append(_problem(name, failure["reason"], failure["details"]))
            counts["errors" if "error" in seen else "failures"] += 1
        elif "ended" not in seen:
            problems.append(_unfinished(step, seen["started"]))
            counts["failures"] += 1
        else:
            counts["skipped" if "skipped" in seen else "passes"] += 1
    counts["not_run"] = collected - sum("started" in seen for seen in tests.values())
    # Without a GPU every test is deselected. pytest calls a run of nothing but skips a success.
    if has_collected and counts["skipped"] == collected:
        problems.append(_problem("no test ran", "torch sees no GPU, or bten has no CUDA"))
    names = ("passes", "failures", "errors", "skipped", "not_run")
    return {"tests": collected, **{name: counts[name] for name in names}, "problems": problems}


def row_name(row: Result) -> str:
    return f"{row['op']}, {row['workload']}, {row['dtype']}"


def _rows(step: Step) -> Result:
    rows = {row_name(row): row for row in _entries(step)}  # the last line for each
    return {
        "results": [row for row in rows.values() if "error" not in row],
        "problems": [
            _problem(name, fault.partition("\n")[0], fault)
            for name, row in rows.items()
            if (fault := row.get("error") or row["mismatch"])
        ],
    }


def result_of(step: Step, ending: Ending) -> Result:
    result: Result = {"problems": []}
    if step.prints_json:
        with suppress(json.JSONDecodeError):
            result |= json.loads(text_of(step.output))
    if step.kind is not Kind.PLAIN:
        result |= _tests(step) if step.kind is Kind.TESTS else _rows(step)
    if ending.exit_status == 0 and step.must_print not in text_of(step.log):
        reason = f"printed no {step.must_print}, so it may have checked nothing"
        result["problems"].append(_problem(step.name, reason))
    passed = ending == Ending(0) and not result["problems"] and not result.get("not_run")
    head = {"passed": passed, "exit_status": ending.exit_status, "cut_short": ending.cut_short}
    return head | result
