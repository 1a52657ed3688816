"""Loads the compiled operators into ``torch.ops.bten``."""

from pathlib import Path

import torch

PATH = Path(__file__).with_name("_C.so")

if not PATH.exists():
    raise ImportError(
        f"bten is not built: {PATH} is missing. In its source folder run `make build`, or "
        "`pip install --no-build-isolation .`"
    )
torch.ops.load_library(str(PATH))  # type: ignore[no-untyped-call]
