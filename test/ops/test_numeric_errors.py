"""Bad input to the elementwise, reduction, shape and loss scaling operators."""

import pytest
import torch
from torch import ones, tensor, zeros

from harness.refusal import assert_refused_like_aten, refusal


def _ints(*values):
    return tensor(values)


def _scale_step(**changed):
    state = {"scale": ones(1), "tracker": zeros(1).int(), "found_inf": zeros(1)} | changed
    return *state.values(), 2.0, 0.5, 1


_UPDATE, _UNSCALE = "_amp_update_scale_", "_amp_foreach_non_finite_check_and_unscale_"
_TRUNC, _FLOOR = {"rounding_mode": "trunc"}, {"rounding_mode": "floor"}
_LATE_ZERO = torch.arange(100_000, -1, -1)

# fmt: off
REFUSALS = [
    refusal("integers", RuntimeError, "exp_", _ints(1, 2)),
    refusal("integer out", RuntimeError, "log.out", ones(2), {"out": _ints(1, 2)}),
    refusal("expanded", RuntimeError, "tan_", ones(1).expand(3)),

    refusal("no broadcast", RuntimeError, "add.Tensor", ones(2, 5), ones(7), says=(5, 7)),
    refusal("other is larger", RuntimeError, "add_.Tensor", ones(5), ones(7, 5), says=(5, 7)),
    refusal("float into integers", RuntimeError, "add_.Tensor", _ints(1), ones(1)),
    refusal("complex into floats", RuntimeError, "mul_.Scalar", ones(2), 1j),
    refusal("integer out", RuntimeError, "mul.out", ones(2), ones(2), {"out": _ints(1)}),
    refusal("expanded", RuntimeError, "add_.Tensor", ones(1).expand(3), ones(3)),
    refusal("float alpha", RuntimeError, "add.Tensor", _ints(1), _ints(1), {"alpha": 0.5},
            says=("alpha",)),
    refusal("bool alpha", RuntimeError, "add.Tensor", ones(1), ones(1), {"alpha": True},
            says=("alpha",)),
    refusal("complex alpha", RuntimeError, "sub.Tensor", ones(1), ones(1), {"alpha": 1j},
            says=("alpha",)),
    refusal("bools", RuntimeError, "sub.Tensor", ones(2).bool(), ones(2).bool()),
    refusal("a bool", RuntimeError, "sub.Tensor", ones(2), ones(2).bool()),
    refusal("float8 with float32", RuntimeError, "mul.Tensor", ones(2).to(torch.float8_e5m2),
            ones(2)),
    refusal("uint32 with int8", RuntimeError, "mul.Tensor", ones(2).to(torch.uint32),
            ones(2).char()),
    refusal("integers", RuntimeError, "div_.Tensor", _ints(4), _ints(2)),
    refusal("by zero", RuntimeError, "div_.Tensor_mode", _ints(4, 4), _ints(2, 0), _TRUNC,
            says=("ZeroDivisionError",)),
    refusal("by a late zero", RuntimeError, "div_.Tensor_mode", _LATE_ZERO + 7, _LATE_ZERO, _FLOOR),
    refusal("by zero", RuntimeError, "div_.Scalar_mode", _ints(4), 0, _FLOOR),
    refusal("unknown mode", RuntimeError, "div.Tensor_mode", ones(1), ones(1),
            {"rounding_mode": "nearest"}, says=("nearest",)),
    refusal("complex", RuntimeError, "div.Tensor_mode", ones(2).cfloat(), ones(2).cfloat(), _FLOOR),

    refusal("dim", IndexError, "sum.dim_IntList", ones(2, 2), [7], says=(7,)),
    refusal("repeated dim", RuntimeError, "sum.dim_IntList", ones(2, 2), [0, -2]),
    refusal("integers", RuntimeError, "mean", _ints(1, 2)),
    refusal("bools", RuntimeError, "mean.dim", ones(2).bool(), [0]),
    refusal("integer dtype", RuntimeError, "mean", ones(2), {"dtype": torch.int32}),
    refusal("lengths", RuntimeError, "dot", ones(5), ones(7), says=(5, 7)),
    refusal("matrix", RuntimeError, "dot", ones(2, 2), ones(2, 2)),
    refusal("dtypes", RuntimeError, "dot", ones(2), ones(2).double()),
    refusal("depths", RuntimeError, "matmul", ones(2, 5), ones(7, 2), says=(5, 7)),
    refusal("vector depth", RuntimeError, "matmul", ones(2, 5), ones(7), says=(5, 7)),
    refusal("batches", RuntimeError, "matmul", ones(5, 2, 2), ones(7, 2, 2), says=(5, 7)),
    refusal("0-d", RuntimeError, "matmul", ones(()), ones(2)),
    refusal("dtypes", RuntimeError, "matmul", ones(2, 2), ones(2, 2).double()),

    refusal("no tensors", ValueError, "cat", [], 0),
    refusal("0-d", RuntimeError, "cat", [ones(()), ones(())]),
    refusal("sizes", RuntimeError, "cat", [ones(2, 5), ones(2, 7)], says=(5, 7)),
    refusal("ranks", RuntimeError, "cat", [ones(2, 2), ones(2)]),
    refusal("dim", IndexError, "cat", [ones(2), ones(2)], 7, says=(7,)),
    refusal("count", RuntimeError, "reshape", ones(15), [2, 7], says=(15, 7)),
    refusal("two unknown sizes", RuntimeError, "reshape", ones(4), [-1, -1]),
    refusal("ambiguous", RuntimeError, "reshape", ones(0), [0, -1]),
    refusal("dim", IndexError, "flatten.using_ints", ones(2, 2), 7, says=(7,)),
    refusal("backward range", RuntimeError, "flatten.using_ints", ones(2, 2), 1, 0),
    refusal("negative size", RuntimeError, "empty.memory_format", [2, -7], says=(-7,)),
    refusal("negative size", RuntimeError, "full", [-7], 1.0, says=(-7,)),
    refusal("value overflows", RuntimeError, "full", [2], 300, {"dtype": torch.int8}, says=(300,)),
    refusal("lone complex value", RuntimeError, "full", [], 1j, {"dtype": torch.bfloat16}),
    refusal("value overflows", RuntimeError, "full_like", ones(2), 1e39),

    refusal("float64 scale", RuntimeError, _UPDATE, *_scale_step(scale=ones(1).double())),
    refusal("int64 tracker", RuntimeError, _UPDATE, *_scale_step(tracker=_ints(0))),
    refusal("bool flag", RuntimeError, _UPDATE, *_scale_step(found_inf=zeros(1).bool())),
    refusal("two scales", RuntimeError, _UPDATE, *_scale_step(scale=ones(2))),
    refusal("no tracker", RuntimeError, _UPDATE, *_scale_step(tracker=zeros(0).int())),
    refusal("two flags", RuntimeError, _UNSCALE, [ones(3)], zeros(2), tensor(0.5)),
    refusal("float64 factor", RuntimeError, _UNSCALE, [ones(3)], zeros(1), tensor(0.5).double()),
    refusal("integers", RuntimeError, _UNSCALE, [ones(3), _ints(1)], zeros(1), tensor(0.5)),
]
# fmt: on


@pytest.mark.parametrize(("call", "error", "says", "unlike_aten"), REFUSALS)
def test_refuses(call, error, says, unlike_aten):
    assert_refused_like_aten(call, error, says, unlike_aten)
