"""The CPU's loops for thin, tall, stepped and interleaved operands, and for many threads."""

from contextlib import contextmanager

import numpy as np
import pytest
import torch

import bten
from bten._check.oracle import threads
from bten._dtypes import dtype_name
from harness.blas import own_bfloat16_products
from harness.operands import Operands
from harness.verify import assert_same


def _each(*dtypes):
    return pytest.mark.parametrize("dtype", dtypes, ids=dtype_name)


def _whole(dtype, *shape, below=4):
    """Whole numbers, whose sums are exact in any order."""
    return torch.randint(below, shape, generator=torch.Generator().manual_seed(0)).to(dtype)


@contextmanager
def _rehearsing(count):
    steps = []
    torch.ops.bten._begin_rehearsal(count)
    try:
        yield steps
    finally:
        steps += torch.ops.bten._end_rehearsal()


@_each(torch.uint8, torch.float16, torch.float32, torch.complex128)
@pytest.mark.parametrize("columns", [[2], [3, 0, 3], [1, 0] * 15])
@pytest.mark.parametrize("trailing", [(), (3,)])
def test_a_few_columns_of_many_rows(dtype, columns, trailing):
    x, index = _whole(dtype, 3, 9001, 4, *trailing)[:, 1:], torch.tensor(columns)
    picked = x.index_select(2, index)
    with threads(3):
        assert_same(bten.index_select(x, 2, index), picked)
        assert_same(bten.index_add(x, 2, index, picked), x.index_add(2, index, picked))
        assert_same(bten.index_fill(x, 2, index, 7), x.index_fill(2, index, 7))


def _patterns(rows, count):
    uniform = Operands(torch.float32).index(rows, count, negative=False)
    in_order = uniform.sort().values
    return {
        "uniform": uniform,
        "one hub": uniform * (uniform % 3 == 0),
        "sorted": in_order,
        "sorted with a hub": in_order.clamp(rows // 4, rows // 2),
        "sorted but for one": in_order.index_fill(0, torch.tensor(count // 3), rows - 1),
    }


@pytest.mark.parametrize("pattern", _patterns(4, 4))
@pytest.mark.parametrize(("width", "count"), [(1, 600_001), (20, 50_001)])
@pytest.mark.parametrize("team", [2, 9, 64])
def test_a_scatter_keeps_index_order_on_any_team(pattern, width, count, team):
    m, rows = Operands(torch.float32, tame=True), 40_000
    table, source = m.finite(rows, width), m.finite(count, width)
    index = _patterns(rows, count)[pattern]
    added, written = table.numpy().copy(), table.numpy().copy()
    np.add.at(added, index.numpy(), source.numpy())
    written[index.numpy()] = source.numpy()
    with _rehearsing(team):
        assert np.array_equal(bten.index_add(table, 0, index, source), added)
        assert np.array_equal(bten.index_put(table, [index], source), written)
        before = table.clone()
        with pytest.raises(IndexError, match=f"index {rows} "):
            bten.index_put_(table, [index.index_fill(0, torch.tensor(-1), rows)], source)
        assert_same(table, before)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: bten.sum(x.view(-1, 768), [0]),
        lambda x: bten.index_add_(
            x.view(-1, 8), 0, _whole(int, len(x) // 8, below=9999), x.view(-1, 8) * 1
        ),
        lambda x: bten.matmul(x.half().view(16, -1), x.half().view(-1, 16)),
        lambda x: bten._amp_foreach_non_finite_check_and_unscale_(
            list(x.view(-1, 4096)), torch.zeros(1), torch.ones(1)
        ),
    ],
    ids=["column sums", "short rows", "a deep product", "small gradients"],
)
def test_most_of_64_threads_get_a_task(call):
    x = torch.ones(768 * 8192)
    with _rehearsing(64) as steps, own_bfloat16_products():
        call(x)
    assert max(map(len, steps)) >= 48


def test_gradients_that_share_memory_are_each_unscaled():
    x = torch.full((1 << 20,), 8.0)
    with threads(4):
        bten._amp_foreach_non_finite_check_and_unscale_(
            [x, x[5:]], torch.zeros(1), torch.tensor([0.5])
        )
    assert x.unique(return_counts=True)[1].tolist() == [len(x) - 5, 5]


@_each(torch.bfloat16, torch.float32, torch.int64)
@pytest.mark.parametrize(
    ("shape", "dim"), [((400_000,), 0), ((3000, 200), 0), ((200, 3000), 1), ((2, 300_000), 0)]
)
def test_a_large_source_is_scaled_in_bands(dtype, shape, dim):
    m = Operands(dtype, tame=True)
    source, table = m.finite(*shape), m.finite(*shape[:dim], 5, *shape[dim + 1 :])
    index = m.index(5, shape[dim], negative=False)
    with threads(1):
        assert_same(
            bten.index_add(table, dim, index, source, alpha=3),
            bten.index_add(table, dim, index, bten.mul(source, 3)),
        )
        before = table.clone()
        with pytest.raises(IndexError, match="index 5 "):
            bten.index_add_(table, dim, index.index_fill(0, torch.tensor(-1), 5), source, alpha=3)
    assert_same(table, before)


@_each(torch.bfloat16, torch.float32)
@pytest.mark.parametrize("width", [1, 5, 40])
@pytest.mark.parametrize("one_in", [1, 2, 50, 10**6])
def test_padding_has_no_gradient_however_common(dtype, width, one_in):
    ids = torch.where(_whole(int, 30_001, below=one_in) == 0, torch.arange(30_001) % 999, 7)
    arguments = _whole(dtype, len(ids), width), ids, 999, 7, False
    want = torch.ops.aten.embedding_dense_backward(*arguments)
    with bten.enabled(), threads(3):
        assert_same(torch.ops.aten.embedding_dense_backward(*arguments), want)


_VIEWS = {
    "columns": lambda x: (x[:, 0], x[:, 1]),
    "halves of rows": lambda x: (x[:, 3:6], x[:, :3]),
    "overlapping parts of rows": lambda x: (x[:, 2:5], x[:, :3]),
    "a column and the same one row on": lambda x: (x[1:, 0], x[:-1, 0]),
    "parts that meet in the next row": lambda x: (x[1:, :3], x.view(-1)[5:-1].view(-1, 6)[:, :3]),
    "steps of two and four": lambda x: (x.view(-1)[:300:2], x.view(-1)[1:600:4]),
    "steps of two and three": lambda x: (x.view(-1)[3:303:2], x.view(-1)[:450:3]),
    "a row and a column": lambda x: (x[:6, 4], x[2]),
}


@_each(torch.int16, torch.float32, torch.int64)
@pytest.mark.parametrize("views", _VIEWS)
def test_an_input_among_the_output_acts_as_if_copied(dtype, views):
    got, want = (_whole(dtype, 200, 6, below=50) for _ in range(2))
    target, source = _VIEWS[views](want)
    target.add_(source.clone(), alpha=2)
    bten.add_(*_VIEWS[views](got), alpha=2)
    assert_same(got, want)


@_each(torch.float32, torch.float64, torch.int32)
@pytest.mark.parametrize("step", [2, 3, 4, 5])
@pytest.mark.parametrize("count", [8, 33, 48, 1500])
def test_every_nth_element(dtype, step, count):
    x = Operands(dtype).data(3, count * step - step + 1)
    assert_same(bten.reshape(x[:, ::step], [-1]), x[:, ::step].reshape(-1))
    for name, rest in (("neg_", ()), ("mul_", (3,)), ("clamp_", (0, 9)), ("sub_", (x[0, :count],))):
        got, want = x.clone(), x.clone()
        getattr(bten, name)(got[:, ::step], *rest)
        getattr(want[:, ::step], name)(*rest)
        assert_same(got, want)


@pytest.mark.parametrize("order", [(2, 1, 0), (1, 2, 0)])
def test_a_transposed_mask(order):
    x = _whole(torch.int32, 130, 3, 70, below=9).permute(order)
    mask = x == 0
    assert_same(bten.nonzero(mask), mask.nonzero())
    assert_same(bten.masked_select(x + 1, mask), (x + 1)[mask])


@_each(torch.int8, torch.float32)
@pytest.mark.parametrize("k", [1, 40, 3000])
def test_the_first_of_a_row_that_is_sorted_the_wrong_way(dtype, k):
    x = (torch.arange(20_000) // 170).to(dtype)
    assert_same(bten.topk(x, k)[1], x.argsort(descending=True, stable=True)[:k])


@_each(torch.int32, torch.float32, torch.int64, torch.float64)
@pytest.mark.parametrize("name", ["sub", "mul", "maximum", "minimum", "eq", "ne", "lt", "ge"])
@pytest.mark.parametrize("shape", [(3, 5, 70), (70, 6, 2), (9, 40_001)])
def test_operands_that_disagree_about_short_dimensions(dtype, name, shape):
    m = Operands(dtype)
    x, crossed = m.data(*shape), m.data(*shape[::-1]).permute(*range(len(shape))[::-1])
    with threads(3):
        for other in (crossed, m.data(*shape, 3)[..., 1]):
            want = getattr(bten, name)(x, other.contiguous())
            assert_same(getattr(bten, name)(x, other), want)


@_each(torch.uint8, torch.int8, torch.int16, torch.int32)
def test_a_long_dot_product_of_integers_wraps(dtype):
    x, y = (Operands(dtype, seed=seed).data(700_001) for seed in (1, 2))
    assert_same(bten.dot(x, y), (x.long() * y).sum().to(dtype))
    assert_same(
        bten.dot(x[:1].expand(70_001), y[:1].expand(70_001)),
        (x[0].long() * y[0] * 70_001).to(dtype),
    )


@_each(torch.float16, torch.float32, torch.float64)
@pytest.mark.parametrize("rows", [1, 6, 7, 40])
def test_extremes_down_a_few_long_columns(dtype, rows):
    x = Operands(dtype).data(rows, 1100)
    for find in (bten.amax, bten.amin):
        assert_same(find(x, [0]), find(x.t().contiguous(), [1]))
    assert_same(bten.argmax(x, 0), x.argmax(0))
    assert_same(bten.min(x[:, ::2], 0)[1], x[:, ::2].min(0)[1])


@_each(torch.float16, torch.float8_e5m2)
def test_narrow_sums_into_a_table_with_gaps_leave_the_gaps_alone(dtype):
    m = Operands(dtype)
    whole, index, terms = m.data(700, 2), m.index(700, 900), m.finite(900)
    want = whole.clone()
    want[:, 0] = bten.put(whole[:, 0].contiguous(), index, terms, accumulate=True)
    bten.put_(whole[:, 0], index, terms, accumulate=True)
    assert_same(whole, want)


@pytest.mark.parametrize("k", [2, 300, 2500])
def test_the_first_among_many_ties(k):
    x = _whole(torch.float64, 9000, below=50) / 7
    assert_same(bten.topk(x, k)[1], x.argsort(descending=True, stable=True)[:k])
    pairs = x.view(-1, 2) + _whole(torch.float64, 4500, 2, below=2) * 2**-50
    assert_same(bten.argsort(pairs, dim=1), pairs.argsort(dim=1, stable=True))


@pytest.mark.parametrize("reduce", ["mean", "amax"])
@pytest.mark.parametrize("entries", [2, 100, 500])
def test_wide_rows_of_which_few_are_reached(reduce, entries):
    table, source = _whole(torch.float32, 300, 305), _whole(torch.float32, entries, 305, below=9)
    index = _whole(torch.int64, entries, 1, below=300).expand_as(source)
    want = table.scatter_reduce(0, index, source, reduce)
    assert_same(bten.scatter_reduce(table, 0, index, source, reduce), want)
    assert_same(bten.scatter_reduce_(table, 0, index, source, reduce), want)


@_each(torch.int8, torch.bfloat16, torch.float32, torch.int64)
@pytest.mark.parametrize("reduce", ["amin", "prod"])
@pytest.mark.parametrize("width", [5, 70, 1100])
def test_rows_with_gaps_are_combined_like_those_without(dtype, reduce, width):
    m = Operands(dtype)
    table, index = m.data(100, width, 2), m.index(100, 9, negative=False)
    for target in (table[..., 0], table[..., 1].contiguous()):
        for source in (m.data(9, 1).expand(9, width), m.data(9, width, 3)[..., 2]):
            want = bten.index_reduce(target.contiguous(), 0, index, source.contiguous(), reduce)
            assert_same(bten.index_reduce_(target, 0, index, source, reduce), want)


@_each(torch.int8, torch.float16, torch.float32)
@pytest.mark.parametrize("reduce", ["amax", "prod"])
def test_slices_of_several_lines_are_combined(dtype, reduce):
    m = Operands(dtype)
    table, index, source = m.data(3, 4, 5, 71), m.index(3, 8, negative=False), m.data(8, 4, 5, 70)
    want = bten.index_reduce(table[..., 1:].contiguous(), 0, index, source, reduce)
    assert_same(bten.index_reduce_(table[..., 1:], 0, index, source, reduce), want)


@_each(torch.uint8, torch.float32, torch.float64)
@pytest.mark.parametrize("channels", [2, 3, 7])
@pytest.mark.parametrize("middle", [37, 256])
def test_a_reversal_of_dimensions_that_ends_in_a_short_one(dtype, channels, middle):
    x = _whole(dtype, channels, 2, middle, 70, below=99).permute(1, 3, 2, 0)
    want = x.contiguous()
    with threads(3):
        assert_same(bten.reshape(x, [-1]), want.view(-1))
        assert_same(bten.add(want, x), want * 2)


def test_a_broadcast_over_two_short_dimensions():
    x, y = _whole(torch.int64, 9000, 7, 7, below=99), _whole(torch.int64, 9000, 1, 7, below=50)
    assert_same(bten.sub(x, y), x - y)


@_each(torch.uint8, torch.bfloat16, torch.float32, torch.complex64)
@pytest.mark.parametrize("shape", [(700, 9, 32), (300, 30, 17), (5, 3, 600), (40, 140, 32)])
def test_pooling_over_a_short_middle_dimension(dtype, shape):
    x = _whole(dtype, *shape, below=2)
    with threads(3):
        for each in (x, x[::2, :, 1:], x.unflatten(0, (5, -1))[:, 1:]):
            assert_same(bten.sum(each, [-2]), each.sum(-2))
