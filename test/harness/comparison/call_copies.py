"""Copies of an aten call that keep its layouts, and a way to print those."""

from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from bten._audit.aten_call import AtenCall
from harness.verify import storage_bytes, twin, view_like


def mapped(call, convert):
    """As `tree_map` would, at a fraction of the cost."""

    def visit(value):
        if isinstance(value, (list, tuple)):
            return type(value)([visit(item) for item in value])
        return convert(value) if isinstance(value, Tensor) else value

    kwargs = {name: visit(value) for name, value in call.kwargs.items()}
    return AtenCall(call.op, visit(call.args), kwargs)


def with_plain_bools(tensor):
    """A twin whose true bytes are 1: aten's kernels assume so."""
    copy = twin(tensor)
    if copy.dtype == torch.bool:
        storage_bytes(copy).clamp_(max=1)
    return copy


class Copy:
    """A call on memory of its own, `skew` bytes off alignment, with its overlaps kept."""

    def __init__(self, call, device="cpu", skew=0):
        self._memory = {}

        @cache  # a tensor that comes twice stays one tensor
        def moved(tensor):
            key = tensor.untyped_storage()._cdata
            if key not in self._memory:
                source = storage_bytes(tensor)
                copy = source.to(device, copy=True)
                if skew and len(source):
                    copy = torch.from_numpy(source.new_empty(len(source) + skew).numpy()[skew:])
                    copy.copy_(source)
                self._memory[key] = source, copy
            return view_like(tensor, self._memory[key][1])

        self.call = mapped(call, moved)

    def is_unchanged(self, outside=()):
        """`outside` are the tensors that may have been written to."""
        for source, copy in self._memory.values():
            if written := [each for each in outside if torch._C._is_alias_of(each, copy)]:
                if not len(source):
                    continue  # an `out` that was resized
                changed = copy != source.to(copy.device)
                for each in written:
                    strides = [stride * each.itemsize for stride in each.stride()]
                    offset = each.storage_offset() * each.itemsize
                    changed.as_strided((*each.shape, each.itemsize), (*strides, 1), offset).fill_(
                        False
                    )
                if changed.any():
                    return False
            elif not torch.equal(source, copy.cpu()):
                return False
        return True


def _layout(tensor):
    bits = " conj" * tensor.is_conj() + " neg" * tensor.is_neg()
    return (
        f"{tensor.dtype}{list(tensor.shape)} by {tensor.stride()}+{tensor.storage_offset()}{bits}"
    )


@dataclass
class LaidOut:
    """Prints a call with its layouts, which a tensor's own `repr` leaves out."""

    call: AtenCall

    def __str__(self):
        call = mapped(self.call, _layout)
        return f"{call.op}{call.args} {call.kwargs}"
