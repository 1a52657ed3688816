"""The versions and the hardware at hand, which `info` shows and every JSON report records."""

import platform
from typing import Any

import torch
from rich.console import Console
from rich.table import Table

import bten
from bten._library import architectures
from bten._ops import untyped_ops


def environment() -> dict[str, Any]:
    return {
        "bten": bten.__version__,
        "torch": str(torch.__version__),
        "python": platform.python_version(),
        "machine": platform.machine(),
        "instruction_set": untyped_ops._cpu_isa(),
        "supported_instruction_sets": untyped_ops._supported_cpu_isas(),
        "threads": torch.get_num_threads(),
        "cuda_kernels_built": untyped_ops._has_cuda(),
        "cuda_architectures": architectures(),
        "cuda_of_torch": torch.version.cuda,
        "cuda_devices": [torch.cuda.get_device_name(i) for i in range(torch.cuda.device_count())],
    }


def _in_words(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return (", ".join(value) if isinstance(value, list) else str(value or "")) or "none"


def print_environment() -> None:
    table = Table.grid(padding=(0, 2))
    for name, value in environment().items():
        table.add_row(name.replace("_", " "), _in_words(value))
    Console(highlight=False).print(table)
