"""Code that any x86-64 processor may reach holds no instruction that some lack.

The danger is a template or inline function that is compiled under a kernel file's target, and that
the linker then picks for baseline callers too. It would run well on the machine that tests it.
"""

import os
import platform
import re
import shutil
import subprocess

import pytest

from bten import _library
from harness.child import output_of

pytestmark = [
    pytest.mark.deselect_if(platform.machine() != "x86_64", reason="only x86 has several builds"),
    pytest.mark.skipif(shutil.which("objdump") is None, reason="needs objdump"),
]

_FUNCTION = re.compile(r"^[0-9a-f]+ <(.+)>:$", re.MULTILINE)
# A line of objdump's is an address, bytes and a mnemonic. c4 or c5 begins every instruction of AVX,
# AVX2, FMA, F16C and BMI2, and 62 every one of AVX-512 but those on its masks alone.
_PREFIXES = r":\t(?:(?:2e|3e|26|36|64|65|67) )*"
_ABOVE = {
    "baseline": re.compile(_PREFIXES + r"(?:c4|c5|62) .*|\t(?:popcnt|lzcnt) .*"),
    "avx2": re.compile(_PREFIXES + r"62 .*|\tk[a-z]+ .*"),
}


def _instruction_set_of(symbol):
    """A template is as private as the types that it is given, so any mention in the name counts."""
    return next((name for name in ("avx512", "avx2") if f"{len(name)}{name}" in symbol), "baseline")


def _functions(library):
    command = ["objdump", "--disassemble", "--insn-width=15", str(library)]
    listing = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    parts = _FUNCTION.split(listing)
    return list(zip(parts[1::2], parts[2::2], strict=True))


def _leaks(functions):
    found = {}
    for symbol, code in functions:
        forbidden = _ABOVE.get(_instruction_set_of(symbol))
        if forbidden and (instruction := forbidden.search(code)):
            found[symbol] = instruction[0].rpartition("\t")[2]
    return found


def test_only_their_own_namespaces_use_the_wider_sets():
    functions = _functions(_library.PATH)
    assert {_instruction_set_of(symbol) for symbol, _ in functions} == {*_ABOVE, "avx512"}
    assert _leaks(functions) == {}


_PLANTED = """
using Wide = float __attribute__((vector_size(64)));
#pragma GCC target("avx2,bmi2")
template <class T> T shared(T a, T b) { return a * b; }
namespace avx2 { float kernel(float a) { return shared(a, a) + a; } }
extern "C" unsigned shift(unsigned a, unsigned b) { return __builtin_ia32_pext_si(a, b); }
#pragma GCC target("avx512f")
namespace avx2 { void too_wide(Wide* a) { *a += *a; } }
namespace avx512 { void kernel(Wide* a) { *a += *a; } }
"""


def test_planted_leaks_are_found(tmp_path):
    source, compiled = tmp_path / "planted.cpp", tmp_path / "planted.o"
    source.write_text(_PLANTED)
    subprocess.run(
        [*os.environ.get("CXX", "g++").split(), "-c", source, "-o", compiled], check=True
    )
    leaks = _leaks(_functions(compiled))
    assert sorted(re.search("shared|shift|too_wide|kernel", name)[0] for name in leaks) == [
        "shared",
        "shift",
        "too_wide",
    ]


@pytest.mark.full
@pytest.mark.skipif(shutil.which("qemu-x86_64") is None, reason="needs qemu-user")
@pytest.mark.parametrize(
    ("processor", "best"), [("Haswell", "avx2"), ("Haswell,-f16c", "baseline")]
)
def test_a_processor_that_hides_one_feature_gets_the_set_below(processor, best):
    program = "import bten, torch; print(torch.ops.bten._cpu_isa())"
    emulator = ("qemu-x86_64", "-cpu", processor)
    assert output_of("-c", program, under=emulator, BTEN_CPU_ISA="").strip() == best
