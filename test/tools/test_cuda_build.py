"""Whether CUDA is built, for which GPUs, and what a user is told when the build lacks theirs."""

import os
import runpy
import subprocess
from pathlib import Path

import pytest
import setuptools
import torch
from torch.utils import cpp_extension

import bten
from bten import _architectures, _build_record, _library
from bten.__main__ import main
from harness import child
from harness.child import ROOT


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"BTEN_CUDA": "1", "CUDA_HOME": str(ROOT)}, "BTEN_CUDA=1, but"),
        ({"BTEN_CUDA": "yes"}, "BTEN_CUDA must be 0, 1 or unset"),
    ],
    ids=["no nvcc", "bad value"],
)
def test_build_that_cannot_be_as_asked_fails(settings, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    setup = child.python(ROOT / "setup.py", "--version", **settings)
    assert setup.returncode != 0
    assert message in setup.stderr


@pytest.mark.deselect_if(torch.ops.bten._has_cuda(), reason="needs a build without CUDA")
def test_build_without_cuda_says_how_to_get_it():
    """A tensor with no storage stands in for one on a GPU."""

    class Hollow(torch.Tensor):
        __torch_dispatch__ = classmethod(lambda *_: NotImplemented)

    x = torch.Tensor._make_wrapper_subclass(Hollow, [2], device="cuda:0")
    with (
        torch._C._DisableTorchDispatch(),
        pytest.raises(NotImplementedError, match=r"exp.*no CUDA kernels.*BTEN_CUDA=1"),
    ):
        bten.exp(x)


@pytest.fixture
def show_gpus(monkeypatch):
    def show(*capabilities):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(capabilities))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
        monkeypatch.setattr(torch.cuda, "get_device_capability", capabilities.__getitem__)

    return show


@pytest.fixture
def configure(tmp_path, monkeypatch):
    """Run setup.py up to the compiling, with an nvcc that knows 6.1 to 9.0. Gives its record."""
    nvcc = tmp_path / "bin/nvcc"
    nvcc.parent.mkdir()
    nvcc.write_text("#!/bin/sh\nprintf 'compute_%s\\n' 61 75 80 86 89 90\n")
    nvcc.chmod(0o755)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cpp_extension, "CUDA_HOME", str(tmp_path))
    monkeypatch.setattr(torch.version, "cuda", "12.6")
    monkeypatch.setattr(setuptools, "setup", lambda **_: None)

    def run(asked):
        settings = {"BTEN_CUDA": "1", "TORCH_CUDA_ARCH_LIST": asked, "PATH": os.environ["PATH"]}
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        runpy.run_path(str(ROOT / "setup.py"))
        return tmp_path / "build/sources/build_record.cpp"

    return run


@pytest.mark.parametrize(
    ("asked", "gpus", "built"),
    [
        ("", [], "8.0;9.0+PTX"),
        ("native", [], "8.0;9.0+PTX"),
        ("", [(9, 0), (9, 0)], "9.0+PTX"),
        ("native", [(8, 9), (7, 5)], "7.5;8.9+PTX"),
        ("", [(12, 0)], "9.0+PTX"),
        ("", [(6, 1)], "8.0;9.0+PTX"),
        ("", [(6, 1), (8, 6)], "8.6+PTX"),
        ("8.0", [(9, 0)], "8.0"),
        ("10.0 9.0a Ampere", [(7, 5)], "8.0;8.6+PTX;9.0a;10.0"),
    ],
)
def test_architectures_are_those_asked_for_or_else_visible(
    asked, gpus, built, show_gpus, configure
):
    show_gpus(*gpus)
    record = configure(asked)
    assert rf"\"{_build_record.ARCHITECTURES}\": \"{built}\"" in record.read_text()
    assert _architectures.in_nvcc_flags(cpp_extension._get_cuda_arch_flags()) == built
    assert built in Path("build/settings.txt").read_text(), "other GPUs would rebuild nothing"


@pytest.mark.parametrize(
    ("built", "covered", "uncovered"),
    [
        ("8.0;9.0+PTX", [(8, 0), (8, 9), (9, 0), (10, 0), (12, 1)], [(7, 5)]),
        ("8.6", [(8, 6), (8, 9)], [(8, 0), (9, 0)]),
        ("10.0a+PTX", [(10, 0)], [(9, 0), (10, 3), (12, 0)]),
        ("7.5;12.0", [(7, 5), (12, 1)], [(8, 0), (10, 0)]),
    ],
)
def test_which_gpus_a_list_covers(built, covered, uncovered):
    assert [gpu for gpu in covered + uncovered if _architectures.covers(built, gpu)] == covered


@pytest.fixture
def built_for_hopper(monkeypatch):
    monkeypatch.setattr(torch.ops.bten, "_has_cuda", lambda: True)
    monkeypatch.setattr(torch.ops.bten, "_reroute", lambda *_: None)
    monkeypatch.setattr(_library, "architectures", lambda: "9.0+PTX")


_REBUILD_FOR_TURING = 'TORCH_CUDA_ARCH_LIST="9.0+PTX;7.5" pip install --no-build-isolation'


@pytest.mark.usefixtures("built_for_hopper")
def test_enable_refuses_a_build_for_none_of_the_gpus_in_use(show_gpus, monkeypatch):
    show_gpus((7, 5))
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    with pytest.raises(RuntimeError) as refusal:
        bten.enable(devices="cuda")
    assert _REBUILD_FOR_TURING in str(refusal.value)
    assert bten.rerouted() == []

    show_gpus((7, 5), (10, 0))
    with bten.enabled(only="exp", devices="cuda"):
        assert bten.rerouted() == ["exp"]


@pytest.mark.usefixtures("built_for_hopper")
def test_enable_does_not_start_cuda_to_ask(show_gpus, monkeypatch):
    show_gpus((7, 5))
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    with bten.enabled(only="exp", devices="cuda"):
        assert bten.rerouted() == ["exp"]


@pytest.mark.usefixtures("built_for_hopper")
def test_check_refuses_a_gpu_that_the_build_lacks(show_gpus, capsys):
    show_gpus((9, 0), (7, 5))
    with pytest.raises(SystemExit):
        main(["check", "--device", "cuda:1"])
    assert _REBUILD_FOR_TURING in capsys.readouterr().err


_RUNTIME_OF_A_TURING_GPU = """
enum { cudaErrorIllegalAddress, cudaErrorNoKernelImageForDevice, cudaErrorUnsupportedPtxVersion };
enum { cudaDevAttrComputeCapabilityMajor = 7, cudaDevAttrComputeCapabilityMinor = 5 };
inline void cudaGetLastError() {}
inline void cudaGetDevice(int* device) { *device = 1; }
inline void cudaDeviceGetAttribute(int* value, int which, int device) { *value = which * device; }
"""
_FAILING_LAUNCHES = """
#include <cstdio>
#include "cuda/uncovered_gpu.cpp"
int main() {
  for (int status = 0; status < 3; ++status) {
    try {
      bten::cuda::explain_uncovered_gpu(status);
    } catch (const std::runtime_error& error) {
      std::printf("%d %s\\n", status, error.what());
    }
  }
}
"""


def test_a_launch_on_a_gpu_that_the_build_lacks_says_how_to_rebuild(configure):
    record = configure("9.0+PTX")
    Path("cuda_runtime_api.h").write_text(_RUNTIME_OF_A_TURING_GPU)
    Path("main.cpp").write_text(_FAILING_LAUNCHES)
    compiler = os.environ.get("CXX", "c++").split()
    subprocess.run(
        [*compiler, "-std=c++20", "-I.", f"-I{ROOT}/csrc", "main.cpp", record], check=True
    )
    complaint = _architectures.complaint("9.0+PTX", "7.5")
    assert subprocess.check_output(["./a.out"], text=True) == f"1 {complaint}\n2 {complaint}\n"
