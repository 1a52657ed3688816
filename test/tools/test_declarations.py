"""A mistake in an operator's declaration stops the build, or else the loading of the library."""

import os
import re
import subprocess
from pathlib import Path

import pytest
import torch

from bten._torch_compat import defines

pytestmark = pytest.mark.full  # the compiler takes long over torch's headers

_CSRC, _TORCH = Path(__file__).parents[2] / "csrc", Path(torch.__file__).parent
_FIELDS = {
    "form": 'kernel<same>("same(Tensor self) -> Tensor")',
    "variants": "kNoVariants",
    "autograd": "kNotDifferentiable",
    "autocast": "kNoAutocast",
    "batching": '"broadcasting"',
    "overrides": 'AtenOverrides::none("a test")',
}
_PREAMBLE = """
#include "dispatch/declaration.h"
using namespace bten::ops;
at::Tensor same(const at::Tensor& self) { return self; }
"""


def _compile(source, *flags):
    compiler = os.environ.get("CXX", "c++").split()
    headers = (_CSRC, _TORCH / "include", _TORCH / "include/torch/csrc/api/include")
    return subprocess.run(
        [*compiler, "-std=c++20", "-w", *defines(), *(f"-I{h}" for h in headers), source, *flags],
        capture_output=True,
        text=True,
        check=False,
    )


def _declaration(fields):
    return "Declaration{" + ", ".join(f".{name} = {text}" for name, text in fields.items()) + "}"


def test_no_field_can_be_left_out(tmp_path):
    """`#line` gives each declaration a file name of its own in the compiler's errors."""
    source = tmp_path / "omissions.cpp"
    source.write_text(
        _PREAMBLE
        + "".join(
            f'#line 1 "without_{omitted}"\nauto without_{omitted} = '
            f"{_declaration({k: v for k, v in _FIELDS.items() if k != omitted})};\n"
            for omitted in ("nothing", *_FIELDS)
        )
    )
    errors = _compile(source, "-fsyntax-only").stderr
    failed = set(re.findall(r"^(\S+?):[\d:]+ (?:fatal )?error", errors, re.MULTILINE))
    assert failed == {f"without_{name}" for name in _FIELDS}, errors


@pytest.fixture(scope="module")
def declaring(tmp_path_factory):
    """Runs a program that declares `same` with the gradient of one argument, which reads another.

    The library exports no C++ names, so the program has its own copy of the registry. It calls no
    operator, and so links without the rest.
    """
    program = tmp_path_factory.mktemp("declaring") / "program"
    files = ("registry", "autograd", "derivative")
    program.with_suffix(".cpp").write_text(
        "".join(f'#include "dispatch/{name}.cpp"\n' for name in files)
        + _PREAMBLE
        + f"""
        int main(int, char** names) try {{
          torch::Library library(torch::Library::DEF, "bten", std::nullopt, __FILE__, __LINE__);
          const Derivative derivative{{{{{{names[1], {{names[2]}}, unchanged}}}}, kLinear}};
          declare(library, {_declaration(_FIELDS | {"autograd": "derivative"})});
        }} catch (const c10::Error& error) {{
          std::puts(error.what_without_backtrace());
          return 1;
        }}"""
    )
    linking = [f"-L{_TORCH}/lib", f"-Wl,-rpath,{_TORCH}/lib", "-ltorch_cpu", "-lc10", "-no-pie"]
    linking += ["-Wl,--unresolved-symbols=ignore-all", "-o", program]
    built = _compile(program.with_suffix(".cpp"), *linking)
    assert built.returncode == 0, built.stderr
    return lambda *names: subprocess.run(
        [program, *names], capture_output=True, text=True, check=False
    )


@pytest.mark.parametrize("reads", ["self", "result"])
def test_a_derivative_may_name_arguments_and_results(reads, declaring):
    run = declaring("self", reads)
    assert (run.returncode, run.stdout, run.stderr) == (0, "", "")


@pytest.mark.parametrize(
    ("of", "reads", "misspelt"),
    [("slef", "self", "slef"), ("self", "slef", "slef"), ("self", "result1", "result1")],
)
def test_a_misspelt_name_in_a_derivative_is_an_error(of, reads, misspelt, declaring):
    run = declaring(of, reads)
    assert run.returncode == 1
    assert "bten::same" in run.stdout
    assert misspelt in run.stdout
