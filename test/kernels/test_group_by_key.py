"""The stable grouping under the scatters that sort, beside NumPy's stable sort."""

import numpy as np
import pytest
import torch

from bten._check.call import Call
from bten._check.oracle import threads
from harness.refusal import assert_refused

group_by_key = torch.ops.bten._group_by_key
either_width = pytest.mark.parametrize("dtype", [torch.int32, torch.int64], ids=str)


def _keys(count, bound, dtype=torch.int64):
    """Each comes about four times, so an unstable sort shows however large the bound is."""
    generator = torch.Generator().manual_seed(count + bound)
    used = torch.randint(bound, (count // 4 + 1,), generator=generator, dtype=dtype)
    return used[torch.randint(len(used), (count,), generator=generator)]


def _assert_grouped(keys, bound, device="cpu"):
    order, offsets = (each.cpu().numpy() for each in group_by_key(keys.to(device), bound))
    assert (order.dtype, offsets.dtype, offsets[0]) == (np.int32, np.int32, 0)
    assert np.array_equal(order, np.argsort(keys.numpy(), kind="stable"))
    assert np.array_equal(np.diff(offsets), np.bincount(keys.numpy(), minlength=bound))


# On the CPU a pass takes 8 bits of few keys, and 11 of many.
@either_width
@pytest.mark.parametrize(
    ("count", "bound"),
    [
        pytest.param(1, 1, id="one key"),
        pytest.param(77, 1, id="one group"),
        pytest.param(77, 256, id="one pass"),
        pytest.param(77, 257, id="two passes"),
        pytest.param(77, 2**16 + 1, id="three passes"),
        pytest.param(77, 2**24 + 1, id="four passes", marks=pytest.mark.full),
        pytest.param(3001, 5000, id="one pass over many groups"),
        pytest.param(3001, 70_000, id="two wide passes"),
    ],
)
def test_groups_keep_the_order_of_their_entries(count, bound, dtype, device):
    _assert_grouped(_keys(count, bound, dtype), bound, device.holds_tensors_on)


@pytest.mark.parametrize("bound", [3, 5000, 100_000, 2**22 + 1])
@pytest.mark.parametrize("count", [1, 2, 7, 64])
def test_any_number_of_threads(count, bound):
    keys = _keys(270_001, bound)
    with threads(count):
        _assert_grouped(keys, bound)


@pytest.mark.parametrize("key", [0, 40_000, 99_999])
def test_one_group_that_spans_every_thread(key):
    with threads(4):
        _assert_grouped(torch.full((20_000,), key), 100_000)


@pytest.mark.parametrize("bound", [0, 5])
def test_no_keys(bound, device):
    _assert_grouped(torch.zeros(0, dtype=torch.int64), bound, device.holds_tensors_on)


def test_keys_with_gaps_or_expanded():
    _assert_grouped(_keys(200, 9)[1::3], 9)
    _assert_grouped(torch.tensor([4]).expand(70), 9)


@pytest.mark.parametrize(
    ("count", "bound", "dtype"),
    [(2**31 - 2, 2**31 - 2, torch.int32), (2**31, 3, torch.int64), (3, 2**31, torch.int64)],
)
def test_results_are_int64_only_where_they_need_it(count, bound, dtype):
    results = group_by_key(torch.empty(count, dtype=torch.int32, device="meta"), bound)
    assert [(len(each), each.dtype) for each in results] == [(count, dtype), (bound + 1, dtype)]


@either_width
@pytest.mark.parametrize("bound", [10, 100_000], ids=["one pass", "two passes"])
@pytest.mark.parametrize("is_negative", [False, True], ids=["too large", "negative"])
def test_the_first_bad_key_is_named_with_its_position(is_negative, bound, dtype):
    keys, bad = _keys(20_000, bound, dtype), -1 if is_negative else bound
    keys[12_345], keys[19_000] = bad, bound + 7
    says = [f"index {bad} ", f"size {bound}, at position 12345"]
    with threads(4):
        assert_refused(Call("_group_by_key", (keys, bound)), IndexError, says)


@pytest.mark.parametrize(
    ("keys", "bound", "error", "says"),
    [
        (torch.tensor([2**32 + 1]), 3, IndexError, "index 4294967297 is out of bounds"),
        (torch.tensor([0]), 0, IndexError, "size 0"),
        (torch.tensor([0]), -1, RuntimeError, "negative"),
        (torch.tensor([[0]]), 1, RuntimeError, "vector"),
        (torch.tensor([0.0]), 1, RuntimeError, "int64 or int32"),
    ],
)
def test_refusals(keys, bound, error, says):
    assert_refused(Call("_group_by_key", (keys, bound)), error, [says])
