"""bten.torch_scatter, against references that take one group at a time in plain Python."""

import inspect
import itertools
import math
import statistics

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

from bten import torch_scatter

INDEX = [3, 0, 3, 5, 0, 3, 1]  # groups 2 and 4 are empty, and 1 and 5 have one element
# Each is the shape of src, `dim` and the index. Wide rows take other paths than narrow ones.
LAYOUTS = {
    "vector": ((7,), 0, INDEX),
    "narrow_rows": ((7, 2), 0, INDEX),
    "wide_rows": ((7, 3, 3), 0, INDEX),
    "middle": ((4, 7, 2), -2, INDEX),
    "last": ((2, 7), -1, INDEX),
    "column": ((7, 8), 0, [[i] for i in INDEX]),
    "batches": ((2, 7, 2), 1, [INDEX, INDEX[::-1]]),
    "elements": ((7, 2), 0, list(zip(INDEX, INDEX[::-1], strict=True))),
}
layouts = pytest.mark.parametrize(("shape", "dim", "index"), LAYOUTS.values(), ids=LAYOUTS)


def _values(shape, dtype=torch.float64):
    """Whole numbers with many ties, so that a failure is easy to read."""
    return torch.randint(-3, 4, shape, generator=torch.Generator().manual_seed(0)).to(dtype)


def _distinct(shape):
    generator = torch.Generator().manual_seed(0)
    return torch.randn(shape, dtype=torch.float64, generator=generator).requires_grad_()


def _members(src, index, dim, size):
    """For each place of a result, the places in `src` of its group, in order."""
    dim %= src.dim()
    shape = [*src.shape[:dim], size, *src.shape[dim + 1 :]]
    members = {place: [] for place in itertools.product(*map(range, shape))}
    for place in itertools.product(*map(range, src.shape)):
        at = [place[dim]] if index.dim() == 1 else place
        group = index[tuple(i % n for i, n in zip(at, index.shape, strict=False))].item()
        if group < size:
            members[(*place[:dim], group, *place[dim + 1 :])].append(place)
    return shape, members


def _each_group(function, src, index, dim, size=6, dtype=None):
    shape, members = _members(src, index, dim, size)
    results = [function([src[p].item() for p in places]) for places in members.values()]
    return torch.tensor(results, dtype=dtype or src.dtype).view(shape)


def _positions(choose, src, index, dim, size=6):
    shape, members = _members(src, index, dim, size)
    chosen = (choose(places, key=src.__getitem__, default=None) for places in members.values())
    return torch.tensor([src.size(dim) if p is None else p[dim] for p in chosen]).view(shape)


def _logsumexp(values):
    return math.log(sum(map(math.exp, values))) if values else 0


REDUCTIONS = {
    "sum": sum,
    "add": sum,
    "mul": math.prod,
    "mean": lambda values: sum(values) / max(len(values), 1),
    "min": lambda values: min(values, default=0),
    "max": lambda values: max(values, default=0),
}
SEGMENT_REDUCTIONS = [name for name in REDUCTIONS if name != "mul"]


def _first(result):
    return result[0] if isinstance(result, tuple) else result


def test_signatures():
    scatter, coo = "src, index, dim=-1, out=None, dim_size=None", "src, index, out=None"
    wanted = {
        "scatter": f"{scatter}, reduce='sum'",
        "scatter_std": f"{scatter}, unbiased=True",
        "scatter_logsumexp": f"{scatter}, eps=1e-12",
        "scatter_softmax": "src, index, dim=-1, dim_size=None",
        "scatter_log_softmax": "src, index, dim=-1, eps=1e-12, dim_size=None",
        "segment_coo": f"{coo}, dim_size=None, reduce='sum'",
        "segment_csr": "src, indptr, out=None, reduce='sum'",
        "gather_coo": coo,
        "gather_csr": "src, indptr, out=None",
        **{f"scatter_{name}": scatter for name in REDUCTIONS},
        **{f"segment_{name}_coo": f"{coo}, dim_size=None" for name in SEGMENT_REDUCTIONS},
        **{f"segment_{name}_csr": "src, indptr, out=None" for name in SEGMENT_REDUCTIONS},
    }

    def spelled(name):
        parameters = inspect.signature(getattr(torch_scatter, name)).parameters.values()
        return ", ".join(str(p.replace(annotation=p.empty)) for p in parameters)

    assert {name: spelled(name) for name in torch_scatter.__all__} == wanted


@layouts
@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_scatter(reduce, shape, dim, index):
    src, index = _values(shape), torch.tensor(index)
    named = getattr(torch_scatter, f"scatter_{reduce}")
    assert_close(_first(named(src, index, dim)), _each_group(REDUCTIONS[reduce], src, index, dim))
    got = torch_scatter.scatter(src, index.int(), dim, dim_size=8, reduce=reduce)
    assert_close(got, _each_group(REDUCTIONS[reduce], src, index, dim, 8), check_stride=True)


@layouts
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64, torch.uint8])
@pytest.mark.parametrize("choose", [min, max])
def test_the_first_extreme_is_chosen_and_gets_the_gradient(choose, dtype, shape, dim, index):
    src, index = (_values(shape) + 4).to(dtype), torch.tensor(index)
    function = getattr(torch_scatter, f"scatter_{choose.__name__}")
    positions = _positions(choose, src, index, dim)
    wanted = _each_group(REDUCTIONS[choose.__name__], src, index, dim), positions
    assert_close(function(src, index, dim), wanted, check_stride=True)
    if dtype.is_floating_point:
        result = torch_scatter.scatter(src.requires_grad_(), index, dim, reduce=choose.__name__)
        result.sum().backward()
        padded = torch.cat([src, src], dim).detach().zero_().scatter_(dim, positions, 1)
        assert_close((result, src.grad), (wanted[0], padded.narrow(dim, 0, 7)))


@pytest.mark.parametrize("width", [1, 8])
@pytest.mark.parametrize(("reduce", "sign"), [("max", 1), ("min", -1)])
def test_nan_and_the_losing_infinity_are_never_chosen(reduce, sign, width):
    def rows(values):
        return torch.tensor(values)[:, None].repeat(1, width)

    nan, inf = math.nan, math.inf
    src, index = (
        sign * rows([nan, -2, -3, nan, nan, -inf, inf]),
        torch.tensor([0, 0, 1, 1, 2, 3, 4]),
    )
    wanted = sign * rows([-2, -3, 0, 0, inf]), rows([1, 2, 7, 7, 6])
    assert_close(getattr(torch_scatter, f"scatter_{reduce}")(src, index, 0), wanted)
    assert_close(torch_scatter.scatter(src, index, 0, reduce=reduce), wanted[0])


@pytest.mark.parametrize("width", [1, 8])
@pytest.mark.parametrize(
    ("name", "wanted", "positions"),
    [
        ("sum", [10, 2, 9], None),
        ("mul", [30, 2, 20], None),
        ("mean", [5, 2, 9], None),
        ("max", [5, 2, 5], [1, 3, 2]),
        ("min", [2, 2, 4], [3, 3, 3]),
        ("logsumexp", [_logsumexp([2, 3, 5]), 2, _logsumexp([4, 5])], None),
    ],
)
def test_what_out_holds_takes_part(name, wanted, positions, width):
    def rows(values, dtype=torch.float32):
        return torch.tensor(values, dtype=dtype)[:, None].repeat(1, width)

    out, function = rows([2, 2, 4]), getattr(torch_scatter, f"scatter_{name}")
    result = function(rows([3, 5, 5]), torch.tensor([0, 0, 2]), 0, out, dim_size=9)
    assert _first(result) is out
    assert_close(out, rows(wanted))
    if positions:
        assert_close(result[1], rows(positions, torch.int64))


@layouts
def test_composites(shape, dim, index):
    src, index = _values(shape) * 2, torch.tensor(index)
    log_softmax = torch.empty_like(src)
    for places in _members(src, index, dim, 6)[1].values():
        for place in places:
            log_softmax[place] = src[place] - _logsumexp([src[p].item() for p in places])
    assert_close(torch_scatter.scatter_log_softmax(src + 900, index, dim), log_softmax)
    softmax = torch_scatter.scatter_softmax(src + 900, index, dim)
    assert_close(softmax, log_softmax.exp(), check_stride=True)
    wanted = _each_group(_logsumexp, src, index, dim)
    assert_close(torch_scatter.scatter_logsumexp(src, index, dim), wanted)
    for unbiased, spread in ((True, statistics.stdev), (False, statistics.pstdev)):
        wanted = _each_group(lambda v, f=spread: f(v) if len(v) > 1 else 0, src, index, dim)
        got = torch_scatter.scatter_std(src, index, dim, unbiased=unbiased)
        assert_close(got, wanted, rtol=1e-6, atol=0)  # its divisor has 1e-6 added


# Each is the shape of src and the boundaries. The last two leave elements out at both ends.
SEGMENTS = {
    "vector": ((7,), [0, 2, 2, 6, 7]),
    "wide_rows": ((7, 8), [0, 0, 3, 7, 7]),
    "shared": ((2, 7, 4), [[0, 2, 2, 6, 7]]),
    "batches": ((2, 7, 2), [[0, 2, 2, 6, 7], [0, 1, 4, 4, 7]]),
    "inside": ((7, 8), [1, 3, 3, 4, 6]),
    "batches_inside": ((2, 7), [[1, 3, 3, 4, 6], [2, 2, 5, 6, 6]]),
}
segments = pytest.mark.parametrize(("shape", "indptr"), SEGMENTS.values(), ids=SEGMENTS)


def _numbers(indptr):
    """Each element's segment, or 4 if it has none."""
    if isinstance(indptr[0], list):
        return [_numbers(row) for row in indptr]
    return [next((s for s in range(4) if indptr[s] <= i < indptr[s + 1]), 4) for i in range(7)]


@segments
@pytest.mark.parametrize("reduce", SEGMENT_REDUCTIONS)
def test_segments(reduce, shape, indptr):
    src, index, indptr = _values(shape), torch.tensor(_numbers(indptr)), torch.tensor(indptr)
    dim = index.dim() - 1
    for form, size, arguments in (("csr", 4, (indptr,)), ("coo", 5, (index, None, 5))):
        wanted = values = _each_group(REDUCTIONS[reduce], src, index, dim, size)
        if choose := {"min": min, "max": max}.get(reduce):
            wanted = values, _positions(choose, src, index, dim, size)
        named = getattr(torch_scatter, f"segment_{reduce}_{form}")
        assert_close(named(src, *arguments), wanted, check_stride=True)
        general = getattr(torch_scatter, f"segment_{form}")
        assert_close(general(src, *arguments, reduce=reduce), values, check_stride=True)
    out = torch.full_like(wanted := _each_group(REDUCTIONS[reduce], src, index, dim, 4), 50)
    assert torch_scatter.segment_csr(src, indptr, out, reduce) is out
    assert_close(out, wanted)


@segments
def test_gathers(shape, indptr):
    index, indptr = torch.tensor(_numbers(indptr)), torch.tensor(indptr)
    dim, wanted = index.dim() - 1, torch.empty(shape, dtype=torch.float64)
    result_shape, members = _members(wanted, index, dim, 5)
    src = _values(result_shape).index_fill(dim, torch.tensor(4), 50)
    for group, places in members.items():
        for place in places:
            wanted[place] = src[group]
    assert_close(torch_scatter.gather_coo(src, index), wanted)
    src, out = src.narrow(dim, 0, 4), torch.full_like(wanted, 50)
    assert torch_scatter.gather_csr(src, indptr, out) is out
    assert_close(out, wanted)
    wanted = wanted.masked_fill(wanted == 50, 0).narrow(dim, 0, int(indptr.max()))
    assert_close(torch_scatter.gather_csr(src, indptr), wanted)


def test_integer_means_round_down_in_a_scatter_and_towards_zero_in_a_segment():
    src, index = torch.tensor([-1, -2, 1, 2], dtype=torch.int16), torch.tensor([0, 0, 1, 1])
    assert_close(torch_scatter.scatter_mean(src, index), src.new_tensor([-2, 1]))
    assert_close(torch_scatter.segment_mean_coo(src, index), src.new_tensor([-1, 1]))
    indptr = torch.tensor([0, 2, 4, 4])
    assert_close(torch_scatter.segment_mean_csr(src, indptr), src.new_tensor([-1, 1, 0]))


def test_narrow_floats_do_not_saturate():
    src, index = torch.full((80_000,), 0.5, dtype=torch.float16), torch.zeros(80_000).long()
    assert torch_scatter.scatter_sum(src, index).item() == 40_000
    assert torch_scatter.scatter_mean(src, index).item() == 0.5
    assert torch_scatter.segment_mean_csr(src, torch.tensor([0, 80_000])).item() == 0.5
    wanted = src.new_tensor([0.5 + math.log(80_000)])
    assert_close(torch_scatter.scatter_logsumexp(src, index), wanted)


def _call(name, src, index, indptr):
    function = getattr(torch_scatter, name)
    if name.startswith("scatter"):
        return function(src, index, 0, dim_size=None if index.numel() else 3)
    if name == "gather_csr":
        src = src[: len(indptr) - 1]
    return function(src, indptr if name.endswith("csr") else index)


DISTINCT = [name for name in torch_scatter.__all__ if "add" not in name]


@pytest.mark.parametrize("name", DISTINCT)
def test_no_elements(name):
    src, index = torch.empty(0, 8, requires_grad=True), torch.empty(0, dtype=torch.int64)
    result = _call(name, src, index, torch.zeros(4, dtype=torch.int64))
    rows = 0 if "softmax" in name or "gather" in name or name.endswith("coo") else 3
    assert_close(_first(result), torch.full((rows, 8), float(name == "scatter_mul")))
    if isinstance(result, tuple):
        assert_close(result[1], torch.zeros(rows, 8, dtype=torch.int64))
    assert torch.autograd.grad(_first(result).sum(), src)[0].shape == (0, 8)
    if name.endswith("csr"):
        assert _first(_call(name, src, index, index)).shape == (0, 8)


@pytest.mark.parametrize("width", [1, 8])
@pytest.mark.parametrize("name", DISTINCT)
def test_derivatives(name, width):
    def function(src):
        return _first(_call(name, src, torch.tensor(sorted(INDEX)), torch.tensor([1, 3, 3, 4, 6])))

    assert gradcheck(function, _distinct((7, width)), fast_mode=True, check_forward_ad=True)
    assert gradgradcheck(function, _distinct((7, width)), fast_mode=True)


@pytest.mark.parametrize("name", ["sum", "mul", "mean", "max", "logsumexp", "std"])
def test_gradients_reach_src_and_out(name):
    def function(src, out):
        return _first(getattr(torch_scatter, f"scatter_{name}")(src, index, 0, out.abs()))

    index = torch.tensor(INDEX)
    assert gradcheck(function, (_distinct((7, 2)), _distinct((6, 2))), fast_mode=True)


def test_a_zero_factor_has_a_gradient():
    src = torch.tensor([0.0, 3.0], requires_grad=True)
    torch_scatter.scatter_mul(src, torch.tensor([0, 0])).backward()
    assert src.grad.tolist() == [3, 0]


@pytest.mark.parametrize("width", [1, 8])
@pytest.mark.parametrize("bad", [-1, 6])
@pytest.mark.parametrize("name", [*REDUCTIONS, "logsumexp", "std"])
def test_a_bad_index_raises_before_anything_is_written(name, bad, width):
    out, index = torch.ones(6, width), torch.tensor([*INDEX, bad])
    with pytest.raises((IndexError, RuntimeError), match=f"{bad} is out of"):
        getattr(torch_scatter, f"scatter_{name}")(torch.full((8, width), 5.0), index, 0, out)
    assert out.eq(1).all()


@pytest.mark.parametrize("indptr", [[0, 5, 3], [0, 3, 8], [-1, 3, 7]])
@pytest.mark.parametrize("reduce", ["sum", "max"])
def test_bad_boundaries_raise(reduce, indptr):
    with pytest.raises(RuntimeError, match="offsets"):
        torch_scatter.segment_csr(torch.ones(7), torch.tensor(indptr), reduce=reduce)


def test_other_mistakes_raise():
    src, index = torch.ones(7, 8), torch.tensor(INDEX)
    with pytest.raises(ValueError, match="reduce must be one of"):
        torch_scatter.scatter(src, index, 0, reduce="amax")
    with pytest.raises(ValueError, match="reduce must be one of"):
        torch_scatter.segment_csr(src, torch.tensor([0, 7]), reduce="mul")
    with pytest.raises(ValueError, match="floating-point"):
        torch_scatter.scatter_softmax(index, index)
    with pytest.raises(RuntimeError, match="out must be"):
        torch_scatter.scatter_max(src, index, 0, torch.ones(6, 1))
    with pytest.raises(RuntimeError, match="out must be"):
        torch_scatter.gather_coo(src, index, src.double())
    with pytest.raises(RuntimeError, match="has 2 segments"):
        torch_scatter.gather_csr(src, torch.tensor([0, 3, 7]))
    with pytest.raises((IndexError, RuntimeError), match="out of"):
        torch_scatter.scatter_softmax(src[:2, :2], torch.tensor([[0, 1], [2, 0]]), 0, 2)


def test_traces_into_one_graph():
    def program(src, index, indptr):
        return (
            torch_scatter.scatter_max(src, index, 0, dim_size=6),
            torch_scatter.scatter_mean(src, index, 0, dim_size=6),
            torch_scatter.scatter_softmax(src, index, 0, 6),
            torch_scatter.segment_csr(src, indptr),
        )

    operands = _distinct((7, 8)), torch.tensor(INDEX), torch.tensor([0, 2, 7])
    compiled = torch.compile(program, backend="aot_eager", fullgraph=True)
    assert_close(compiled(*operands), program(*operands))
