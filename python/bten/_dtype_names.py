"""Reading the names of dtypes as people type them."""

import string

import torch

from bten._dtypes import DTYPES, FLOAT8, dtype_name
from bten._names import Vocabulary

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
