"""The order in which the CUDA kernels add duplicates, which shows in the last bits of a sum."""

import pytest
import torch

import bten
from harness.devices import NEEDS_GPU
from harness.operands import Operands
from harness.verify import assert_same
from host_executor import executing


def _skewed(path, row):
    """A few destinations take most of the entries, and the table dwarfs them or is small."""
    entries, rows = {"small": (3000, 50), "shared": (9000, 50)}.get(path, (9000, 30_000))
    share = torch.rand(entries, generator=torch.Generator().manual_seed(0)) ** 12
    m = Operands(torch.float32)
    return m.finite(rows, *row), 0, (share * rows).long(), m.finite(entries, *row)


_PATHS = pytest.mark.parametrize("path", ["small", "shared", "lists", "sort"])


@_PATHS
@pytest.mark.parametrize("lowered", [False, True])
def test_bits_depend_on_neither_scheduling_nor_alignment(path, lowered, monkeypatch):
    monkeypatch.setenv("BTEN_CUDA_SCATTER_ADD", path)
    table, dim, index, source = _skewed(path, [4])
    shifted = torch.empty(source.numel() + 1)[1:].view_as(source).copy_(source)
    results = []
    for seed, terms in enumerate([source, source, shifted], start=1):
        with executing(lowered, seed):
            results.append(bten.index_add(table, dim, index, terms))
    assert_same(results[1], results[0])
    assert_same(results[2], results[0])
    exact = table.double().index_add(dim, index, source.double())
    torch.testing.assert_close(results[0].double(), exact, rtol=1e-5, atol=1e-3)


@_PATHS
@pytest.mark.parametrize("device", [pytest.param("cuda", marks=NEEDS_GPU)])
def test_bits_repeat_on_a_gpu(path, device, monkeypatch):
    monkeypatch.setenv("BTEN_CUDA_SCATTER_ADD", path)
    table, dim, index, source = _skewed(path, [64])
    operands = table.to(device), dim, index.to(device), source.to(device)
    first = bten.index_add(*operands)
    assert all(torch.equal(bten.index_add(*operands), first) for _ in range(20))


@pytest.mark.parametrize(("path", "duplicates"), [("small", 31), ("sort", 31), ("lists", 256)])
def test_few_duplicates_give_the_bits_of_the_cpu(path, duplicates, monkeypatch):
    monkeypatch.setenv("BTEN_CUDA_SCATTER_ADD", path)
    m = Operands(torch.float32)
    index = m.distinct(12 * duplicates, 12 * duplicates) % 12
    operands = m.finite(12, 8), 0, index, m.finite(len(index), 8)
    want = bten.index_add(*operands)
    with executing():
        assert_same(bten.index_add(*operands), want)


@_PATHS
def test_signs_of_zero_survive(path, monkeypatch):
    monkeypatch.setenv("BTEN_CUDA_SCATTER_ADD", path)
    index = torch.arange(1200) % 3
    source = torch.tensor([-0.0, 0.0, -0.0])[index]
    with executing():
        got = bten.index_add(torch.tensor([-0.0, -0.0, 0.0, -0.0]), 0, index, source)
    assert_same(got, torch.tensor([-0.0, 0.0, 0.0, -0.0]))


@_PATHS
def test_bad_index_is_caught_before_it_is_used(path, monkeypatch):
    monkeypatch.setenv("BTEN_CUDA_SCATTER_ADD", path)
    index = torch.arange(2000) % 10
    index[1500] = 10
    with executing(), pytest.raises(IndexError, match="index 10 is out of bounds"):
        bten.index_add(torch.zeros(10), 0, index, torch.ones(2000))


@pytest.mark.parametrize("key", [-1, 10])
def test_bad_key_is_caught_before_it_is_sorted(key):
    with executing(), pytest.raises(IndexError, match=f"index {key} is out of bounds"):
        torch.ops.bten._group_by_key(torch.tensor([3, key, 9]), 10)
