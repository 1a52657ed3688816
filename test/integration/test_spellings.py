"""Under the drop-in, every way to write an operation in aten gives bten's one answer."""

import operator

import pytest
import torch
from torch import tensor

import bten
from harness.call_paths import reaching_bten
from harness.operands import Operands
from harness.verify import assert_same

pytestmark = pytest.mark.filterwarnings("ignore:The reduce argument")

aten = torch.ops.aten


def _into(function, *args, like, **kwargs):
    """With an `out` that fits, one with gaps, and one that has yet to be resized."""
    outs = (
        lambda: torch.zeros_like(like),
        lambda: like.new_zeros(*like.shape, 2)[..., 0],
        lambda: like.new_empty(0),
    )
    return [lambda out=out: function(*args, **kwargs, out=out()) for out in outs]


def _floor_division():
    a, b = torch.full((70,), 572.0).bfloat16(), torch.full((70,), 3.0).bfloat16()
    return torch.full_like(a, 190), [
        lambda: a // b,
        lambda: a // 3,
        lambda: 572 // b,
        lambda: torch.floor_divide(a, b),
        lambda: a.clone().floor_divide_(3),
        lambda: operator.ifloordiv(a.clone(), b),
        lambda: torch.divide(a, b, rounding_mode="floor"),
        lambda: aten.floor_divide.Scalar(a, 3),
        *_into(torch.floor_divide, a, b, like=a),
    ]


def _narrow_accumulation():
    zero, ones, index = (
        torch.zeros(1).bfloat16(),
        torch.ones(4096).bfloat16(),
        torch.zeros(4096).long(),
    )
    return zero + 4096, [
        lambda: zero.scatter(0, index, ones, reduce="add"),
        lambda: zero.scatter(0, index, 1, reduce="add"),
        lambda: zero.clone().scatter_(0, index, ones, reduce="add"),
        lambda: zero.clone().scatter_(0, index, 1, reduce="add"),
        lambda: zero.scatter_reduce(0, index, ones, "sum"),
        lambda: zero.clone().scatter_reduce_(0, index, ones, "sum"),
        lambda: aten._unsafe_index_put(zero, [index], ones, True),
        *_into(torch.scatter, zero, 0, index, ones, reduce="add", like=zero),
        *_into(torch.scatter, zero, 0, index, 1, reduce="add", like=zero),
        *_into(torch.scatter_reduce, zero, 0, index, ones, "sum", like=zero),
        *_into(torch.scatter_add, zero, 0, index, ones, like=zero),
        *_into(torch.index_add, zero, 0, index, ones, like=zero),
    ]


def _complex_dot():
    """The large terms cancel in float64, and swallow the small ones in float32."""
    a = tensor([2.0**30, 1, -(2.0**30)]).repeat_interleave(100) * 1j
    b, conjugate = torch.ones_like(a), a.conj().resolve_conj()
    return tensor(100j), [
        lambda: torch.dot(a, b),
        lambda: torch.dot(conjugate.conj(), b),
        lambda: torch.dot(a, b.conj()),
        lambda: torch.vdot(conjugate, b),
        lambda: torch.vdot(a.conj(), b),
        lambda: torch.linalg.vecdot(conjugate, b),
        lambda: torch.inner(a, b),
        lambda: a @ b,
        lambda: torch.vdot(conjugate, b, out=a.new_empty(())),
    ]


def _matrix_times_vector():
    m = Operands(torch.float8_e5m2, tame=True)
    matrix, vector = m.finite(5, 300), m.finite(300)
    want = bten.matmul(matrix, vector)
    return want, [
        lambda: matrix @ vector,
        lambda: (matrix @ vector[:, None])[:, 0],
        lambda: torch.mv(matrix, vector),
        *_into(torch.mv, matrix, vector, like=want),
    ]


def _narrow_subtraction():
    x = Operands(torch.float16, tame=True).finite(70)
    return bten.sub(tensor(0.1), x), [
        lambda: 0.1 - x,
        lambda: torch.rsub(x, 0.1),
        lambda: torch.rsub(x, tensor(0.1)),
        lambda: torch.subtract(tensor(0.1), x),
    ]


def _gather_by_expanded_int32():
    table, index = torch.arange(32.0).view(4, 8), tensor([[1], [2], [0], [3]]).int().expand(4, 8)
    want = table[[1, 2, 0, 3]]
    return want, [lambda: table.gather(0, index), *_into(torch.gather, table, 0, index, like=want)]


def _moves_into_out():
    """In a dtype for which aten lacks most of these kernels."""
    x, every = torch.arange(6).to(torch.uint16), torch.arange(6)
    return x, [
        *_into(torch.take, x, every, like=x),
        *_into(torch.index_select, x, 0, every, like=x),
        *_into(torch.masked_select, x, every >= 0, like=x),
        *_into(aten.index.Tensor_out, x, [every], like=x),
        *_into(torch.cat, [x[:2], x[2:]], like=x),
    ]


def _nonzero_into_out():
    want = tensor([[1], [3]])
    return want, _into(torch.nonzero, tensor([0, 1, 0, 1]).to(torch.float8_e5m2), like=want)


OPERATIONS = (
    _floor_division,
    _narrow_accumulation,
    _complex_dot,
    _matrix_times_vector,
    _narrow_subtraction,
    _gather_by_expanded_int32,
    _moves_into_out,
    _nonzero_into_out,
)


@pytest.mark.parametrize("operation", OPERATIONS, ids=lambda each: each.__name__[1:])
def test_every_spelling_reaches_bten_and_agrees(operation):
    want, spellings = operation()
    for spelling in spellings:
        with reaching_bten():
            got = spelling()
        assert_same(got, want)


@pytest.mark.parametrize("operation", OPERATIONS, ids=lambda each: each.__name__[1:])
def test_the_audit_judges_every_spelling(operation):
    spellings = operation()[1]
    with bten.enabled(), bten.audit() as report:
        for spelling in spellings:
            spelling()
    assert report.ok, report
    assert sum(totals.calls for totals in report.operators.values()) >= len(spellings)
