"""Builds bten/_C.so, a plain shared library that registers the operators with torch."""

import json
import os
import platform
import runpy
import subprocess
import sysconfig
from pathlib import Path

from setuptools import Extension, setup
from setuptools.modified import newer_group

try:
    import torch
except ModuleNotFoundError:
    # pyproject.toml leaves torch out: pip would fetch the newest, not the one that bten runs with.
    raise SystemExit(
        "bten is compiled against the torch that it will run with, which this build cannot see.\n"
        "Run these instead, with your archive or URL in place of the dot:\n\n"
        '    pip install torch "setuptools>=77" ninja\n'
        "    pip install --no-build-isolation .\n"
    ) from None
from torch.torch_version import TorchVersion
from torch.utils.cpp_extension import (
    CUDA_HOME,
    BuildExtension,
    CppExtension,
    CUDAExtension,
    _get_cuda_arch_flags,
)

TORCH_RELEASE = torch.__version__.partition("+")[0]
if TorchVersion(TORCH_RELEASE) < "2.11.0a0":
    raise SystemExit(f"bten needs torch 2.11 or later, but this is {torch.__version__}")

CSRC = Path("csrc")
BUILD = Path(os.environ.get("BTEN_BUILD", "build"))
# The levels of csrc/cpu/target.h.
INSTRUCTION_SETS = ["baseline", "avx2", "avx512"][: 3 if platform.machine() == "x86_64" else 1]
# The folders that see torch. csrc/cpu is compiled once for each instruction set.
COMPILED_ONCE = ["dispatch", "ops", "runtime"]

PACKAGE = Path(__file__).parent / "python/bten"  # it cannot be imported until it is built
ARCHITECTURES = runpy.run_path(str(PACKAGE / "_architectures.py"))
DEFINES = [
    *runpy.run_path(str(PACKAGE / "_torch_compat.py"))["defines"](),
    # Unused, but it recompiles all for another torch, whose headers may be dated earlier.
    f"-DBTEN_FOR_TORCH={torch.__version__}",
]

CXX_FLAGS = [
    *("-std=c++20", "-O2", "-g0", "-fvisibility=hidden", "-fopenmp-simd", "-fsigned-char"),
    # A fused multiply-add appears only where the source asks for one, so bits are portable.
    *("-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"),
    # GCC 12 raises the last three falsely, in its own intrinsics and in short moves.
    *("-Wall", "-Wno-psabi", "-Wno-uninitialized", "-Wno-maybe-uninitialized", "-Wno-array-bounds"),
    # For Clang. Conditions are combined with & and | so that one text serves vectors too.
    *("-Wno-unknown-warning-option", "-Wno-bitwise-instead-of-logical"),
]
NVCC_FLAGS = [
    *("-std=c++20", "-O2", "-Xcompiler=-fvisibility=hidden,-ffp-contract=off", "-fmad=false"),
    "-Xptxas=--warn-on-spills",
]
# For compiling and linking the host code: see `make sanitize`.
EXTRA_FLAGS = os.environ.get("BTEN_EXTRA_FLAGS", "").split()

# torch looks for ninja on the PATH, even in an environment that is not activated.
os.environ["PATH"] += os.pathsep + sysconfig.get_path("scripts")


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


def choose_architectures() -> str:
    """torch's own choice fails with no GPU, and with one that is too old or too new for nvcc."""
    if os.environ.get("TORCH_CUDA_ARCH_LIST", "") in ("", "native"):
        visible = range(torch.cuda.device_count() if torch.cuda.is_available() else 0)
        gpus = [torch.cuda.get_device_capability(gpu) for gpu in visible]
        listing = subprocess.check_output([f"{CUDA_HOME}/bin/nvcc", "--list-gpu-arch"], text=True)
        os.environ["TORCH_CUDA_ARCH_LIST"] = ARCHITECTURES["for_gpus"](gpus, listing)
    return ARCHITECTURES["in_nvcc_flags"](_get_cuda_arch_flags())


def generated(path: Path, text: str) -> Path:
    """Leaves the file alone if it already holds `text`, so that nothing is rebuilt for it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists() or path.read_text() != text:
        path.write_text(text)
    return path


def bundles(
    name: str, files: list[Path], count: int, before: str = "", after: str = ""
) -> list[Path]:
    """Sources that include several files each: the headers take longer than most files do."""
    includes = [f'#include "{file.relative_to(CSRC)}"\n' for file in sorted(files)]
    return [
        generated(BUILD / f"sources/{name}_{i}.cpp", before + "".join(includes[i::count]) + after)
        for i in range(count)
    ]


def host_sources() -> list[Path]:
    once = [file for folder in COMPILED_ONCE for file in CSRC.glob(f"{folder}/**/*.cpp")]
    sources, kernels = bundles("all_ops", once, 2), list(CSRC.glob("cpu/**/*.cpp"))
    for level, name in enumerate(INSTRUCTION_SETS):
        preamble = f"#define BTEN_ISA {name}\n#define BTEN_ISA_LEVEL {level}\n"
        sources += bundles(name, kernels, 3, preamble, '#include "cpu/target_end.h"\n')
    return sources


def build_record(architectures: str | None) -> Path:
    record = runpy.run_path(str(PACKAGE / "_build_record.py"))
    fields, source = record["of_this_torch"](), ""
    if architectures:
        fields[record["ARCHITECTURES"]] = architectures
        complaint = json.dumps(ARCHITECTURES["complaint"](architectures, "{}"))
        source += f"extern const char bten_uncovered_gpu[] = {complaint};\n"
    text = json.dumps(record["as_text"](fields))
    source += f'[[gnu::visibility("default")]] extern const char bten_build_record[] = {text};\n'
    return generated(BUILD / "sources/build_record.cpp", source)


def library(architectures: str | None) -> Extension:
    sources = [*host_sources(), build_record(architectures)]
    extension, defines = CppExtension, DEFINES
    if architectures:
        sources += [*sorted(CSRC.glob("cuda/**/*.cu")), *sorted(CSRC.glob("cuda/*.cpp"))]
        extension, defines = CUDAExtension, [*DEFINES, "-DBTEN_WITH_CUDA"]
    flags = {"cxx": [*CXX_FLAGS, *defines, *EXTRA_FLAGS], "nvcc": [*NVCC_FLAGS, *defines]}
    # setuptools skips the build unless a file has changed, so the settings are kept in one.
    settings = [flags, architectures, os.environ.get("CXX")]
    stamp = generated(BUILD / "settings.txt", f"{settings}\n")
    return extension(
        "bten._C",
        [str(source) for source in sources],
        include_dirs=[str(CSRC.resolve())],
        depends=[str(path) for path in (*CSRC.rglob("*.*"), stamp)],
        extra_compile_args=flags,
        extra_link_args=EXTRA_FLAGS,
        py_limited_api=True,  # the library never calls Python, so it needs no libtorch_python
    )


class AnnouncedBuild(BuildExtension):
    def build_extension(self, extension: Extension) -> None:
        inputs = [*extension.sources, *extension.depends]
        if newer_group(inputs, self.get_ext_fullpath(extension.name)):
            print(
                f"Building bten for torch {torch.__version__}, which takes minutes the first time."
            )
            print(f"  CPU kernels: {', '.join(INSTRUCTION_SETS)}")
            skipping = ". BTEN_CUDA=0 skips them."
            print(f"  CUDA kernels: {GPUS + skipping if GPUS else 'none'}", flush=True)
        super().build_extension(extension)


GPUS = choose_architectures() if builds_cuda() else None
setup(
    ext_modules=[library(GPUS)],
    install_requires=[f"torch=={TORCH_RELEASE}", "rich>=13"],
    options={"bdist_wheel": {"py_limited_api": "cp310"}},
    cmdclass={"build_ext": AnnouncedBuild.with_options(no_python_abi_suffix=True)},
)
