"""Builds bten/_C.so, a plain shared library that registers the operators with torch."""

import os
import platform
from pathlib import Path

import torch
from setuptools import setup
from torch.utils.cpp_extension import CUDA_HOME, BuildExtension, CppExtension, CUDAExtension

CSRC = Path("csrc")
# The levels of csrc/cpu/target.h.
INSTRUCTION_SETS = ["baseline", "avx2", "avx512"][: 3 if platform.machine() == "x86_64" else 1]
# The files of csrc/cpu that are not kernels.
COMPILED_ONCE = [CSRC / "cpu/dispatch.cpp", CSRC / "cpu/threads.cpp"]
BUNDLES = 2

E4M3FN_SATURATES = not torch.tensor(1e6).to(torch.float8_e4m3fn).float().isnan()
DEFINES = [f"-DBTEN_E4M3FN_SATURATES={int(E4M3FN_SATURATES)}"]

CXX_FLAGS = [
    *("-std=c++20", "-O2", "-g0", "-fvisibility=hidden", "-fopenmp"),
    # A fused multiply-add appears only where the source asks for one, so bits are portable.
    *("-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"),
    # GCC 12 raises the last three falsely, in its own intrinsics and in short moves.
    *("-Wall", "-Wno-psabi", "-Wno-uninitialized", "-Wno-maybe-uninitialized", "-Wno-array-bounds"),
]
NVCC_FLAGS = [
    *("-std=c++20", "-O2", "-Xcompiler=-fvisibility=hidden,-ffp-contract=off", "-fmad=false"),
    "-Xptxas=--warn-on-spills",
]
# Without a list, torch would compile for whichever GPUs are visible.
os.environ["TORCH_CUDA_ARCH_LIST"] = os.environ.get("TORCH_CUDA_ARCH_LIST") or "8.0;9.0+PTX"


def builds_cuda() -> bool:
    setting = os.environ.get("BTEN_CUDA", "")
    if setting not in ("", "0", "1"):
        raise SystemExit(f"BTEN_CUDA must be 0, 1 or unset, but it is {setting!r}")
    if torch.version.cuda is None:
        obstacle = f"torch {torch.__version__} is not a CUDA build"
    elif CUDA_HOME is None or not Path(CUDA_HOME, "bin/nvcc").exists():
        obstacle = "nvcc was not found; put it on the PATH, or set CUDA_HOME to its toolkit"
    else:
        return setting != "0"
    if setting == "1":
        raise SystemExit(f"BTEN_CUDA=1, but {obstacle}")
    return False


def generated(path: Path, text: str) -> Path:
    """Leaves the file alone if it already holds `text`, so that nothing is rebuilt for it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists() or path.read_text() != text:
        path.write_text(text)
    return path


def including(name: str, sources: list[Path], preamble: str = "") -> Path:
    includes = "".join(f'#include "{source.relative_to(CSRC)}"\n' for source in sources)
    return generated(Path(f"build/sources/{name}.cpp"), preamble + includes)


def operator_sources() -> list[Path]:
    """A few bundles, since torch's headers take far longer to compile than any one file."""
    files = [*sorted(CSRC.glob("ops/*.cpp")), *COMPILED_ONCE]
    return [including(f"all_ops_{i}", files[i::BUNDLES]) for i in range(BUNDLES)]


def kernel_sources() -> list[Path]:
    """A small file for each kernel file and instruction set, since a source is compiled once."""
    return [
        including(
            f"{kernel.stem}_{name}",
            [kernel],
            f"#define BTEN_ISA {name}\n#define BTEN_ISA_LEVEL {level}\n",
        )
        for kernel in sorted(set(CSRC.glob("cpu/*.cpp")) - set(COMPILED_ONCE))
        for level, name in enumerate(INSTRUCTION_SETS)
    ]


def library() -> object:
    sources = [*operator_sources(), *kernel_sources()]
    extension, defines = CppExtension, DEFINES
    if builds_cuda():
        sources += [*sorted(CSRC.glob("cuda/*.cu")), *sorted(CSRC.glob("cuda/*.cpp"))]
        extension, defines = CUDAExtension, [*DEFINES, "-DBTEN_WITH_CUDA"]
    flags = {"cxx": [*CXX_FLAGS, *defines], "nvcc": [*NVCC_FLAGS, *defines]}
    # setuptools skips the build unless a file has changed, so the settings are kept in one.
    settings = [torch.__version__, flags, os.environ["TORCH_CUDA_ARCH_LIST"]]
    stamp = generated(Path("build/settings.txt"), f"{settings}\n")
    return extension(
        "bten._C",
        [str(source) for source in sources],
        include_dirs=[str(CSRC.resolve())],
        depends=[str(path) for path in (*CSRC.rglob("*.*"), stamp)],
        extra_compile_args=flags,
        extra_link_args=["-fopenmp"],
        py_limited_api=True,  # the library never calls Python, so it needs no libtorch_python
    )


setup(
    ext_modules=[library()],
    cmdclass={"build_ext": BuildExtension.with_options(no_python_abi_suffix=True)},
)
