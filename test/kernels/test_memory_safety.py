"""Kernels touch nothing beside their buffers, and assume no more alignment than they may."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from bten._dtypes import COMPLEX
from harness import child
from harness.case import naming
from harness.devices import CPU
from harness.every_call import DIRECT, typical_calls, with_tensors
from harness.verify import result_bytes, storage_bytes


@pytest.fixture(scope="module")
def guard_allocator(tmp_path_factory):
    library = tmp_path_factory.mktemp("guard") / "allocator.so"
    source, root = (
        Path(__file__).parents[1] / "harness/guard_allocator.cpp",
        Path(torch.__file__).parent,
    )
    flags = ["-std=c++20", "-shared", "-fPIC", f"-I{root}/include", f"-L{root}/lib"]
    compiler = os.environ.get("CXX", "c++").split()
    subprocess.run([*compiler, *flags, source, "-lc10", "-o", library], check=True)
    return str(library)


@pytest.mark.deselect_if(
    sys.platform != "linux", reason="builds a shared library with Linux's flags"
)
@pytest.mark.parametrize("step", [37, pytest.param(1, marks=pytest.mark.full)], ids=["some", "all"])
@pytest.mark.parametrize("name", torch.ops.bten._supported_cpu_isas())
def test_buffers_against_guard_pages(name, step, guard_allocator):
    run = child.python("-m", "harness.guard_pages", guard_allocator, str(step), BTEN_CPU_ISA=name)
    last_line = run.stdout.strip().rpartition("\n")[2]
    assert run.returncode == 0, f"in {last_line}\n{run.stderr}"
    outcome = json.loads(last_line)
    assert (outcome["instruction set"], outcome["guarded"]) == (name, True)
    assert outcome["calls"] > 30_000 // step


def _aligned_to_its_parts(tensor):
    """A copy that lies as a complex tensor over another library's memory may."""
    part = tensor.itemsize // 2
    stored = storage_bytes(tensor)
    shifted = torch.cat([stored.new_zeros(part), stored]).untyped_storage()[part:]
    copy = tensor.new_empty(0).set_(shifted, tensor.storage_offset(), tensor.shape, tensor.stride())
    assert copy.data_ptr() % tensor.itemsize == part
    return copy


# These leave the data to the BLAS, or have no need to read it.
_NOT_READ = ("matmul", "reshape", "flatten", "full_like", "paddle_dot")


@pytest.mark.filterwarnings("ignore:ComplexHalf", "ignore:Casting complex")
@pytest.mark.parametrize("dtype", COMPLEX, ids=str)
def test_a_complex_tensor_aligned_only_to_its_parts(dtype, device):
    """The CPU computes with it. A GPU could not load it, and refuses before it launches."""
    for call in (c for c in typical_calls(dtype) if not any(name in c.op for name in _NOT_READ)):
        call = call.map(lambda tensor: tensor.to(device.holds_tensors_on))
        want = DIRECT.run(call)
        for moved in (t for t in call.tensors if t.is_complex() and t.dim() > 0):
            tensors = [_aligned_to_its_parts(t) if t is moved else t.clone() for t in call.tensors]
            run = with_tensors(call, tensors).on_bten()
            with naming(call.op):
                if device is CPU:
                    # By bytes, since aten's own kernels may crash on such a tensor.
                    assert torch.equal(result_bytes(run()), result_bytes(want))
                    continue
                with pytest.raises(NotImplementedError, match=f"aligned to {dtype.itemsize} bytes"):
                    run()
