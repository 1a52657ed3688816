"""The CPU's shortcuts, at the sizes that take them and at the inputs that leave them part-way."""

import numpy as np
import pytest
import torch

import bten
from bten._check.oracle import threads
from bten._dtypes import dtype_name
from harness import child
from harness.operands import Operands
from harness.verify import assert_same

_ENTRIES = 100_003
# Copied before it is written; checked first; shared out among threads.
_TABLES = (50, 300_000, 8_400_000)


def _operands(dtype, size):
    m = Operands(dtype, tame=True)
    return m.finite(size), m.index(size, _ENTRIES, negative=False), m.finite(_ENTRIES)


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64], ids=dtype_name)
@pytest.mark.parametrize("size", _TABLES)
@pytest.mark.parametrize("negative_at", [None, 0, 4099, _ENTRIES - 1])
def test_single_elements_go_where_numpy_puts_them(dtype, size, negative_at):
    table, index, values = _operands(dtype, size)
    if negative_at is not None:
        index[negative_at] -= size
    written, added = table.numpy().copy(), table.numpy().copy()
    written[index.numpy()] = values.numpy()
    np.add.at(added, index.numpy(), values.numpy())
    for count, given in ((1, index), (2, index.int()), (7, index)):
        with threads(count):
            assert np.array_equal(bten.take(table, given), table.numpy()[index.numpy()])
            assert np.array_equal(bten.put(table, given, values), written)
            assert np.array_equal(bten.put(table, given, values, accumulate=True), added)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64], ids=dtype_name)
@pytest.mark.parametrize("size", _TABLES)
@pytest.mark.parametrize("accumulate", [False, True])
def test_a_late_bad_index_leaves_the_table_as_it_was(dtype, size, accumulate):
    table, index, values = _operands(dtype, size)
    before = table.clone()
    for at, bad in ((_ENTRIES // 3, size), (_ENTRIES - 1, -(2**63))):
        with threads(3), pytest.raises(IndexError, match=f"index {bad} "):
            bten.put_(table, index.index_fill(0, torch.tensor(at), bad), values, accumulate)
        assert_same(table, before)


@pytest.mark.parametrize("length", [31, 32, 1500])
def test_each_line_of_a_gather_or_scatter_keeps_to_itself(length):
    m = Operands(torch.int32)
    table, values = m.data(90, 41)[:, :40], m.data(90, length)
    index = m.index(40, 90, length + 3, negative=False)[:, :length]
    assert_same(bten.gather(table, 1, index), table.gather(1, index))
    assert_same(bten.scatter_add(table, 1, index, values), table.scatter_add(1, index, values))
    index[70, length // 2] = 40
    with pytest.raises(RuntimeError, match="index 40 "):
        bten.gather(table, 1, index)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.half, torch.int, torch.long], ids=dtype_name)
@pytest.mark.parametrize("rows", [31, 64, 65, 200])
def test_a_transposition_into_rows_at_a_critical_stride(dtype, rows):
    x = Operands(dtype, tame=True).finite(2048, rows).t()
    assert_same(bten.reshape(x, [-1]), x.reshape(-1))


@pytest.mark.parametrize(
    "shape", [(300_007,), (3, 100_003), (2, 5, 40_001), (57, 3, 2000), (9001, 65)]
)
@pytest.mark.parametrize("count", [2, 3, 7])
def test_threads_share_every_element_once(shape, count):
    m = Operands(torch.int32)
    padded = m.data(*(size + 1 for size in shape))
    x, y = padded[tuple(map(slice, shape))], m.data(*shape)
    want = padded.clone()
    want[tuple(map(slice, shape))] += y
    with threads(count):
        bten.add_(x, y)
    assert_same(padded, want)


@pytest.mark.parametrize("value", [False, True])
def test_a_long_uniform_mask_overflows_no_counter(value):
    assert bten.sum(torch.full([_ENTRIES], value)) == _ENTRIES * value


def test_a_forked_child_does_not_wait_for_its_parents_threads():
    program = """if True:
        import os, signal, torch, bten
        torch.set_num_threads(2)
        x = torch.ones(1 << 20)
        bten.add(x, x)
        if os.fork() == 0:
            signal.alarm(60)
            os._exit(int(bten.sum(x)) >> 16)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert child.output_of("-c", program) == "16\n"


@pytest.mark.parametrize("reduce", [bten.sum, bten.mean])
def test_a_sum_of_one_term_starts_from_positive_zero(reduce):
    x = torch.tensor([-0.0, 1.5, -torch.inf]).repeat(7, 1).t()[..., None]
    assert_same(reduce(x, [2]), x.sum(2))
    assert not reduce(x, [2])[0].signbit().any()
