"""How fast the memory allows a call to be: a copy of as many bytes, or a bare random access."""

import ctypes
import subprocess
from ctypes import c_bool, c_int64, c_void_p
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import Tensor

import bten
from bten._check.call import Call

from .lookup import Lookup, as_lookup
from .other_aten import Spellings

_WORTH_THREADS = 1 << 17  # bytes
_LINE = 64


@cache
def _loops() -> ctypes.CDLL:
    with TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("bare_loops.cpp"), f"{folder}/bare_loops.so"
        flags = ["-O2", "-fopenmp", "-shared", "-fPIC"]
        subprocess.run(["c++", *flags, source, "-o", library], check=True)
        return ctypes.CDLL(library)


def _threads(nbytes: int) -> int:
    return torch.get_num_threads() if nbytes >= _WORTH_THREADS else 1


def _address(tensor: Tensor) -> c_void_p:
    return c_void_p(tensor.data_ptr())


def _copy(to: Tensor, source: Tensor) -> None:
    _loops().copy(_address(to), _address(source), c_int64(to.nbytes), _threads(to.nbytes))


def _distinct_bytes(tensor: Tensor) -> int:
    return min(tensor.nbytes, tensor.untyped_storage().nbytes())


def traffic(call: Call, result: object) -> int:
    """The bytes that `call` has to read and write."""
    written = result.nbytes if isinstance(result, Tensor) else 0
    lookup = as_lookup(call)
    if lookup and not (lookup.is_mask and lookup.row_bytes < _LINE):
        index = lookup.merged(lookup.indices)
        entries = int(index.sum()) if lookup.is_mask else len(index)
        moved = lookup.table.nbytes // lookup.table.size(lookup.dim) * entries
        return sum(map(_distinct_bytes, lookup.indices)) + moved * (3 if lookup.adds else 2)
    if call.name == "masked_scatter":
        target, mask, _ = call.args
        moved = int(mask.sum()) * (target.nbytes // mask.numel())
        return int(mask.nbytes + moved + (moved if mask.shape != target.shape else 2 * written))
    read = 0 if call.name.endswith("_like") else sum(map(_distinct_bytes, call.tensors))
    return read + written


def _random_access(lookup: Lookup) -> Spellings:
    table, rows, size = lookup.table.clone(), lookup.merged(lookup.indices), lookup.row_bytes
    outer = torch.arange(table.shape[: lookup.dim].numel()) * table.size(lookup.dim)
    rows = (outer[:, None] + rows).view(-1)
    data = torch.ones(len(rows) * size, dtype=torch.uint8)
    sizes = c_int64(len(rows)), c_int64(size), c_bool(lookup.source is not None)

    def run() -> None:
        addresses = map(_address, (table, data, rows))
        _loops().random_access(*addresses, *sizes, _threads(len(rows) * _LINE))

    yield "random access", run


def spellings(call: Call, result: object) -> Spellings:
    lookup = as_lookup(call)
    if lookup and not lookup.is_mask and lookup.row_bytes < 2 * _LINE:
        yield from _random_access(lookup)
        return
    half = traffic(call, result) // 2
    source, target = (bten.full([half], 1, dtype=torch.uint8) for _ in range(2))
    yield "copy", lambda: _copy(target, source)

    # A large new result costs page faults, which a copy between old buffers never meets.
    new = result.nbytes if isinstance(result, Tensor) and not call.in_place else 0

    def copy_with_new_result() -> None:
        fresh = torch.empty(new, dtype=torch.uint8)
        _loops().advise_huge_pages(_address(fresh), c_int64(new))
        _copy(fresh[:half], source)
        _copy(target[new:], source[new:])

    yield "copy, allocating", copy_with_new_result
