"""What gather_reduce, gather_dot, scatter_softmax and the bags promise beyond their values."""

import pytest
import torch
from torch import ones, tensor, zeros
from torch.autograd import grad, gradcheck, gradgradcheck

import bten
from bten._check.oracle import threads
from harness.profiling import largest_allocation
from harness.refusal import assert_refused_like_aten, refusal
from harness.verify import assert_same


def _graph(nodes, edges, width, dtype=torch.float32):
    generator = torch.Generator().manual_seed(0)
    src, dst = torch.randint(nodes, (2, edges), generator=generator)
    x, weight = (torch.randn(s, generator=generator).to(dtype) for s in ([nodes, width], [edges]))
    return x.requires_grad_(), src, dst, weight.requires_grad_()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_a_sum_has_the_bits_of_index_add(dtype):
    x, src, dst, weight = _graph(500, 20_000, 37, dtype)
    want = bten.index_add(torch.zeros_like(x), 0, dst, weight[:, None] * x[src])
    assert_same(bten.gather_reduce(x, src, dst, 500, weight), want)


_STEPS = {
    **{
        reduce: lambda x, i, j, w, reduce=reduce: bten.gather_reduce(x, i, j, len(x), w, reduce)
        for reduce in ("sum", "mean", "amax")
    },
    "dot": lambda x, i, j, w: bten.gather_dot(x, i, x, j) * w,
    "softmax": lambda x, i, j, w: bten.scatter_softmax(w, j, len(x)) * bten.take(x, i),
    "bags": lambda x, i, j, w: bten.embedding_bag(
        x, i, torch.arange(0, len(i), 50), per_sample_weights=w
    )[0],
}


def _train(step, x, src, dst, weight):
    out = step(x, src, dst, weight)
    return out, *grad(out.square().sum(), (x, weight))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("step", _STEPS.values(), ids=_STEPS)
def test_no_tensor_has_a_row_for_each_edge(step, dtype):
    edges, width = 20_000, 64
    operands = _graph(200, edges, width, dtype)
    assert largest_allocation(lambda: _train(step, *operands)) < edges * width / 2


@pytest.mark.parametrize("step", _STEPS.values(), ids=_STEPS)
def test_bits_with_a_hub_do_not_depend_on_the_threads(step):
    x, src, dst, weight = _graph(3000, 60_000, 80)
    dst[::2], src[1::2] = 7, 11
    results = []
    for count in (1, 2, 7, 32):
        with threads(count):
            results.append(_train(step, x, src.clone(), dst.clone(), weight))
    for others in results[1:]:
        for got, want in zip(others, results[0], strict=True):
            assert_same(got, want)


@pytest.mark.parametrize("reduce", ["sum", "amin"])
def test_derivatives_of_third_order(reduce):
    x, src, dst, weight = _graph(3, 7, 2, torch.float64)

    def first(x, weight):
        out = bten.gather_reduce(x, src, dst, 4, bten.scatter_softmax(weight, dst, 4), reduce)
        return grad(bten.gather_dot(out, dst, x, src).sin().sum(), (x, weight), create_graph=True)

    assert gradcheck(first, (x, weight), fast_mode=True)
    assert gradgradcheck(first, (x, weight), fast_mode=True)


@pytest.mark.parametrize("width", [1, 19])
@pytest.mark.parametrize(
    ("column", "incoming", "gradient"),
    [
        ([2, 2, 1], -6, [-3, -3, 0]),
        ([0, -3, -4], 6, [6, 0, 0]),
        ([torch.nan, 1, 2], 6, [6, 0, 0]),
        ([5, 1, 2], torch.inf, [torch.inf, 0, 0]),
    ],
    ids=["tie", "zero", "nan", "infinite gradient"],
)
def test_the_gradient_of_a_maximum_goes_to_its_ties(column, incoming, gradient, width, device):
    with torch.device(device.holds_tensors_on):
        x = tensor(column).float()[:, None].repeat(1, width).requires_grad_()
        group, table = zeros(3, dtype=torch.int64), zeros(1, width)
        maxima = (
            bten.gather_reduce(x, torch.arange(3), group, 1, None, "amax"),
            bten.segment_reduce(x, "max", lengths=tensor([3])),
            bten.index_reduce(table, 0, group, x, "amax", include_self=False),
        )
        for out in maxima:
            got = grad(out, x, torch.full_like(out, incoming))[0]
            assert got.t().tolist() == [gradient] * width


@pytest.mark.parametrize("width", [1, 19])
def test_the_drop_in_shares_a_negative_gradient_among_ties(width):
    x = tensor([[2.0], [2], [1]]).repeat(1, width).requires_grad_()
    with bten.enabled():
        (torch.segment_reduce(x, "max", lengths=tensor([3])) * -6).sum().backward()
    assert x.grad.t().tolist() == [[-3, -3, 0]] * width


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_many_narrow_lookups_of_one_row_all_reach_its_gradient(mode):
    bags = torch.nn.EmbeddingBag(2, 3, mode=mode, dtype=torch.bfloat16)
    with bten.enabled():
        bags(zeros(4096, 1, dtype=torch.int64)).sum().backward()
    assert bags.weight.grad.tolist() == [[4096] * 3, [0] * 3]


@pytest.mark.parametrize("sparse", [False, True])
def test_an_index_after_the_last_offset_counts_in_neither_direction(sparse):
    table = tensor([[2.0], [10], [48]], requires_grad=True)
    arguments = (torch.arange(3), tensor([0, 2]))

    def outcome(operator):
        mean = operator(table, *arguments, False, 1, sparse, None, True)[0]
        return mean.item(), grad(mean, table)[0].to_dense().tolist()

    right, atens = (6, [[0.5], [0.5], [0]]), outcome(torch.embedding_bag)
    assert outcome(bten.embedding_bag) == right
    with bten.enabled():
        assert outcome(torch.embedding_bag) == (atens if sparse else right)


def test_a_narrow_mean_of_many_rows(device):
    with torch.device(device.holds_tensors_on):
        count = 80_000 if device.runs_large_cases else 3000
        halves, edges = torch.full([count, 1], 0.5).half(), zeros(count, dtype=torch.int64)
        assert bten.gather_reduce(halves, edges, edges, 1, None, "mean").item() == 0.5
        assert bten.segment_reduce(halves, "mean", lengths=tensor([count])).item() == 0.5


_X, _I, _BAD, _ONE = ones(3, 9), tensor([0, 1, 2]), tensor([0, 3, 1]), tensor([0])
_OWN = {"unlike_aten": True}

# fmt: off
_REFUSALS = [
    refusal("src", IndexError, "gather_reduce", _X, _BAD, _I, 3, says=["position 1 of src"]),
    refusal("dst", IndexError, "gather_reduce", _X, _I, -_I, 3, says=["position 1 of dst"], **_OWN),
    refusal("long dst", IndexError, "gather_reduce", _X, _I.repeat(200), _I.repeat(200), 2,
            says=["position 2 of dst"], **_OWN),
    refusal("no columns", IndexError, "gather_reduce", ones(3, 0), _I, _BAD, 3, **_OWN),
    refusal("edge counts", RuntimeError, "gather_reduce", _X, _I, _ONE, 3, **_OWN),
    refusal("weight", RuntimeError, "gather_reduce", _X, _I, _I, 3, ones(3, 2), says=["weight"]),
    refusal("name", RuntimeError, "gather_reduce", _X, _I, _I, 3, None, "prod", **_OWN),
    refusal("float index", RuntimeError, "gather_reduce", _X, ones(3), _I, 3, says=["src"]),
    refusal("index", IndexError, "gather_dot", _X, _I, _X, _BAD, says=["position 1 of b_index"]),
    refusal("widths", RuntimeError, "gather_dot", _X, _I, ones(3, 2), _I),
    refusal("index", IndexError, "scatter_softmax", _X, _BAD, 3, says=["position 1"], **_OWN),
    refusal("integers", NotImplementedError, "scatter_softmax", _I, _I, 3, **_OWN),
    refusal("rows", RuntimeError, "scatter_reduce_.two", _X, 0, _BAD[:, None].expand(3, 9), _X * 2,
            "amax", says=["position 1"]),
    refusal("elements", RuntimeError, "scatter_reduce_.two", ones(3), 0, _BAD, ones(3), "amin",
            says=["position 1"]),
    refusal("index", RuntimeError, "embedding_bag", _X, _BAD, _ONE, says=["position 1 of indices"]),
    refusal("first offset", RuntimeError, "embedding_bag", _X, _I, _I[1:], says=["offsets[0]"]),
    refusal("falling offsets", RuntimeError, "embedding_bag", _X, _I, _BAD,
            says=["position 2 of offsets"], **_OWN),
    refusal("short lengths", RuntimeError, "segment_reduce", _X, "sum", {"lengths": _I[:2]},
            says=["sum to 3"]),
    refusal("long lengths", RuntimeError, "segment_reduce", _X, "sum",
            {"lengths": _BAD, "unsafe": True}, says=["at most 3"], **_OWN),
    refusal("negative length", RuntimeError, "segment_reduce", _X, "sum", {"lengths": 2 - _BAD},
            says=["position 1 of lengths"]),
    refusal("falling offsets", RuntimeError, "segment_reduce", _X, "sum", {"offsets": _BAD},
            says=["position 2 of offsets"], **_OWN),
]
# fmt: on


@pytest.mark.parametrize(("call", "error", "says", "unlike_aten"), _REFUSALS)
def test_refusals(call, error, says, unlike_aten):
    assert_refused_like_aten(call, error, says, unlike_aten)
