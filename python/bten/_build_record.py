"""The torch and the GPUs that the library was compiled for, kept inside the library as text.

setup.py runs this file by its path, so it imports nothing of bten.
"""

import json
import mmap
from pathlib import Path

import torch

_MARK = "bten build record: "
ARCHITECTURES = "GPU architectures"  # a field of builds with CUDA


def of_this_torch() -> dict[str, str]:
    return {
        "torch": str(torch.__version__),
        "CUDA": torch.version.cuda or "none",
        "C++ ABI": "cxx11" if torch.compiled_with_cxx11_abi() else "pre-cxx11",
    }


def as_text(record: dict[str, str]) -> str:
    return _MARK + json.dumps(record)


def read(library: Path) -> dict[str, str] | None:
    """Without loading it, since a mismatch fails there as an undefined symbol, or crashes later."""
    if library.stat().st_size == 0:
        return None
    with library.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        start = data.find(_MARK.encode())
        return json.loads(data[start + len(_MARK) : data.find(b"\0", start)]) if start > 0 else None


def describe(record: dict[str, str]) -> str:
    return ", ".join(f"{name} {value}" for name, value in record.items())
