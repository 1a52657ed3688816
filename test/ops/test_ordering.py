"""The rules of order, against values written out: NaN, ties, zeros and numbers out of range."""

import math

import pytest
import torch
from torch import inf, nan, tensor

import bten
from bten._check.call import Call
from bten._dtypes import FLOAT8, FLOATS, INTEGERS, REALS, dtype_name
from bten._torch_compat import behaviours
from harness.call_paths import reaching_bten
from harness.refusal import assert_refused, assert_refused_like_aten, refusal
from harness.verify import assert_same

every_float = pytest.mark.parametrize("dtype", FLOATS, ids=dtype_name)


@pytest.fixture(params=["direct", "drop-in"])
def library(request):
    """Both have functions of these names and arguments."""
    if request.param == "direct":
        yield bten
        return
    with reaching_bten():
        yield torch


@pytest.fixture
def on(device):
    return lambda values, dtype=None: tensor(values, device=device.holds_tensors_on).to(dtype)


@every_float
def test_nan_sorts_last_among_slices(library, on, dtype):
    rows = on([[3], [nan], [1], [3], [1]], dtype)
    values, inverse, counts = library.unique(rows, dim=0, return_inverse=True, return_counts=True)
    assert_same(values, on([[1], [3], [nan]], dtype))
    assert (inverse.tolist(), counts.tolist()) == ([1, 2, 0, 1, 0], [2, 2, 1])


@every_float
def test_nan_sorts_last_in_a_search(library, on, dtype):
    sequence = on([10, 20, nan, nan, nan], dtype)
    assert library.searchsorted(sequence, on([5, 15, 25, nan], dtype)).tolist() == [0, 1, 2, 2]
    assert library.bucketize(on([20, nan], dtype), sequence, right=True).tolist() == [2, 5]


@every_float
def test_nan_of_either_sign_is_the_greatest(library, on, dtype):
    x = on([1, -nan, -2, nan, 4], dtype)
    assert library.argsort(x).tolist() == [2, 0, 4, 1, 3]
    assert library.sort(x, descending=True).indices.tolist() == [1, 3, 4, 0, 2]
    assert library.topk(x, 2, largest=False).indices.tolist() == [2, 0]


@every_float
def test_no_nan_equals_another(library, on, dtype):
    values, counts = library.unique(on([nan, 1, nan, 1], dtype), return_counts=True)
    assert_same(values, on([1, nan, nan], dtype))
    assert counts.tolist() == [2, 1, 1]


@pytest.mark.parametrize("dtype", REALS, ids=dtype_name)
@pytest.mark.parametrize("length", [6, 600, 6000])
def test_ties_go_to_the_lowest_index(library, on, dtype, length):
    x = on([0, 1] * (length // 2), dtype)
    zeros, ones = [*range(0, length, 2)], [*range(1, length, 2)]
    assert library.sort(x, stable=False).indices.tolist() == zeros + ones
    assert library.sort(x, descending=True).indices.tolist() == ones + zeros
    assert library.topk(x, 3, sorted=False).indices.tolist() == ones[:3]
    assert library.topk(x, 3, largest=False).indices.tolist() == zeros[:3]
    assert (library.argmax(x).item(), library.argmin(x).item()) == (1, 0)
    assert library.max(x, 0).indices.item() == 1


@pytest.mark.parametrize("first", [0.0, -0.0])
@pytest.mark.parametrize("copies", [1, 3000])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64], ids=dtype_name)
def test_zeros_tie_and_keep_their_signs(on, first, copies, dtype):
    x = on([1, first, -first] * copies, dtype)
    assert_same(bten.sort(x).values[:2], x[1:3])
    assert_same(bten.unique(x), on([first, 1], dtype))
    assert_same(bten.maximum(x[1:2], x[2:3]), on([0.0], dtype))
    assert_same(bten.minimum(x[1:2], x[2:3]), on([-0.0], dtype))
    assert_same(bten.clamp(x, 0, 1), x)


def test_a_sort_keeps_the_payload_of_a_nan():
    bits = tensor([0x7FC00001, 0x3F800000, -0x3FFFFE], dtype=torch.int32).repeat(15_000)
    values, order = bten.sort(bits.view(torch.float32))
    assert torch.equal(values.view(torch.int32), bits[order])


def test_a_number_outside_uint8_keeps_its_value(library, on):
    assert library.eq(on([156], torch.uint8), -100).tolist() == [False]
    assert library.clamp(on([0, 7, 200], torch.uint8), -5, 100).tolist() == [0, 7, 100]


@pytest.mark.parametrize("dtype", INTEGERS, ids=dtype_name)
def test_a_number_outside_any_integer_dtype_keeps_its_value(library, dtype):
    low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    x = tensor([low, 1, high], dtype=dtype)
    for number in {max(low - 1, -(2**63)), low, high, min(high + 1, 2**64 - 1)}:
        for name in ("eq", "ne", "lt", "le", "gt", "ge"):
            want = [getattr(each, f"__{name}__")(number) for each in x.tolist()]
            assert getattr(library, name)(x, number).tolist() == want
        assert library.searchsorted(x, number) == sum(each < number for each in x.tolist())
        bounded = library.clamp_min if number <= low else library.clamp_max
        assert_same(bounded(x, number), x)


@pytest.mark.parametrize("bounds", [(256, None), (None, -1), (300, 400), (-9, -2)])
def test_a_bound_that_cannot_be_the_result_is_refused(bounds):
    x = torch.ones(3, dtype=torch.uint8)
    assert_refused(Call("clamp_", (x, *bounds)), RuntimeError, ["without overflow"])


@pytest.mark.parametrize("dtype", FLOAT8, ids=dtype_name)
def test_float8_is_ordered_beside_a_number_that_it_cannot_hold(library, on, dtype):
    largest = torch.finfo(dtype).max
    x = on([-largest, 0.3, largest], dtype)
    assert library.lt(x, 1e6).all() and library.gt(x, -1e6).all()
    assert library.gt(x, 0.3).tolist() == [False, True, True]  # it holds 0.3125
    assert_same(library.clamp(x, -1e6, 1e6), x)
    assert library.searchsorted(x, 1e6) == 3


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, *FLOAT8], ids=dtype_name)
def test_cumsum_of_narrow_floats_adds_in_float32(library, on, dtype):
    assert library.cumsum(on([1] * 224, dtype), 0)[-1].item() == 224


def test_cumsum_of_float32_adds_in_float64_on_the_cpu(library):
    assert library.cumsum(tensor([2.0**24, 1, 1]), 0).tolist() == [2**24, 2**24, 2**24 + 2]


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128], ids=dtype_name)
def test_the_modulus_is_right_at_every_magnitude(device, dtype):
    limits = torch.finfo(dtype)
    lowest, highest = (math.frexp(x)[1] for x in (limits.tiny * limits.eps, limits.max))
    scales = tensor([2.0**power for power in range(lowest, highest - 3)], dtype=torch.float64)
    got = bten.abs(
        tensor(
            [*(scales * (3 - 4j)).tolist(), complex(nan, -inf), 0j],
            dtype=dtype,
            device=device.holds_tensors_on,
        )
    )
    assert got.tolist() == [*(scales * 5).tolist(), inf, 0]


def test_a_comparison_in_place_cuts_the_gradient():
    x = tensor([1.0, -2.0], requires_grad=True)
    (bten.gt_(x * 3, 0) + x).sum().backward()
    assert x.grad.tolist() == [1, 1]
    assert bten.gt(x, 0, out=torch.empty(2)).tolist() == [1, 0]


def test_the_first_of_equals_has_the_gradient_of_unique():
    x = tensor([3.0, 1, 3, 3, 2], requires_grad=True)
    assert torch.autograd.grad(bten.unique(x), x, tensor([10.0, 20, 30]))[0].tolist() == [
        30,
        10,
        0,
        0,
        20,
    ]


_X, _COMPLEX, _IDS = torch.arange(6.0).view(2, 3), tensor([1j, 2]), tensor([1, 0, 2])
_UNRANKED = TypeError if behaviours()["RANKING_COMPLEX_IS_TYPE_ERROR"] else RuntimeError
# fmt: off
REFUSALS = [
    *(refusal("complex", RuntimeError, op, _COMPLEX, *rest, says=["no order"]) for op, *rest in (
        ("lt.Scalar", 1), ("clamp", 0), ("clamp_min.Tensor", _COMPLEX),
        ("searchsorted.Tensor", _COMPLEX))),
    *(refusal("complex", _UNRANKED, op, _COMPLEX, *rest, says=["no order"]) for op, *rest in (
        ("sort",), ("topk", 1), ("argmax",), ("max.dim", 0), ("maximum", _COMPLEX))),
    refusal("dim", IndexError, "sort", _X, 2),
    refusal("dim", IndexError, "cumsum", _X, -3),
    refusal("dim", IndexError, "unique_dim", _X, 2),
    refusal("k too large", RuntimeError, "topk", _X, 4, says=[4, 3]),
    refusal("negative k", RuntimeError, "topk", _X, -1),
    refusal("no elements", IndexError, "argmin", _X[:0]),
    refusal("empty slices", RuntimeError, "unique_dim", _X[:0], 1),
    refusal("bools", RuntimeError, "neg", _X > 0),
    refusal("complex", RuntimeError, "abs_", _COMPLEX),
    refusal("no bounds", RuntimeError, "clamp", _X, None, None),
    refusal("a fraction", RuntimeError, "clamp_", _IDS, 0.5),
    refusal("another dtype", RuntimeError, "cumsum_", _X, 0, {"dtype": torch.float64}),
    refusal("other rows", RuntimeError, "searchsorted.Tensor", _X, _X.t(),
            says=["[2, 3]", "[3, 2]"]),
    refusal("side", RuntimeError, "searchsorted.Tensor", _X, _X, {"side": "up"}, says=["up"]),
    refusal("both sides", RuntimeError, "searchsorted.Tensor", _X, _X,
            {"side": "left", "right": True}),
    refusal("sorter", RuntimeError, "searchsorted.Tensor", _X[0], _X, {"sorter": _IDS + 1},
            says=[3]),
    refusal("a matrix", RuntimeError, "bucketize.Tensor", _X, _X),
    refusal("negative", RuntimeError, "bincount", _IDS - 1, says=[-1]),
    refusal("floats", RuntimeError, "bincount", _X[0]),
    refusal("past int64", RuntimeError, "bincount", tensor([2**63 - 1])),
    refusal("weights", RuntimeError, "bincount", _IDS, _X),
    refusal("negative", RuntimeError, "repeat_interleave.Tensor", _IDS - 1, says=["negative", -1]),
    refusal("size", RuntimeError, "repeat_interleave.Tensor", _IDS, {"output_size": 4},
            says=[4, 3]),
    refusal("count", RuntimeError, "repeat_interleave.self_Tensor", _X, _IDS, 0),
    refusal("negative", RuntimeError, "repeat_interleave.self_int", _X, -1),
]
# fmt: on


@pytest.mark.parametrize(("call", "error", "says", "unlike_aten"), REFUSALS)
def test_refusals(call, error, says, unlike_aten):
    assert_refused_like_aten(call, error, says, unlike_aten)


def test_repeats_that_add_up_past_int64_are_refused():
    assert_refused(
        Call("repeat_interleave.Tensor", (tensor([2**62] * 4),)), RuntimeError, ["int64"]
    )
