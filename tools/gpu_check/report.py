"""What a run leaves: a summary, each stage's JSON, and an archive of these and the logs."""

import io
import json
import tarfile
import time
from collections.abc import Iterator
from pathlib import Path

from .results import Result, row_name, text_of

SUMMARY, ARCHIVE = "summary.txt", "gpu-check.tar.gz"
_MOST_LINES, _WIDEST_LINE = 12, 200
_MOST_BYTES = 8 << 20  # of one log


def _some(lines: list[str]) -> list[str]:
    rest = len(lines) - _MOST_LINES
    return lines[:_MOST_LINES] + [f"and {rest} more"] * (rest > 0)


def _counts(step: Result) -> Iterator[str]:
    if step["cut_short"]:
        yield step["cut_short"]
    elif step["exit_status"]:
        yield f"exit status {step['exit_status']}"
    if "tests" in step:
        yield f"{step['passes']} of {step['tests']} tests passed"
        for name in ("failures", "errors", "skipped", "not_run"):
            if step[name]:
                yield f"{name.replace('_', ' ')}: {step[name]}"
    if "results" in step:
        yield f"{len(step['results'])} rows measured"


def _details(step: Result, log: Path) -> list[str]:
    lines = _some([f"{problem['name']}: {problem['reason']}" for problem in step["problems"]])
    if not step["passed"] and not lines:
        lines = [line for line in text_of(log).splitlines() if line.strip()][-_MOST_LINES:]
    missed = [
        f"misses its target: {row_name(row)}: {row['speedup'] or 0:.2f} times aten's speed, "
        f"{row['share_of_copy']:.0%} of a copy's"
        for row in step.get("results", ())
        if not row.get("meets_target", True)
    ]
    return lines + _some(missed)


def _verdict(result: Result) -> str:
    return "passed" if result["passed"] else "FAILED"


def headline(stage: Result) -> str:
    if not stage["steps"]:
        return f"{stage['stage']}: NOT RUN"
    return f"{stage['stage']}: {_verdict(stage)} in {stage['seconds']:.0f} s"


def summary(stages: list[Result], logs: Path) -> str:
    lines = [f"torch {stages[0]['torch']}, GPU: {stages[0]['gpu']}"]
    for stage in stages:
        lines.append(headline(stage))
        for name, step in stage["steps"].items():
            lines.append(f"  {name}: {', '.join([_verdict(step), *_counts(step)])}")
            lines += [f"    {line}" for line in _details(step, logs / f"{name}.log")]
    return "".join(f"{_shortened(line)}\n" for line in lines)


def _shortened(line: str) -> str:
    """A compiler's command ends with its file, so the middle goes."""
    half = _WIDEST_LINE // 2
    return line if len(line) <= _WIDEST_LINE else f"{line[:half]} ... {line[-half:]}"


def _both_ends(log: Path) -> bytes:
    with log.open("rb") as file:
        if log.stat().st_size <= _MOST_BYTES:
            return file.read()
        head = file.read(_MOST_BYTES // 2)
        file.seek(-_MOST_BYTES // 2, io.SEEK_END)
        return head + b"\n[the middle is left out]\n" + file.read()


def _archive(files: dict[str, bytes]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=6) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(f"gpu-check/{name}")
            member.size, member.mtime = len(content), int(time.time())
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def publish(stages: list[Result], logs: Path, results: Path) -> None:
    """Each file is replaced whole, since the run may be killed at any moment."""
    files = {f"{stage['stage']}.json": json.dumps(stage, indent=2).encode() for stage in stages}
    files[SUMMARY] = summary(stages, logs).encode()
    kept = {log.name: content for log in sorted(logs.iterdir()) if (content := _both_ends(log))}
    for name, content in (files | {ARCHIVE: _archive(files | kept)}).items():
        partial = results / "partial"
        partial.write_bytes(content)
        partial.replace(results / name)
