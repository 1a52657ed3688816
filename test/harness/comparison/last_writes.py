"""aten's stores, with the gradient that bten promises: none for a write that is overwritten."""

from dataclasses import replace

import torch

from bten._check import oracle

_SOURCE_POSITION = {"index_put": 2, "put": 2, "index_copy": 3, "scatter": 3}


def _with_source(call, source):
    at = _SOURCE_POSITION[call.name]
    return replace(call, args=(*call.args[:at], source, *call.args[at + 1 :]))


def _is_last_write(call):
    """For each element that is stored, whether it is in the result. None if `call` is no store."""
    accumulates = call.args[-1] is True or call.kwargs.get("accumulate")
    is_store = call.name in _SOURCE_POSITION and "reduce" not in call.kwargs and not accumulates
    if not is_store or not torch.is_tensor(call.args[_SOURCE_POSITION[call.name]]):
        return None
    call = call.functional().map(oracle.plain)
    table, source = call.args[0], call.args[_SOURCE_POSITION[call.name]]
    shape = (
        torch.ops.aten.index(table, call.args[1]).shape
        if call.name == "index_put"
        else source.shape
    )
    numbers = torch.arange(shape.numel()).view(shape)
    unwritten = replace(call, args=(torch.full(table.shape, -1), *call.args[1:]))
    with oracle.threads(1):
        return torch.isin(numbers, _with_source(unwritten, numbers).on_aten()())


def with_last_writes_alone(call):
    """The same call, in which the overwritten elements of the source are constants."""
    is_last = _is_last_write(call)
    if is_last is None or is_last.all():
        return call
    source = call.args[_SOURCE_POSITION[call.name]]
    return _with_source(call, torch.where(is_last, source, source.detach()))
