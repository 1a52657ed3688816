"""What aten makes of sorts and comparisons, under the drop-in and the audit."""

from functools import reduce

import pytest
import torch
from torch import ones, tensor

import bten
from bten._dtypes import dtype_name
from harness.call_paths import reaching_bten
from harness.operands import Operands
from harness.planting import planted
from harness.verify import assert_same

pytestmark = pytest.mark.filterwarnings("ignore:Sparse invariant checks")


def _rerouted(name, run):
    with reaching_bten(name):
        return run()


def _ones_at_one_place():
    return torch.sparse_coo_tensor(
        torch.zeros(1, 4096, dtype=torch.int64), ones(4096).bfloat16(), [3]
    )


def test_coalescing_adds_narrow_floats_in_float32():
    assert _rerouted("coalesce", _ones_at_one_place().coalesce).values().tolist() == [4096]
    assert _ones_at_one_place().coalesce().values().tolist() == [256]


@pytest.mark.parametrize(
    "dtype", [torch.bool, torch.int8, torch.float32, torch.float64, torch.complex64], ids=dtype_name
)
@pytest.mark.parametrize(("sparse", "dense"), [(1, []), (1, [33]), (3, [2, 3])])
def test_coalescing_adds_in_the_order_of_the_entries(dtype, sparse, dense):
    m = Operands(dtype, "transposed")
    indices, values = m.index(9, sparse, 500, negative=False), m.finite(500, *dense)
    x = torch.sparse_coo_tensor(indices, values, [9] * sparse + dense)
    got, want = _rerouted("coalesce", x.coalesce), x.coalesce()
    assert (got.is_coalesced(), got.shape) == (True, want.shape)
    assert_same(got.indices(), want.indices())
    places = indices.unique(dim=1, return_inverse=True)[1]
    sums = torch.zeros_like(want.values())
    for place in range(len(sums)):
        sums[place] = reduce(torch.Tensor.add_, values[places == place].clone())
    assert_same(got.values(), sums)


def test_an_optimiser_of_sparse_gradients_takes_the_same_steps():
    def trained():
        torch.manual_seed(0)
        table = torch.nn.Embedding(50, 8, sparse=True)
        optimiser = torch.optim.SparseAdam(table.parameters())
        for _ in range(3):
            optimiser.zero_grad()
            table(torch.randint(50, (200,))).square().sum().backward()
            optimiser.step()
        return table.weight

    assert_same(_rerouted("coalesce", trained), trained())


@pytest.mark.parametrize(
    "dtype", [torch.uint8, torch.int64, torch.half, torch.double], ids=dtype_name
)
@pytest.mark.parametrize("invert", [False, True])
def test_isin(dtype, invert):
    m = Operands(dtype, "transposed")
    elements = m.data(40, 30)
    tests = torch.cat([elements[::5, 0], m.data(90), elements[::5, 0]])
    for wanted in (tests, tests.float()):
        got = _rerouted("isin", lambda wanted=wanted: torch.isin(elements, wanted, invert=invert))
        assert_same(got, torch.isin(elements, wanted, invert=invert))


def test_the_audit_accepts_another_order_among_ties_and_no_other():
    x = (torch.arange(300) % 3).float()
    with bten.audit() as report:
        x.topk(50), x.topk(200, sorted=False)
    assert report.ok
    assert "another order" in report.differences[0].worst.detail

    def last_of_ties(right, x, k, *rest):
        values, positions = right(x.flip(0), k, *rest)
        return values + 1, positions

    with planted("topk", last_of_ties), bten.audit() as report:
        x.topk(50)
    assert [finding.operator for finding in report.mismatches] == ["topk"]


def test_the_audit_accepts_the_rules_of_order():
    rows, byte = tensor([[3], [torch.nan], [1], [3], [1]]), tensor([156, 7], dtype=torch.uint8)
    with bten.audit() as report:
        rows.unique(dim=0)
        torch.searchsorted(tensor([10, 20, torch.nan, torch.nan, torch.nan]), tensor([5.0, 15]))
        byte.eq(-100), byte.clamp(-5, 100)
        _ones_at_one_place().coalesce()
    assert report.ok, report
    differing = {"unique", "searchsorted", "eq", "coalesce"}
    if byte.clamp(-5, 100).tolist() != [100, 7]:  # torch 2.16 has corrected this
        differing.add("clamp")
    assert {each.operator for each in report.differences} == differing
