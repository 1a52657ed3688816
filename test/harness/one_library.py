"""Builds the loops that Inductor generates as one library, not one for each.

Every call of an operator ends a loop nest, and each library costs the C++ compiler a second.
"""

import ctypes
import re
from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch._inductor import config
from torch._inductor.async_compile import AsyncCompile
from torch._inductor.codecache import CppCodeCache


def _as_c(argument):
    is_tensor = isinstance(argument, torch.Tensor)
    return ctypes.c_void_p(argument.data_ptr()) if is_tensor else ctypes.c_int64(argument)


class _Library:
    def __init__(self):
        self.sources, self.loaded = [], None

    def add(self, source):
        name = f"kernel_{len(self.sources)}"
        self.sources.append(re.sub(r"\bkernel\(", f"{name}(", source, count=1))

        def call(*arguments):
            self.loaded = (
                self.loaded
                or CppCodeCache.load_async("\n".join(self.sources), extra_flags=("-O0",))()
            )
            self.loaded[name](*map(_as_c, arguments))

        return call


@contextmanager
def loops_in_one_library():
    """Scalar loops on one thread: a read that comes after a write then always sees it."""
    libraries = [_Library()]

    def add(_compiler, _argument_types, source):
        if libraries[-1].loaded:
            libraries.append(_Library())
        return libraries[-1].add(source)

    with (
        patch.object(AsyncCompile, "cpp_pybinding", add),
        config.patch({"cpp.simdlen": 1, "cpp.threads": 1}),
    ):
        yield
