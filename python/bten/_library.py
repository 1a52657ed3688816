"""Loads the compiled operators into ``torch.ops.bten``."""

from pathlib import Path

import torch

from bten import _build_record

PATH = Path(__file__).with_name("_C.so")

_HOW_TO_BUILD = """\
In bten's source folder, run
    pip install --no-build-isolation --no-deps --no-cache-dir --force-reinstall .
or `make build` if you run it from there."""


def _obstacle() -> str | None:
    if not PATH.exists():
        return f"bten is not built: {PATH} is missing."
    built_for, running = _build_record.read(PATH), _build_record.of_this_torch()
    if built_for is None:
        return f"{PATH} does not say which torch it was built for: it is old or damaged."
    if built_for != running:
        return (
            "bten has to be rebuilt for this torch.\n"
            f"    built for: {_build_record.describe(built_for)}\n"
            f"    running:   {_build_record.describe(running)}"
        )
    return None


if obstacle := _obstacle():
    raise ImportError(f"{obstacle}\n{_HOW_TO_BUILD}")
torch.ops.load_library(str(PATH))  # type: ignore[no-untyped-call]
