"""The checks that every case gets: values from the oracle, everything else from aten."""

import warnings
from dataclasses import replace

import torch

from bten._check import oracle
from bten._check.agreement import mismatch
from bten._check.call import Call
from bten._dtypes import FLOAT8
from harness import overloads
from harness.case import naming
from harness.devices import CPU

_ATEN_LACKS = (*FLOAT8, torch.uint16, torch.uint32, torch.uint64, torch.complex32)
_ATEN_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_PRODUCTS = ("dot", "matmul")
ATEN_LACKS_BOOL = (
    *_PRODUCTS,
    *oracle.CLAMPS,
    *oracle.SEARCHES,
    "abs",
    "argmax",
    "argmin",
    "topk",
    "bincount",
)


def storage_bytes(tensor):
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())


def result_bytes(tensor):
    """The elements' bytes in row-major order."""
    flat = oracle.plain(tensor).reshape(-1)
    return flat.as_strided(flat.shape, [1]).view(torch.uint8)


def truth(tensor):
    """`oracle.plain`, with 1 for every true byte."""
    tensor = oracle.plain(tensor)
    return tensor.view(torch.uint8) != 0 if tensor.dtype == torch.bool else tensor


def view_like(tensor, storage):
    """A tensor over the bytes `storage`, viewing them as `tensor` views its own."""
    view = torch.empty(0, dtype=tensor.dtype, device=storage.device)
    view.set_(storage.untyped_storage(), tensor.storage_offset(), tensor.shape, tensor.stride())
    view = view.conj() if tensor.is_conj() else view
    return torch._neg_view(view) if tensor.is_neg() else view


def twin(tensor):
    """A copy with the same strides, offset, bits and neighbouring bytes."""
    return view_like(tensor, storage_bytes(tensor).clone())


def geometry(tensor):
    """Strides count only where they can move a pointer."""
    dims = zip(tensor.shape, tensor.stride(), strict=True)
    strides = [stride if size > 1 and tensor.numel() else None for size, stride in dims]
    return {"shape": list(tensor.shape), "strides": strides}


def assert_same(got, want):
    """Equal in dtype, shape and bits; any NaN matches any other."""
    _assert_values(Call("copy", ()), got, oracle.plain(want), CPU)


def _assert_values(call, got, want, device):
    problem = mismatch(call, got, want, device.computes_like)
    assert problem is None, problem


def _run_leaving_inputs_alone(call, target=None):
    inputs = [tensor for tensor in call.tensors if tensor is not target]
    before = [(storage_bytes(tensor).clone(), tensor._version) for tensor in inputs]
    result = call.on_bten()()
    for tensor, (stored, version) in zip(inputs, before, strict=True):
        assert torch.equal(storage_bytes(tensor), stored), "an input changed"
        assert tensor._version == version, "an input's version changed"
    return result


def _traits(call, result):
    is_view = result.numel() > 0 and any(torch._C._is_alias_of(result, t) for t in call.tensors)
    return {**geometry(result), "view": is_view, "conj": result.is_conj(), "neg": result.is_neg()}


def _aten_traits(case, variant):
    """Where aten may have no kernel, a dtype that it does have shows what the strides would be."""
    dtype = variant.dtype
    if case.op == "index_reduce" and (dtype == torch.bool or dtype.is_complex):
        dtype, variant = (
            torch.float32,
            variant._replace(layout=variant.layout.replace("conj", "contiguous")),
        )
    elif case.op.startswith(("segment_reduce", "embedding_bag")) and dtype not in _ATEN_FLOATS:
        dtype = torch.float64
        variant = variant._replace(layout=variant.layout.replace("conj", "contiguous"))
    elif case.label == "past the range" and not dtype.is_floating_point:
        dtype = torch.int64
    elif case.op == "repeat_interleave.Tensor" and dtype.itemsize < 4:
        dtype = torch.int64  # torch 2.11 takes no narrower counts
    elif dtype in _ATEN_LACKS:
        dtype = oracle.wider(dtype)
    elif dtype == torch.bool and Call(case.op, ()).name in ATEN_LACKS_BOOL:
        dtype = torch.uint8
    call = case.call(variant._replace(dtype=dtype))
    is_sized_by_values = case.op in ("nonzero", "bincount", *oracle.UNIQUES)
    if is_sized_by_values and case.label != "weights":  # and they differ by dtype
        first, *rest = (call := case.call(variant)).args
        values = first.to(dtype)
        if values.is_complex() and case.op != "nonzero":
            values = values.real + values.imag * torch.pi
        call = replace(call, args=(values, *rest))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        result = call.on_aten()()
    # Computed results carry no conjugate bit, but aten's dot of two conjugate views leaves one.
    return _traits(call, result.resolve_conj() if case.op in _PRODUCTS else result)


def in_place_form(call, result):
    """The same call in place on a copy of its first argument, if `result` fits there."""
    if call.op not in overloads.IN_PLACE:
        return None
    target = call.args[0]
    overlaps = 0 in geometry(target)["strides"]
    changes_kind = call.name == "abs" and target.is_complex()
    if overlaps or changes_kind or (target.shape, target.dtype) != (result.shape, result.dtype):
        return None
    return replace(call, op=overloads.IN_PLACE[call.op], args=(twin(target), *call.args[1:]))


def out_form(call, out):
    if call.op not in overloads.OUT:
        return None
    return Call(overloads.OUT[call.op], call.args, {**call.kwargs, "out": out})


def _verify_write(call, writer, target, want, device):
    with naming(writer.op):
        version, shape, before = target._version, geometry(target), twin(target)
        assert _run_leaving_inputs_alone(writer, target) is target
        assert target._version > version, "the version counter stood still"
        assert geometry(target) == shape
        _assert_values(call, target, want, device)
        if target.untyped_storage().nbytes() > target.nbytes:
            before.copy_(target)
            same = torch.equal(storage_bytes(before), storage_bytes(target))
            assert same, "bytes between or beside the target's elements changed"


def _strided_like(tensor, device):
    spaced = torch.zeros((*tensor.shape[::-1], 2), dtype=tensor.dtype, device=device)
    return spaced[..., 1].permute(list(reversed(range(tensor.dim()))))


def verify(case, variant, device=CPU):
    """Check the functional, in-place and `.out` forms of one variant of `case`."""
    with naming(case, variant):
        call = case.call(variant, device.holds_tensors_on)
        want = oracle.expected(call)
        got = _run_leaving_inputs_alone(call)
        assert got.device.type == device.holds_tensors_on
        _assert_values(call, got, want, device)
        if case.small:
            ours, theirs = _traits(call, got), _aten_traits(case, variant)
            assert ours == theirs, f"bten gives {ours}, aten {theirs}"

        if writer := in_place_form(call, want):
            _verify_write(call, writer, writer.args[0], want, device)
        if call.op in overloads.OUT:
            contiguous = variant.layout == "contiguous"
            out = torch.empty_like(got) if contiguous else _strided_like(want, got.device)
            _verify_write(call, out_form(call, out), out, want, device)
