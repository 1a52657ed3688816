"""The host executor itself: it catches planted mistakes, and CPU tensors really go through it."""

import pytest
import torch

import bten
import host_executor
from cases import LARGE
from harness.devices import EXECUTOR, deterministic
from harness.verify import verify

COMPLAINTS = {
    "missing barrier": "shared memory",
    "missing second barrier": "a race in shared memory",
    "write past the end": "a write out of bounds: thread 77",
    "read past the end": "a read out of bounds: thread 77",
    "misaligned write": "a misaligned access: thread 77",
    "shared index past the end": "past the end of shared memory: thread 77",
    "shared element unwritten": "a read of uninitialised shared memory",
    "thread returns early": "a barrier that not every thread reaches",
    "lane skips a shuffle": "a shuffle or vote that not every lane reaches",
    "empty grid": "a grid outside CUDA's limits",
}


@pytest.mark.parametrize("fault", COMPLAINTS)
def test_planted_fault_is_caught_in_any_order(fault):
    for seed in range(8):
        with host_executor.executing(seed=seed):
            assert COMPLAINTS[fault] in host_executor.run_planted(fault)
            assert host_executor.run_planted("none") == "reversed"


def test_threads_run_in_an_order_that_the_seed_decides():
    """Duplicates race on a GPU, so the winner shows who came last."""

    def winner(seed):
        with host_executor.executing(seed=seed):
            return bten.put_(torch.zeros(1), torch.zeros(5000).long(), torch.arange(5e3)).item()

    winners = [winner(seed) for seed in range(1, 9)]
    assert len(set(winners)) > 4
    assert winner(3) == winners[2]


def test_host_waits_once_where_the_size_depends_on_data_and_nowhere_else():
    x, mask = torch.rand(90, 100), torch.rand(90, 100) < 0.5
    calls = [
        (1, lambda: bten.masked_select(x, mask)),
        (1, lambda: bten.index(x, [mask])),
        (0, lambda: bten.masked_scatter(x, mask, x)),
        (0, lambda: bten.index_put(x, [mask], x[0, 0])),
        (0, lambda: bten.index_put(x, [mask[0].long()], x[0], accumulate=True)),
    ]
    with host_executor.executing():
        for waits, call in calls:
            before = host_executor.waits()
            call()
            assert host_executor.waits() - before == waits


@pytest.mark.parametrize("case", LARGE, ids=str)
def test_one_variant_of_each_large_case(case):
    variants = case.variants()
    with host_executor.executing(seed=case.seed), deterministic():
        verify(case, variants[case.seed % len(variants)], EXECUTOR)
