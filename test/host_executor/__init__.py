"""Runs the CUDA kernels' source on CPU tensors, strictly. docs/cuda.md says what that shows."""

import ctypes
import fcntl
import functools
import os
import re
import subprocess
import sysconfig
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from bten import _library, _torch_compat

_FOLDER = Path(__file__).parent


def _thrust_folder():
    """That of the toolkit which nvcc compiles with, or else of nvidia-cuda-cccl."""
    toolkits = [
        os.environ.get("CUDA_HOME", "/usr/local/cuda"),
        Path(sysconfig.get_path("purelib"), "nvidia/cu13"),
    ]
    folders = [Path(toolkit, name) for toolkit in toolkits for name in ("include/cccl", "include")]
    found = [folder for folder in folders if (folder / "thrust").is_dir()]
    assert found, "the host executor needs Thrust's headers: pip install nvidia-cuda-cccl"
    return found[0]


@functools.cache
def _executor():
    defines = "DEFINES=" + " ".join(_torch_compat.defines())
    build = _FOLDER.parents[1] / os.environ.get("BTEN_BUILD", "build") / "host_executor"
    make = ["make", "-s", f"-j{os.cpu_count()}", "-C", _FOLDER, f"BUILD={build}", defines]
    make.append(f"THRUST={_thrust_folder()}")
    build.mkdir(parents=True, exist_ok=True)
    with (build / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # xdist's workers all come here
        subprocess.run(make, check=True, env=os.environ | {"LD_PRELOAD": ""})
        library = ctypes.CDLL(str(build / "executor.so"))
    library.executor_backend.restype = ctypes.c_void_p
    library.executor_configure.argtypes = [ctypes.c_bool, ctypes.c_uint64]
    library.executor_waits.restype = ctypes.c_int64
    library.executor_take_log.restype = ctypes.c_char_p
    library.executor_run_planted.restype = ctypes.c_char_p
    return library


@contextmanager
def executing(lowered=False, seed=0):
    """Send bten's calls on CPU tensors to the CUDA kernels.

    `lowered` shrinks the thresholds of csrc/cuda/tuning.h. `seed` orders blocks and threads.
    """
    substitute = ctypes.CDLL(str(_library.PATH)).bten_substitute_cpu_backend
    _executor().executor_configure(lowered, seed)
    substitute(ctypes.c_void_p(_executor().executor_backend()))
    try:
        yield
    finally:
        substitute(None)


def waits():
    """How often the host has waited for the device so far."""
    return _executor().executor_waits()


@dataclass
class Work:
    operations: list = field(default_factory=list)  # the kernels' names, and "sort"
    scratch: list = field(default_factory=list)  # the bytes of each block


@contextmanager
def recording(execute=True):
    """The `Work` that the calls within put on the stream; it is filled in at the end.

    Without `execute` no kernel runs, so large calls are quick and their results are junk.
    """
    work = Work()
    _executor().executor_start_log(execute)
    try:
        yield work
    finally:
        for line in _executor().executor_take_log().decode().splitlines():
            if line.isdigit():
                work.scratch.append(int(line))
            else:
                work.operations.append(re.sub(r"\w+::|\(anonymous namespace\)::", "", line))


def run_planted(fault):
    """What comes of the kernel in planted_faults.cpp, with the named mistake in it."""
    return _executor().executor_run_planted(fault.encode()).decode()
