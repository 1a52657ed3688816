"""A typical call of every overload that reads a tensor, for tests of how calls are reached."""

from contextlib import nullcontext
from typing import NamedTuple

import pytest
import torch

import bten
from bten._check.call import PADDLE_PREFIX, Call
from bten._check.oracle import UNIQUES
from cases import TYPICAL
from harness.case import Variant
from harness.operands import Operands
from harness.verify import in_place_form

# aten, or the formula that stands in for it, differs from bten in whether these have a gradient.
GRADIENT_ON_ONE_SIDE = (*UNIQUES, "bincount", "quantize")


def paddle_calls(dtype):
    m = Operands(dtype, tame=True)
    x, y = m.finite(2, 3), m.finite(2, 3)
    arguments = {
        **dict.fromkeys(("add", "subtract", "multiply", "divide"), (x, m.finite(2), 0)),
        **dict.fromkeys(("conj", "flatten"), (x,)),
        **dict.fromkeys(("sum", "mean"), (x, [1])),
        "scale": (x, 3, 2),
        "cast": (x, torch.complex128),
        "concat": ([x, y], 1),
        "dot": (x, y),
        "matmul": (x, y, True),
        "reshape": (x.t(), [0, 1, -1]),
        "full_like": (x, 2),
    }
    return [Call(PADDLE_PREFIX + name, each) for name, each in arguments.items()]


def typical_calls(dtype=torch.float64):
    calls = [case.call(Variant(dtype), tame=True) for case in TYPICAL if dtype in case.dtypes]
    calls += filter(None, [in_place_form(call, call.args[0]) for call in calls])
    calls += paddle_calls(dtype)
    return [call for call in calls if call.tensors and "empty" not in call.op]


def has_a_mask(call):
    """Among the indices of `index` or `index_put`."""
    return any(index is not None and index.dtype == torch.bool for index in call.args[1])


def size_depends_on_values(call):
    if call.name == "index":
        return has_a_mask(call)
    if call.name == "repeat_interleave":
        return call.op != "repeat_interleave.self_int" and "output_size" not in call.kwargs
    return call.op in ("masked_select", "nonzero", "where", "bincount", *UNIQUES)


def with_tensors(call, tensors):
    remaining = iter(tensors)
    return call.map(lambda _: next(remaining))


class Side(NamedTuple):
    """One of the two ways to reach bten's kernels."""

    bind: object
    context: object

    def run(self, call):
        """An in-place call writes to a copy."""
        return self.bind(call.with_own_target())()


DIRECT = Side(Call.on_bten, nullcontext)
DROP_IN = Side(Call.on_aten, bten.enabled)


def on_both_sides(calls):
    """Parameters `call, side`. Paddle's operators have no aten twins."""
    return [
        pytest.param(call, side, id=f"{name}-{call.op}")
        for name, side in (("direct", DIRECT), ("drop_in", DROP_IN))
        for call in calls
        if side is DIRECT or not call.op.startswith(PADDLE_PREFIX)
    ]
