"""The twenty dtypes, by kind, and the types that they are added in."""

import torch

from bten._names import device_named
from bten._ops import ops

SIGNED = (torch.int8, torch.int16, torch.int32, torch.int64)
UNSIGNED = (torch.uint8, torch.uint16, torch.uint32, torch.uint64)
FLOAT8 = (torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz)
FLOATS = (*FLOAT8, torch.float16, torch.bfloat16, torch.float32, torch.float64)
COMPLEX = (torch.complex32, torch.complex64, torch.complex128)
INTEGERS = SIGNED + UNSIGNED
INEXACT = FLOATS + COMPLEX
REALS = (torch.bool, *INTEGERS, *FLOATS)
NUMBERS = INTEGERS + INEXACT
DTYPES = (torch.bool, *NUMBERS)

# What an index may hold: positions, or in a list of indices also a mask.
POSITIONS = (torch.int32, torch.int64)
MASKS = (torch.bool, torch.uint8)


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def accumulate_type(dtype: torch.dtype, device: torch.device | str = "cpu") -> torch.dtype:
    """Return the dtype in which values of `dtype` are added on `device`.

    `device` is of type cpu, cuda, mps or xpu, and need not be present.
    """
    return ops._accumulate_like.default(dtype, device_named(device).type).dtype
