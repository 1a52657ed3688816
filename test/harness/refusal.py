"""Calls that have to raise."""

import pytest
import torch

from bten._check.call import Call
from harness.verify import storage_bytes, twin


def refusal(label, error, op, *arguments, says=(), unlike_aten=False):
    """A test parameter. `says` are parts of the message; `unlike_aten` is for what aten lets by."""
    return pytest.param(Call.of(op, arguments), error, says, unlike_aten, id=f"{op}-{label}")


def assert_refused(call, error, says=()):
    """`call` raises `error`, names its operator and `says`, and has written nothing."""
    before = [(storage_bytes(tensor).clone(), tensor.shape) for tensor in call.tensors]
    with pytest.raises(error) as raised:
        call.on_bten()()
    message = str(raised.value).split("\nException raised from")[0]
    assert "INTERNAL ASSERT" not in message
    for part in (call.name, *says):
        assert str(part) in message
    for tensor, (stored, shape) in zip(call.tensors, before, strict=True):
        assert tensor.shape == shape
        assert torch.equal(storage_bytes(tensor), stored)


def assert_refused_like_aten(call, error, says, unlike_aten):
    if not unlike_aten:
        with pytest.raises(error):
            call.map(twin).on_aten()()
    assert_refused(call, error, says)
