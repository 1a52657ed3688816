"""Taking the frames of `run` and `audit` out of a program's tracebacks."""

from types import TracebackType

_LAUNCHER = "bten._program"
_AUDITOR = "bten._audit.auditor"
# All that an audit puts between a program's line and the operator that raised.
_INTERCEPTORS = (
    *(_AUDITOR, "bten._audit.aten_call"),
    *("torch._compile", "torch._dynamo.eval_frame", "torch._ops"),
)


def _programs_part(traceback: TracebackType | None) -> TracebackType | None:
    entries, modules = [], []
    while traceback:
        entries.append(traceback)
        modules.append(traceback.tb_frame.f_globals.get("__name__"))
        traceback = traceback.tb_next
    start, end = 0, len(entries)
    while start < end and modules[start] == _LAUNCHER:
        start += 1
    while start < end and modules[end - 1] in _INTERCEPTORS:
        end -= 1
    while start < end < len(entries) and modules[end] == "torch._ops":
        end += 1  # the program's own call of `torch.ops`
    if start < end and _AUDITOR in modules[end:]:
        entries[end - 1].tb_next = None
    return entries[start] if start < len(entries) else None


def drop_own_frames(error: BaseException) -> None:
    """Change `error`, and the errors that led to it, to read as they would under plain Python."""
    waiting: list[BaseException | None] = [error]
    seen = set()
    while waiting:
        if (each := waiting.pop()) is not None and id(each) not in seen:
            seen.add(id(each))
            each.with_traceback(_programs_part(each.__traceback__))
            waiting += [each.__cause__, each.__context__]
