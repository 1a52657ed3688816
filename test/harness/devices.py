"""The places where kernels run."""

import warnings
from collections.abc import Callable
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial

import pytest
import torch

from bten._check.agreement import full_precision_blas
from host_executor import executing


@dataclass(frozen=True)
class Device:
    name: str
    holds_tensors_on: str
    computes_like: str  # the column of the tolerance table
    runs_large_cases: bool = True
    running: Callable = nullcontext  # the context in which bten's calls go there


CPU = Device("cpu", holds_tensors_on="cpu", computes_like="cpu")
CUDA = Device("cuda", holds_tensors_on="cuda", computes_like="cuda", running=full_precision_blas)
# The CUDA kernels on CPU tensors. test_host_executor.py runs a sample of the large cases.
EXECUTOR = Device("executor", "cpu", "cuda", runs_large_cases=False, running=executing)
LOWERED = replace(EXECUTOR, name="lowered_executor", running=partial(executing, lowered=True))

NEEDS_GPU = [
    pytest.mark.gpu,
    pytest.mark.deselect_if(not torch.cuda.is_available(), reason="torch sees no CUDA device"),
    pytest.mark.deselect_if(not torch.ops.bten._has_cuda(), reason="bten was built without CUDA"),
]
GPU_KERNELS = [EXECUTOR, LOWERED, pytest.param(CUDA, marks=NEEDS_GPU)]
DEVICES = [CPU, *GPU_KERNELS]


@contextmanager
def deterministic(warn_only=True):
    """The mode in which the last duplicate wins on a GPU too. The oracle needs `warn_only`."""
    enabled = torch.are_deterministic_algorithms_enabled()
    warned_only = torch.is_deterministic_algorithms_warn_only_enabled()
    torch.use_deterministic_algorithms(True, warn_only=warn_only)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*deterministic")
            yield
    finally:
        torch.use_deterministic_algorithms(enabled, warn_only=warned_only)
