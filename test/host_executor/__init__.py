"""Runs the CUDA kernels' source on CPU tensors, strictly. docs/cuda.md says what that shows."""

import ctypes
import functools
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from bten import _aten_habits, _library

_FOLDER = Path(__file__).parent


@functools.cache
def _executor():
    defines = "DEFINES=" + " ".join(_aten_habits.defines())
    build = _FOLDER.parents[1] / os.environ.get("BTEN_BUILD", "build") / "host_executor"
    make = ["make", "-s", f"-j{os.cpu_count()}", "-C", _FOLDER, f"BUILD={build}", defines]
    subprocess.run(make, check=True, env=os.environ | {"LD_PRELOAD": ""})
    library = ctypes.CDLL(str(build / "executor.so"))
    library.executor_backend.restype = ctypes.c_void_p
    library.executor_configure.argtypes = [ctypes.c_bool, ctypes.c_uint64]
    library.executor_waits.restype = ctypes.c_int64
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


def run_planted(fault):
    """What comes of the kernel in planted_faults.cpp, with the named mistake in it."""
    return _executor().executor_run_planted(fault.encode()).decode()
