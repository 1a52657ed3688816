"""Every CPU primitive on more than 2**31 elements.

Data repeats with a prime period, so an offset that wraps lands on another value, and a small
calculation on one period says what every period must hold.
"""

import pytest
import torch
from torch import tensor

import bten
from harness.verify import assert_same

pytestmark = pytest.mark.full

PERIOD = 4093
ROWS = 2**31 // PERIOD + 1000
COUNT = ROWS * PERIOD

_generator = torch.Generator().manual_seed(0)
PATTERN = torch.randint(1, 100, (PERIOD,), dtype=torch.uint8, generator=_generator)
ORDER = torch.randperm(PERIOD, generator=_generator)
MOSTLY = PATTERN != 7  # few enough are false that what it selects is still past 2**31
LAST_ROWS = tensor([ROWS - 1, 0, ROWS - 2])


def _repeated(row, rows=ROWS):
    return row.expand(rows, -1).contiguous()


@pytest.fixture
def x():
    return _repeated(PATTERN)


def _assert_rows(got, row, rows=ROWS):
    assert (got.dtype, got.numel()) == (row.dtype, rows * len(row))
    got = got.view(torch.uint8).view(rows, -1)
    assert torch.equal(got[0], row.view(torch.uint8))
    # The two ends of each column bound it, with no tensor of the same size to compare into.
    assert torch.equal(got.amin(0), got[0])
    assert torch.equal(got.amax(0), got[0])


def test_copy(x):
    _assert_rows(bten.flip(x.view(-1), [0]), PATTERN.flip(0))
    _assert_rows(bten.full([COUNT], 5, dtype=torch.uint8), torch.full_like(PATTERN, 5))
    columns = bten.reshape(x.t(), [-1]).view(PERIOD, ROWS)
    assert torch.equal(columns.amin(1), PATTERN)
    assert torch.equal(columns.amax(1), PATTERN)


def test_concat(x):
    _assert_rows(bten.cat([x.view(-1), PATTERN]), PATTERN, ROWS + 1)
    _assert_rows(bten.cat([x, x[:, :3]], 1), torch.cat([PATTERN, PATTERN[:3]]))


def test_gather(x):
    _assert_rows(bten.index(PATTERN, [ORDER.expand(ROWS, -1)]), PATTERN[ORDER])
    _assert_rows(bten.index(x, [None, ORDER]), PATTERN[ORDER])
    _assert_rows(bten.index_select(x, 0, torch.arange(ROWS).flip(0)), PATTERN)
    _assert_rows(bten.index_select(x.view(1, -1), 0, tensor([0])), PATTERN)
    assert_same(bten.take(x, COUNT - PERIOD + ORDER), PATTERN[ORDER])
    assert_same(bten.take(x, (ORDER - PERIOD).int()), PATTERN[ORDER])


def test_scatter(x):
    x[-1] += 100
    last_wins = bten.index_put(torch.zeros_like(PATTERN), [ORDER.expand(ROWS, -1)], x)
    assert_same(last_wins[ORDER], PATTERN + 100)
    bten.put_(x, COUNT - PERIOD + ORDER, PATTERN[ORDER])
    _assert_rows(x, PATTERN)
    _assert_rows(bten.index_fill_(x, 1, ORDER[:9], 0), PATTERN.index_fill(0, ORDER[:9], 0))
    _assert_rows(bten.index_put_(x, [torch.arange(ROWS)], PATTERN.flip(0)), PATTERN.flip(0))


def test_scatter_add(x):
    totals = bten.index_put(torch.zeros_like(PATTERN), [ORDER.expand(ROWS, -1)], x, True)
    assert_same(totals[ORDER], (PATTERN.long() * ROWS).byte())
    _assert_rows(bten.index_put_(x, [torch.arange(ROWS)], PATTERN, True), PATTERN * 2)


@pytest.mark.parametrize("rows", [LAST_ROWS, torch.arange(ROWS)], ids=["few", "all"])
def test_scatter_add_of_narrow_floats(rows):
    row = PATTERN.to(torch.float8_e5m2)
    table = bten.index_put_(_repeated(row), [rows], row, True)
    doubled = (row.float() * 2).to(row.dtype)
    if len(rows) < ROWS:
        _assert_rows(table[1:-2], row, ROWS - 3)
        table = table.view(torch.uint8)[rows].view(row.dtype)
    _assert_rows(table, doubled, len(rows))


def test_compact():
    rows = ROWS * PERIOD // int(MOSTLY.sum()) + 1
    x = _repeated(PATTERN, rows)
    for mask in (MOSTLY, _repeated(MOSTLY, rows)):
        _assert_rows(bten.masked_select(x, mask), PATTERN[MOSTLY], rows)
    _assert_rows(bten.masked_select(x, tensor(True)), PATTERN, rows)


def test_expand():
    rows = ROWS * PERIOD // int(MOSTLY.sum()) + 1
    source, x = _repeated(PATTERN[MOSTLY], rows), torch.zeros(rows, PERIOD, dtype=torch.uint8)
    _assert_rows(bten.masked_scatter_(x, _repeated(MOSTLY, rows), source), PATTERN * MOSTLY, rows)
    with pytest.raises(RuntimeError, match=f"selects {source.numel()} elements"):
        bten.masked_scatter_(x, MOSTLY, source.view(-1)[1:])


def test_list_positions():
    mask = _repeated(torch.arange(PERIOD) == 77)
    rows = torch.arange(ROWS)
    assert_same(bten.nonzero(mask.view(-1)), (rows * PERIOD + 77)[:, None])
    assert_same(bten.nonzero(mask), torch.stack([rows, torch.full_like(rows, 77)], 1))


def test_masked_fill(x):
    want = PATTERN.masked_fill(MOSTLY, 0)
    _assert_rows(bten.masked_fill(x, MOSTLY, 0), want)
    _assert_rows(bten.masked_fill_(x, _repeated(MOSTLY), 0), want)


def test_map(x):
    _assert_rows(bten.add(x, x), PATTERN * 2)
    _assert_rows(bten.cast(x, torch.float8_e5m2), PATTERN.to(torch.float8_e5m2))
    _assert_rows(bten.mul_(x, PATTERN.flip(0)), PATTERN * PATTERN.flip(0))


def test_reduce(x):
    assert bten.sum(x).item() == PATTERN.sum().item() * ROWS
    assert_same(bten.sum(x, 0), PATTERN.long() * ROWS)
    assert bten.sum(x, 1).unique().tolist() == [PATTERN.sum().item()]
    assert bten.mean(x, dtype=torch.float64).item() == PATTERN.sum().item() / PERIOD
    squares = PATTERN.long().square().sum().item()
    assert bten.dot(x.view(-1), x.view(-1)).item() == squares * ROWS % 256
    _assert_rows(bten.sum(x.view(1, -1).expand(2, -1), 0, dtype=torch.uint8), PATTERN * 2)


def test_gemm():
    pair = torch.stack([PATTERN, PATTERN.flip(0)])
    _assert_rows(bten.matmul(_repeated(tensor([2, 3]).byte()), pair), 2 * pair[0] + 3 * pair[1])
    want = (pair.long() @ PATTERN.long()).byte()
    _assert_rows(bten.matmul(_repeated(PATTERN), pair.t()), want)


def test_unscale():
    row = PATTERN.to(torch.float8_e5m2)
    gradient, found_inf = _repeated(row), torch.zeros(1)
    gradient[-1, -1] = torch.inf
    bten._amp_foreach_non_finite_check_and_unscale_([gradient], found_inf, tensor([0.5]))
    assert found_inf.item() == 1
    halved = (row.float() / 2).to(row.dtype)
    gradient[-1, -1] = halved[-1]
    _assert_rows(gradient, halved)
