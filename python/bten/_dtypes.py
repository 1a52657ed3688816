"""The twenty dtypes: their names, casts between them, and the types that they are added in."""

import string

import torch
from torch import Tensor

from bten._names import Vocabulary, device_named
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


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


_ABBREVIATIONS = {
    "float": ("fp", "f"),
    "bfloat": ("bf", "bfp"),
    "int": ("i",),
    "uint": ("u", "ui"),
    "complex": ("c",),
}
_NICKNAMES = {
    torch.bool: ("boolean",),
    torch.int8: ("char",),
    torch.int16: ("short",),
    torch.int32: ("int",),
    torch.int64: ("long",),
    torch.uint8: ("byte",),
    torch.float16: ("half",),
    torch.bfloat16: ("bfloat",),
    torch.float32: ("float", "single"),
    torch.float64: ("double",),
    torch.complex32: ("chalf",),
    torch.complex64: ("cfloat",),
    torch.complex128: ("cdouble",),
}


def _aliases(dtype: torch.dtype) -> list[str]:
    name = dtype_name(dtype)
    if dtype in FLOAT8:
        layout = name.removeprefix("float8_")
        layouts = (layout, layout.removesuffix("fn"))
        # With no layout it means all four, except that NumPy's f8 is float64.
        prefixes = ("", "f8", "fp8", "float8")
        return ["fp8", "float8", *(prefix + each for prefix in prefixes for each in layouts)]
    kind = name.rstrip(string.digits)
    short = [each + name.removeprefix(kind) for each in _ABBREVIATIONS.get(kind, ())]
    return [*short, *_NICKNAMES.get(dtype, ())]


DTYPE_NAMES = Vocabulary(
    "bten has no dtype named", {dtype_name(dtype): _aliases(dtype) for dtype in DTYPES}
)


def cast(input: Tensor, dtype: torch.dtype) -> Tensor:
    """Return a copy of `input` in `dtype`, as `input.to(dtype, copy=True)` does.

    Floats become integers by truncation; one outside the integer type's range gives an
    unspecified value.
    """
    return ops.cast.default(input, dtype)


def accumulate_type(dtype: torch.dtype, device: torch.device | str = "cpu") -> torch.dtype:
    """Return the dtype in which values of `dtype` are added on `device`.

    `device` is of type cpu, cuda, mps or xpu, and need not be present.
    """
    return ops._accumulate_like.default(dtype, device_named(device).type).dtype
