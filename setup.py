"""Builds bten/_C.so, a plain shared library that registers the operators with torch."""

import platform
from pathlib import Path

import torch
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension

CSRC = Path("csrc")
# The levels of csrc/cpu/target.h.
INSTRUCTION_SETS = ["baseline", "avx2", "avx512"][: 3 if platform.machine() == "x86_64" else 1]
# The files of csrc/cpu that are not kernels.
COMPILED_ONCE = [CSRC / "cpu/dispatch.cpp", CSRC / "cpu/threads.cpp"]

E4M3FN_SATURATES = not torch.tensor(1e6).to(torch.float8_e4m3fn).float().isnan()
DEFINES = [f"-DBTEN_E4M3FN_SATURATES={int(E4M3FN_SATURATES)}"]

CXX_FLAGS = [
    *("-std=c++20", "-O2", "-g0", "-fvisibility=hidden", "-fopenmp"),
    # A fused multiply-add appears only where the source asks for one, so bits are portable.
    *("-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"),
    # GCC 12 raises the last three falsely, in its own intrinsics and in short moves.
    *("-Wall", "-Wno-psabi", "-Wno-uninitialized", "-Wno-maybe-uninitialized", "-Wno-array-bounds"),
]


def kernel_sources() -> list[Path]:
    """A small file for each kernel file and instruction set, since a source is compiled once."""
    folder = Path("build/kernels")
    folder.mkdir(parents=True, exist_ok=True)
    sources = []
    for kernel in sorted(set(CSRC.glob("cpu/*.cpp")) - set(COMPILED_ONCE)):
        for level, name in enumerate(INSTRUCTION_SETS):
            source = folder / f"{kernel.stem}_{name}.cpp"
            text = (
                f"#define BTEN_ISA {name}\n#define BTEN_ISA_LEVEL {level}\n"
                f'#include "cpu/{kernel.name}"\n'
            )
            if not source.exists() or source.read_text() != text:
                source.write_text(text)
            sources.append(source)
    return sources


def library() -> object:
    sources = [*sorted(CSRC.glob("ops/*.cpp")), *COMPILED_ONCE, *kernel_sources()]
    return CppExtension(
        "bten._C",
        [str(source) for source in sources],
        include_dirs=[str(CSRC.resolve())],
        depends=[str(path) for path in CSRC.rglob("*.*")],
        extra_compile_args=[*CXX_FLAGS, *DEFINES],
        extra_link_args=["-fopenmp"],
        py_limited_api=True,  # the library never calls Python, so it needs no libtorch_python
    )


setup(
    ext_modules=[library()],
    cmdclass={"build_ext": BuildExtension.with_options(no_python_abi_suffix=True)},
)
