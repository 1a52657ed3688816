"""The GPUs that a build covers, as a list in the form of TORCH_CUDA_ARCH_LIST.

setup.py runs this file by its path, so it imports nothing of bten.
"""

import re
from collections.abc import Iterable

Capability = tuple[int, int]

DEFAULT = "8.0;9.0+PTX"
REINSTALL = "pip install --no-build-isolation --no-deps --no-cache-dir --force-reinstall ."
_OLDEST = (7, 5)


def for_gpus(gpus: Iterable[Capability], nvcc_listing: str) -> str:
    """For each GPU, the nearest architecture in `nvcc --list-gpu-arch`. The last also gets PTX."""
    known = [divmod(int(number), 10) for number in re.findall(r"compute_(\d+)", nvcc_listing)]
    usable = [each for each in known if each >= _OLDEST]
    nearest = {max((each for each in usable if each <= gpu), default=None) for gpu in gpus}
    names = [f"{major}.{minor}" for major, minor in sorted(filter(None, nearest))]
    return ";".join(names) + "+PTX" if names else DEFAULT


def in_nvcc_flags(flags: Iterable[str]) -> str:
    """The plain numbers, whichever names or separators the flags were made from."""
    codes = re.findall(r"code=(sm|compute)_(\d+)(\d)([a-z]?)", " ".join(flags))
    found = {(int(major), minor, suffix) for _, major, minor, suffix in codes}
    return ";".join(
        f"{major}.{minor}{suffix}" + "+PTX" * (("compute", str(major), minor, suffix) in codes)
        for major, minor, suffix in sorted(found)
    )


def covers(built: str, gpu: Capability) -> bool:
    """Machine code serves later GPUs of its major version, and PTX all later ones.

    Code for an architecture such as 9.0a serves that one alone.
    """
    for major, minor, specific, ptx in re.findall(r"(\d+)\.(\d)(a?)(\+PTX)?", built):
        first = int(major), int(minor)
        if gpu == first or (gpu > first and not specific and (ptx or gpu[0] == first[0])):
            return True
    return False


def complaint(built: str, capability: str) -> str:
    return (
        f"bten has no kernels for this GPU: its compute capability is {capability}, and bten was "
        f"built for {built}.\nIn bten's source folder, run\n"
        f'    TORCH_CUDA_ARCH_LIST="{built};{capability}" {REINSTALL}\n'
        "or `make build` with that variable if you run it from there."
    )
