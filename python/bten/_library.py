"""Loads the compiled operators into ``torch.ops.bten``."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import torch

from bten import _architectures, _build_record

PATH = Path(__file__).with_name("_C.so")

_HOW_TO_BUILD = f"""\
In bten's source folder, run
    {_architectures.REINSTALL}
or `make build` if you run it from there."""


def _obstacle() -> str | None:
    if not PATH.exists():
        return f"bten is not built: {PATH} is missing."
    built_for, running = _build_record.read(PATH), _build_record.of_this_torch()
    if built_for is None:
        return f"{PATH} does not say which torch it was built for: it is old or damaged."
    if not running.items() <= built_for.items():
        return (
            "bten has to be rebuilt for this torch.\n"
            f"    built for: {_build_record.describe(built_for)}\n"
            f"    running:   {_build_record.describe(running)}"
        )
    return None


@cache
def architectures() -> str | None:
    """The GPUs that the CUDA kernels were compiled for, if there are such kernels."""
    return (_build_record.read(PATH) or {}).get(_build_record.ARCHITECTURES)


def require_cuda_kernels(gpus: Sequence[int]) -> None:
    """Raise unless the build has CUDA kernels, and they run on one of `gpus` if any are named."""
    if not torch.ops.bten._has_cuda():
        raise RuntimeError("this build of bten has no CUDA kernels; rebuild it with BTEN_CUDA=1")
    capabilities, built = [torch.cuda.get_device_capability(gpu) for gpu in gpus], architectures()
    if built and gpus and not any(_architectures.covers(built, each) for each in capabilities):
        raise RuntimeError(_architectures.complaint(built, "{}.{}".format(*capabilities[0])))


def gpus_in_use() -> range:
    """None until CUDA has started, since starting it would break a later fork or choice of GPUs."""
    is_started = torch.cuda.is_initialized()  # type: ignore[no-untyped-call]
    return range(torch.cuda.device_count() if is_started else 0)


if obstacle := _obstacle():
    raise ImportError(f"{obstacle}\n{_HOW_TO_BUILD}")
torch.ops.load_library(str(PATH))  # type: ignore[no-untyped-call]
