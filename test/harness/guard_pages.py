"""Runs the operator table with every input, result and scratch block against a guard page.

A stray access kills the process, so this is a program. Its last line names the call at fault.
"""

import ctypes
import json
import os
import sys
from contextlib import contextmanager

import torch

import bten
from bten._check.call import Call
from bten._dtypes import DTYPES, FLOATS
from cases import CASES
from harness.blas import calls_blas, own_bfloat16_products
from harness.case import TAILS
from harness.operands import Operands
from harness.verify import in_place_form, result_bytes, storage_bytes

_allocator = ctypes.CDLL(sys.argv[1])
_write = ctypes.CDLL(None).write
_write.argtypes = [ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t]


@contextmanager
def _guarding(end):
    _allocator.start_guarding(ctypes.c_bool(end))
    try:
        yield
    finally:
        _allocator.stop_guarding()


def _is_readable(address):
    """The system reports a bad address where a load would crash."""
    ends = os.pipe()
    written = _write(ends[1], address, 1)
    for each in ends:
        os.close(each)
    return written == 1


def _guards_are_in_place():
    found = []
    for end in (False, True):
        with _guarding(end):
            result = bten.flip(torch.ones(3), [0])
        first, last = result.data_ptr(), result.data_ptr() + result.nbytes - 1
        found += [
            _is_readable(last if end else first),
            _is_readable(last + 1 if end else first - 1),
        ]
    return found == [True, False] * 2


def _trimmed(tensor):
    """A copy whose storage runs from its first element to its last, and no further."""
    reach = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    span = (reach + 1) * tensor.itemsize if tensor.numel() else 0
    kept = storage_bytes(tensor)[tensor.storage_offset() * tensor.itemsize :][:span].clone()
    return torch.empty(0, dtype=tensor.dtype).set_(
        kept.untyped_storage(), 0, tensor.shape, tensor.stride()
    )


def _check(label, call):
    print(label, flush=True)
    want = call.on_bten()()
    for form in filter(None, (call, in_place_form(call, want))):
        for end in (False, True):
            with _guarding(end):
                got = form.map(_trimmed).on_bten()()
            # The BLAS may add in another order at another alignment.
            if "empty" not in call.op and not calls_blas(call):
                assert torch.equal(result_bytes(got), result_bytes(want)), label


def _table(step):
    for case in CASES:
        # The dispatcher copies a conjugate or negative view before any kernel sees it.
        variants = [v for v in case.variants() if v.layout not in ("conj", "neg")]
        for variant in variants[case.seed % step :: step]:
            yield f"{case}: {variant}", case.call(variant)


def _casts(step):
    pairs = [(source, target) for source in DTYPES for target in DTYPES]
    for source, target, count in [(*pair, n) for pair in pairs for n in TAILS][::step]:
        yield (
            f"cast {count} {source} to {target}",
            Call("cast", (Operands(source).data(count), target)),
        )


def _unscale():
    for dtype in FLOATS:
        for end in (False, True):
            print(f"unscale {dtype}", flush=True)
            with _guarding(end):
                gradients = [torch.zeros(count, dtype=dtype) for count in TAILS]
                bten._amp_foreach_non_finite_check_and_unscale_(
                    gradients, torch.zeros(1), torch.ones(1)
                )


@own_bfloat16_products()
def main(step):
    calls = 0
    for source in (_table, _casts):
        for label, call in source(step):
            _check(label, call)
            calls += 1
    _unscale()
    isa = torch.ops.bten._cpu_isa()
    print(json.dumps({"instruction set": isa, "calls": calls, "guarded": _guards_are_in_place()}))


if __name__ == "__main__":
    main(int(sys.argv[2]))
