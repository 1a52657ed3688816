"""An operand whose storage was freed or shrunk, as sharding and offloading do, is refused."""

import pytest
import torch

import bten
from harness.case import naming
from harness.every_call import typical_calls, with_tensors

# They look only at the sizes of a contiguous real tensor.
_READ_NOTHING = ("reshape", "flatten", "full_like", "conj_physical")


def _short_of(tensor, missing_bytes):
    """A copy of `tensor` whose storage is too small."""
    copy = tensor.clone()
    copy.untyped_storage().resize_(max(copy.nbytes - missing_bytes, 0))
    return copy


def _freed(tensor):
    return _short_of(tensor, tensor.nbytes)


_CALLS = [call for call in typical_calls() if not call.name.endswith(_READ_NOTHING)]


@pytest.mark.parametrize("call", _CALLS, ids=lambda call: call.op)
def test_every_operand_of_every_operator_is_checked(call):
    for position, tensor in enumerate(call.tensors):
        for short in (_freed(tensor), _short_of(tensor, 1)):
            tensors = [short if i == position else x.clone() for i, x in enumerate(call.tensors)]
            with naming(position), pytest.raises(RuntimeError, match="storage"):
                with_tensors(call, tensors).on_bten()()


_ROWS, _MASK = torch.tensor([0, 2]), torch.tensor([True, False, True, True])
USES = {
    "x[i]": lambda x: x[_ROWS],
    "x[mask]": lambda x: x[_MASK],
    "x[i] = y": lambda x: x.index_put_((_ROWS,), torch.ones(2)),
    "index_select": lambda x: x.index_select(0, _ROWS),
    "flip": lambda x: x.flip(0),
    "x + 1": lambda x: x + 1,
    "sum": lambda x: x.sum(),
    "cat": lambda x: torch.cat([torch.ones(2), x]),
    "to": lambda x: x.half(),
    "mul into it": lambda x: torch.mul(torch.ones(4), 2, out=x),
    "take into it": lambda x: torch.take(torch.ones(4), torch.arange(4), out=x),
    "sum into it": lambda x: torch.sum(torch.ones(3, 4), 0, out=x),
}


@pytest.mark.parametrize("label", USES)
def test_the_drop_in_refuses_it(label):
    x = _freed(torch.ones(4))
    with bten.enabled(), pytest.raises(RuntimeError, match=r"16 bytes.* has 0\b"):
        USES[label](x)


def test_layers_above_the_kernels_do_not_read_it_first():
    conjugate, saved = _freed(torch.ones(4, dtype=torch.complex64)).conj(), _freed(torch.ones(4))
    weight, matrix = torch.ones(4, requires_grad=True), _freed(torch.ones(4, 4))
    with pytest.raises(RuntimeError, match="storage"):
        bten.flip(conjugate, [0])
    with pytest.raises(RuntimeError, match="storage"):
        bten.mul_(saved, weight)
    with pytest.raises(RuntimeError, match="storage"), torch.autocast("cpu"):
        bten.matmul(matrix, matrix)


def test_an_out_that_is_resized_anyway_may_be_freed(warned):
    assert bten.mul(torch.ones(2), 3, out=_freed(torch.ones(4))).tolist() == [3, 3]
    assert "resized" in warned()


def test_a_tensor_works_again_once_its_storage_is_back():
    x = _freed(torch.ones(4))
    x.untyped_storage().resize_(16)
    assert bten.flip(x.copy_(torch.arange(4.0)), [0]).tolist() == [3, 2, 1, 0]
