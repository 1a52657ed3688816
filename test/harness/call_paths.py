"""The two ways by which a call of an aten operator gets to bten."""

from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass

import pytest
import torch
from torch import Tensor

import bten
from bten._audit.aten_call import AtenCall, name_of
from bten._check import oracle
from bten._check.call import Call
from bten._drop_in import preferring_bten
from harness import overloads


@pytest.fixture(scope="module")
def aten_beside_drop_in():
    """bten is enabled, but only within `rerouted`. aten has the one thread on which it repeats."""
    with bten.enabled(), preferring_bten(False), oracle.threads(1):
        yield


def rerouted(function):
    with preferring_bten(True):
        return function()


def rerouted_calls():
    return torch.ops.bten._rerouted_calls()


def calls_to_bten(run):
    """How many of aten's calls the drop-in takes during `run()`."""
    before = rerouted_calls()
    run()
    return rerouted_calls() - before


@contextmanager
def reaching_bten(only=None):
    """`bten.enabled`, for a block that fails unless the drop-in takes one of its calls."""
    with bten.enabled(only=only):
        before = rerouted_calls()
        yield
        assert rerouted_calls() > before, "no call reached bten"


def _only_changes_dtype(call):
    unchanged = (torch.strided, torch.device("cpu"), torch.preserve_format, False, None)
    options = (value for name, value in call.kwargs.items() if name != "dtype")
    return "dtype" in call.kwargs and all(option in unchanged for option in options)


def _has_twin(call):
    """Whether `torch.ops.bten` takes `call`. Its first operand is never a number."""
    name = name_of(call.op)
    if name == "_to_copy":
        return _only_changes_dtype(call)
    is_arithmetic = Call(name, ()).name in oracle.ARITHMETIC
    return name in overloads.ALL and (isinstance(call.args[0], Tensor) or not is_arithmetic)


def _on_twin(call):
    ours = Call(name_of(call.op), call.args, call.kwargs)
    if ours.op == "_to_copy":
        return torch.ops.bten.cast(*call.args, call.kwargs["dtype"])
    if ours.name in oracle.ARITHMETIC and ".Scalar" not in ours.op:
        # torch wraps a number for aten's Tensor overloads alone. These functions pick another.
        return getattr(bten, ours.op.partition(".")[0])(*call.args, **call.kwargs)
    return ours.on_bten()()


@dataclass(frozen=True)
class CallPath:
    name: str
    run: Callable[[AtenCall], Tensor]
    takes: Callable[[AtenCall], bool] = lambda call: True


DIRECT = CallPath("torch.ops.bten", _on_twin, _has_twin)
DROP_IN = CallPath("enabled", rerouted)
