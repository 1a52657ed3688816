"""The parts of `make gpu-check` and of the CUDA build that run without a GPU."""

import json
from pathlib import Path

import pytest
import torch

import bten
from harness import child

ROOT = Path(__file__).parents[1]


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


@pytest.mark.skipif(torch.ops.bten._has_cuda(), reason="bten was built with CUDA")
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


def test_test_stage_fails_when_every_test_skips(tmp_path, monkeypatch):
    (tmp_path / "test_skipped.py").write_text(
        "import pytest\n@pytest.mark.gpu\ndef test(): pytest.skip('no GPU')\n"
    )
    monkeypatch.chdir(tmp_path)
    check = child.python(ROOT / "tools/gpu_check.py", "--stages", "test", "--results", "out")
    result = json.loads((tmp_path / "out/test.json").read_text())
    step = result["steps"]["pytest"]
    assert (check.returncode, result["passed"]) == (1, False)
    assert (step["exit_status"], step["tests"], step["skipped"]) == (0, 1, 1)


def test_bandwidth_benchmark_runs_every_row():
    arguments = ("--device", "cpu", "--elements", "8192", "--seconds", "0")
    rows = json.loads(child.output_of(ROOT / "bench/bandwidth.py", *arguments))["results"]
    assert len(rows) > 40
    assert all(row["agrees"] and row["gb_per_second"] > 0 for row in rows)
