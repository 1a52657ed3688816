"""Each path of the CUDA back end that the operator table may miss, on a GPU and on the executor.

`make gpu-check` also runs this file under compute-sanitizer, so it stays small.
"""

import cmath
import math
from contextlib import nullcontext

import pytest
import torch

import bten
from bten._dtypes import DTYPES, FLOATS, dtype_name
from cases.gather import INDEXINGS, SHAPE
from harness.case import WIDTHS, Case, Variant, naming
from harness.devices import GPU_KERNELS, deterministic
from harness.operands import Operands
from harness.verify import assert_same, verify


@pytest.fixture(params=GPU_KERNELS, ids=lambda device: device.name)
def gpu(request):
    """Unlike `device`, this leaves torch's deterministic mode off."""
    with request.param.running():
        yield request.param


def _verify(op, arguments, dtypes, gpu, layouts=("contiguous", "offset")):
    for dtype in dtypes:
        for layout in layouts:
            verify(Case(op, "path", arguments), Variant(dtype, layout), gpu)


@pytest.mark.parametrize("label", INDEXINGS)
def test_racing_scatter_is_right_when_duplicates_agree(label, gpu):
    def arguments(m):
        indices = INDEXINGS[label](m)
        return m.data(*SHAPE), indices, bten.index(m.data(*SHAPE), indices)

    _verify("index_put", arguments, WIDTHS, gpu, ["contiguous", "mixed"])


@pytest.mark.parametrize("count", [5, 8, 11])
def test_more_indices_than_fit_the_parameters(count, gpu):
    def indexed(m):
        return m.finite(*[2] * count), [m.index(2, 300) for _ in range(count)]

    _verify("index.Tensor", indexed, [torch.int16], gpu)
    _verify("index_put", lambda m: (*indexed(m), m.finite(300), True), WIDTHS[2:4], gpu)


def test_more_dimensions_than_fit_the_parameters(gpu):
    def tensor(m):
        return m.finite(*[2] * 9)

    for op, arguments in {
        "flip": lambda m: (tensor(m), [0, 2, 4, 6, 8]),
        "add.Tensor": lambda m: (tensor(m), m.finite(*[2, 1] * 4, 2)),
        "sum.dim_IntList": lambda m: (tensor(m), [3]),
        "masked_select": lambda m: (tensor(m), m.mask(*[2] * 9)),
    }.items():
        _verify(op, arguments, [torch.float32], gpu, ["padded"])


@pytest.fixture(params=["small", "shared", "lists", "sort"])
def scatter_path(request, monkeypatch):
    monkeypatch.setenv("BTEN_CUDA_SCATTER_ADD", request.param)


def _assert_runs_add_exactly(lengths, row, dtype, gpu, spacing=1):
    """Small whole numbers add exactly in any order, so a term lost or doubled must show."""
    m = Operands(dtype)
    index = torch.arange(len(lengths)).repeat_interleave(torch.tensor(lengths)) * spacing
    index = index[m.distinct(len(index), len(index))]
    values = m.index(3, len(index), *row)
    want = torch.ones(len(lengths) * spacing, *row, dtype=torch.int64).index_add_(0, index, values)

    where = gpu.holds_tensors_on
    table = torch.ones(want.shape, dtype=dtype, device=where)
    bten.index_put_(table, [index.to(where)], values.to(where, dtype), accumulate=True)
    assert_same(table, want.to(dtype))


_ROWS = pytest.mark.parametrize("row", [(), (3,), (16,)], ids=["elements", "triples", "packs"])
_RUNS = [1, 31, 0, 32, 33, 2, 64, 256, 257, 2200, 1, 95, 7]


@_ROWS
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.complex128], ids=dtype_name)
def test_float_runs_of_every_length_add_exactly(dtype, row, scatter_path, gpu):
    _assert_runs_add_exactly(_RUNS, row, dtype, gpu)


@_ROWS
@pytest.mark.parametrize("dtype", [torch.int8, torch.int32, torch.int64], ids=dtype_name)
def test_integer_runs_of_every_length_add_exactly(dtype, row, gpu):
    _assert_runs_add_exactly([*_RUNS, 1500], row, dtype, gpu)


@pytest.mark.parametrize(
    ("path", "lengths", "row", "spacing"),
    [
        pytest.param("small", [4096], (), 1, id="a block that gathers all it can"),
        pytest.param("small", [1, 70, 2], (1100,), 1, id="rows of several spans"),
        pytest.param("shared", [3] * 2700 + [900], (), 3, id="one copy for all warps"),
        pytest.param("shared", [9] * 1000, (2,), 2, id="two copies"),
        pytest.param("lists", [1, 2, 300] * 9, (4,), 1001, id="hashed slots"),
        pytest.param("lists", [250] * 20 + [0] * 2000, (), 1, id="lists that overflow a block"),
        pytest.param("lists", [257] * 40, (), 7, id="many hot destinations"),
        pytest.param("lists", [140_000, 5], (), 1, id="a range that overflows a block"),
        pytest.param("lists", [1, 300, 2], (300,), 1, id="hot rows of several spans"),
        # CUB sorts up to 4,864 entries in one block, and any more in a pass for each 8 bits.
        pytest.param("sort", [2] * 3000 + [4200], (), 50, id="a sort of three passes"),
    ],
)
def test_limits_of_each_scatter_add_path(path, lengths, row, spacing, gpu, monkeypatch):
    monkeypatch.setenv("BTEN_CUDA_SCATTER_ADD", path)
    _assert_runs_add_exactly(lengths, row, torch.float32, gpu, spacing)


@pytest.mark.parametrize("dim", [0, 1, 2])
def test_scatter_add_along_each_dimension_on_each_path(dim, scatter_path, gpu):
    """Strided tables have gaps and interleaved windows, which must stay as they are."""
    terms = [3, 2, 5]
    terms[dim] = 130

    def scattered(m):
        return m.finite(4, 3, 6), dim, m.index(3, *terms, negative=False), m.finite(*terms)

    def indexed(m):
        return m.finite(3, 2, 5), dim, m.index(2, 130, negative=False), m.finite(*terms)

    for op, arguments in (("scatter_add", scattered), ("index_add", indexed)):
        _verify(op, arguments, [torch.float16], gpu, ["contiguous", "transposed", "sliced"])


@_ROWS
@pytest.mark.parametrize("reduce", ["prod", "amax", "amin"])
def test_runs_of_every_length_multiply_and_keep_extremes(reduce, row, gpu):
    """Products of signs are exact in any order, and one wrong term changes them."""
    m, where = Operands(torch.int64), gpu.holds_tensors_on
    index = torch.arange(len(_RUNS)).repeat_interleave(torch.tensor(_RUNS))
    index = index[m.distinct(len(index), len(index))]
    values = m.index(30_000, len(index), *row)
    values = values % 2 * 2 - 1 if reduce == "prod" else values
    table = torch.ones(len(_RUNS), *row, dtype=torch.int64)
    want = table.scatter_reduce(
        0, index.view(-1, *[1] * len(row)).expand_as(values), values, reduce
    )
    for dtype in (torch.int16, torch.int32, torch.float32):
        got = bten.index_reduce(
            table.to(where, dtype), 0, index.to(where), values.to(where, dtype), reduce
        )
        assert_same(got, want.to(dtype))


def test_first_of_equal_zeros_stays_in_a_long_run(gpu):
    where = gpu.holds_tensors_on
    values = torch.tensor([[-1.0, -1.0]] * 70 + [[-0.0, 0.0]] + [[0.0, -0.0]] * 200, device=where)
    index = torch.zeros(len(values), dtype=torch.int64, device=where)
    assert_same(bten.index_reduce(values[:1], 0, index, values, "amax"), values[70:71].cpu())


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64], ids=dtype_name)
@pytest.mark.parametrize(("count", "bound"), [(1, 5), (700, 1), (60, 9), (5000, 300), (40, 3000)])
def test_grouping_is_a_stable_sort(count, bound, dtype, gpu):
    keys = Operands(dtype).index(bound, count, dtype=dtype, negative=False)
    order, offsets = torch.ops.bten._group_by_key(keys.to(gpu.holds_tensors_on), bound)
    assert order.tolist() == keys.argsort(stable=True).tolist()
    assert offsets.tolist() == [0, *keys.bincount(minlength=bound).cumsum(0).tolist()]


def test_integer_destinations_that_share_a_cache_line(gpu):
    def arguments(m):
        index = m.index(2, 17_000, negative=False) * 2048
        return m.finite(2049), [index], m.finite(17_000), True

    _verify("index_put", arguments, [torch.int32, torch.int64], gpu, ["contiguous"])


@pytest.mark.filterwarnings("ignore:.*expanded")
def test_output_that_overlaps_itself(scatter_path, gpu):
    where = gpu.holds_tensors_on
    index, values = torch.arange(900) % 7, torch.arange(900 * 4.0).view(900, 4) % 5
    slots = (index[:, None] + torch.arange(4)).flatten()
    last = torch.tensor([(slots == slot).nonzero().max() for slot in range(10)])
    for accumulate, want in (
        (True, torch.zeros(10).index_add_(0, slots, values.flatten())),
        (False, values.flatten()[last]),
    ):
        base = torch.zeros(10, device=where)
        with nullcontext() if accumulate else deterministic():
            bten.index_put_(base.unfold(0, 4, 1), [index.to(where)], values.to(where), accumulate)
        assert_same(base, want)

    base = torch.zeros(64, device=where)
    bten.masked_fill_(base.expand(64, 64), torch.eye(64, dtype=torch.bool, device=where), 3)
    assert base.tolist() == [3] * 64


@pytest.mark.parametrize("density", [0, 0.01, 1])
def test_masks_of_several_tiles_and_rows_of_several_shares(density, gpu):
    for shape, mask_shape in (((50_003,), (50_003,)), ((9, 3001), (9, 1)), ((700, 32), (1, 32))):

        def masked(m, shape=shape, mask_shape=mask_shape):
            return m.data(*shape), m.mask(*mask_shape, density=density)

        _verify("masked_select", masked, [torch.float16], gpu)
        _verify("masked_scatter", lambda m, f=masked: (*f(m), f(m)[0]), [torch.float32], gpu)
    _verify(
        "index.Tensor", lambda m: (m.data(9000, 3), [m.mask(9000), m.index(3)]), WIDTHS[:1], gpu
    )


@pytest.mark.parametrize(
    "shape", [(70_001,), (3, 9001), (3001, 3), (2100, 40), (9, 300, 7)], ids=str
)
def test_sums_that_split_count_every_term_once(shape, gpu):
    whole = Operands(torch.int64).index(3, *shape)
    for dtype, total in ((torch.bool, None), (torch.int8, torch.complex128), (torch.float32, None)):
        x = whole.to(dtype)
        for dims in ([0], [-1], []):
            with naming(dtype, dims):
                got = bten.sum(x.to(gpu.holds_tensors_on), dims, dtype=total)
                assert_same(got, x.sum(dims, dtype=total))


@pytest.mark.parametrize("shape", [(70_001,), (3, 9001), (9001, 3), (2100, 40)], ids=str)
def test_extrema_that_split_give_the_first_position(shape, gpu):
    """About one element in 500 is the largest, so several splits find one."""
    whole = (Operands(torch.int64).index(10_000, *shape, negative=False) - 9900).clamp(-99, 80)
    dim = shape.index(max(shape))
    for dtype in (torch.int8, torch.bfloat16, torch.float64):
        x = whole.to(gpu.holds_tensors_on, dtype)
        with naming(dtype):
            values, positions = bten.max(x, dim)
            assert_same(positions, whole.argmax(dim))
            assert_same(values, whole.amax(dim).to(dtype))
            assert_same(bten.amin(-x, [dim]), -whole.amax(dim).to(dtype))


def test_sum_does_not_depend_on_alignment(gpu):
    x = Operands(torch.float32, device=gpu.holds_tensors_on).finite(1 + 150 * 200)[1:]
    shifted = x.view(150, 200)
    for dims in ([0], [1], []):
        assert_same(bten.sum(shifted, dims), bten.sum(shifted.clone(), dims))


def test_transpositions_with_ragged_edges(gpu):
    _verify("reshape", lambda m: (m.data(2, 70, 45).transpose(1, 2), [-1]), WIDTHS, gpu)


def test_products_of_several_tiles(gpu):
    dtypes = [torch.bool, torch.int64, torch.float8_e5m2]
    _verify("matmul", lambda m: (m.finite(70, 19), m.finite(19, 67)), dtypes, gpu, ["mixed"])


def test_more_tensors_than_fit_one_launch(gpu):
    _verify("cat", lambda m: ([m.data(3, 1 + i % 5) for i in range(150)], 1), [torch.int16], gpu)

    with torch.device(gpu.holds_tensors_on):
        gradients = [torch.ones(1 + turn * 29) for turn in range(150)]
        found_inf, half = torch.zeros(()), torch.tensor(0.5)
    gradients[-1][0] = math.inf
    bten._amp_foreach_non_finite_check_and_unscale_(gradients, found_inf, half)
    assert found_inf.item() == 1
    assert torch.cat(gradients).unique().tolist() == [0.5, math.inf]


@pytest.mark.parametrize("dtype", DTYPES, ids=dtype_name)
def test_kernels_that_only_paddle_calls(dtype, gpu):
    """Small whole numbers, for which float64 gives the exact answer."""
    whole = Operands(torch.int64).index(3, 37, 50, negative=False).to(dtype)
    wide = whole.to(torch.complex128)
    x = whole.to(gpu.holds_tensors_on)
    two = 1 if dtype == torch.bool else 2
    for view in (lambda tensor: tensor, lambda tensor: tensor[:, 1::2]):
        assert_same(bten.paddle.scale(view(x), 2, 1), _exactly(two * view(wide) + 1, dtype))
        assert_same(
            bten.paddle.scale(view(x), 2, 1, False), _exactly(two * view(wide) + two, dtype)
        )
    assert_same(bten.paddle.dot(x.t(), x.t()), _exactly((wide * wide).sum(0), dtype))


def _exactly(wide, dtype):
    return (wide if dtype.is_complex else wide.real).to(dtype)


@pytest.mark.parametrize("dtype", FLOATS, ids=dtype_name)
def test_unscale_of_whole_tiles_and_a_rest(dtype, gpu):
    values = Operands(dtype).finite(20_001)
    gradient = values.to(gpu.holds_tensors_on, copy=True)
    found_inf, factor = torch.tensor([0, 0.75], device=gradient.device)
    bten._amp_foreach_non_finite_check_and_unscale_([gradient], found_inf, factor.clone())
    assert found_inf.item() == 0
    assert_same(gradient, (values.double() * 0.75).to(dtype))


@pytest.mark.parametrize(
    ("op", "other"),
    [(op, torch.bool) for op in ("add", "mul", "div")]
    + [
        (op, half)
        for op in ("add", "sub", "mul", "div")
        for half in (torch.float16, torch.bfloat16)
    ],
    ids=str,
)
def test_arithmetic_on_mixed_dtypes(op, other, gpu):
    dtypes = [torch.float32, *([torch.float16, torch.bfloat16] if other == torch.bool else [])]
    for shapes in (([1031], [1031]), ([9, 16], [9, 1]), ([9, 16], [16]), ([], [40]), ([40], [])):
        for order in (1, -1):

            def arguments(m, shapes=shapes, order=order):
                return (m.data(*shapes[0]), m.data(*shapes[1], dtype=other))[::order]

            _verify(f"{op}.Tensor", arguments, dtypes, gpu)


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128], ids=dtype_name)
def test_complex_log_of_subnormal_parts(dtype, gpu):
    info = torch.finfo(dtype)
    unit = info.smallest_normal * info.eps
    steps = [0, 1, -1, 2, 3, -1000, round(1 / info.eps) - 1, round(1 / info.eps)]
    parts = [(a, b) for a in steps for b in steps if a or b]
    z = torch.tensor([complex(a * unit, b * unit) for a, b in parts], dtype=dtype)
    want = torch.tensor([cmath.log(complex(*ab)) + math.log(unit) for ab in parts], dtype=dtype)
    for log in (bten.log, bten.fast_log):
        got = log(z.to(gpu.holds_tensors_on)).cpu()
        torch.testing.assert_close(got, want, rtol=2 * info.eps, atol=0)


def test_fast_log1p_is_relatively_accurate_near_zero(gpu):
    x = torch.cat([torch.logspace(-44, 0, 2000), -torch.logspace(-44, -0.01, 2000)])
    got = bten.fast_log1p(x.to(gpu.holds_tensors_on)).cpu()
    torch.testing.assert_close(got, x.double().log1p().float(), rtol=3e-6, atol=0)
