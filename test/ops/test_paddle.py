"""Paddle's rules, where they differ from aten's. `make test-paddle` compares with Paddle itself."""

import math

import numpy as np
import pytest
import torch
from torch import tensor

import bten
from bten import paddle
from bten._dtypes import DTYPES, INEXACT

pytestmark = pytest.mark.filterwarnings("ignore:ComplexHalf", "ignore:Casting complex")


def counting(*shape, dtype=torch.float32):
    return torch.arange(1, math.prod(shape) + 1).reshape(shape).to(dtype)


def assert_equal(got, want):
    torch.testing.assert_close(got, want, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize(
    ("name", "operator"),
    [("add", torch.add), ("subtract", torch.sub), ("multiply", torch.mul), ("divide", torch.div)],
)
@pytest.mark.parametrize(
    ("high", "low", "axis", "aligned"),
    [
        ((2, 3, 4), (3,), 1, (1, 3, 1)),
        ((3, 3, 3), (3,), 0, (3, 1, 1)),
        ((3, 3, 3), (3,), -1, (1, 1, 3)),
        ((2, 1, 4, 5), (3, 1), 1, (1, 3, 1, 1)),
        ((2, 3), (), 1, (1, 1)),
        ((2, 3), (2, 1), 0, (2, 1)),
        ((2, 3), (2, 3), 9, (2, 3)),
        ((2, 0, 4), (2,), 0, (2, 1, 1)),
    ],
)
def test_axis_lines_up_the_lower_rank(name, operator, high, low, axis, aligned):
    function, x, y = getattr(paddle, name), counting(*high), counting(*low) + 6
    assert_equal(function(x, y, axis), operator(x, y.view(aligned)))
    assert_equal(function(y, x, axis), operator(y.view(aligned), x))


def int8(*values):
    return tensor(values, dtype=torch.int8)


VALUES = [
    ("divide", (int8(9, -9, -128), int8(-4, -4, -1)), int8(-2, 2, -128)),
    ("divide", (tensor([True, False]), tensor(True)), tensor([True, False])),
    ("cast", (tensor([2j, 0j]), torch.bool), tensor([True, False])),
    ("concat", ([counting(2, 0), counting(2, 1)], -1), counting(2, 1)),
    ("dot", (counting(2, 3), counting(2, 3)), tensor([14.0, 77.0])),
    ("dot", (tensor([[1j]]), tensor([[1j]])), tensor([-1 + 0j])),
    ("dot", (counting(3, 0), counting(3, 0)), torch.zeros(3)),
    ("dot", (counting(0), counting(0)), tensor(0.0)),
    ("matmul", (counting(2, 1), counting(2, 2), True, True), tensor([[5.0, 11.0]])),
    ("matmul", (counting(2), counting(2), True, True), tensor(5.0)),
    ("matmul", (tensor([[1j]]), tensor([[1j]]), True), tensor([[-1 + 0j]])),
    ("flatten", (counting(2, 3, 4), -2), counting(2, 12)),
    ("flatten", (counting(),), counting(1)),
    ("reshape", (counting(2, 3, 4), [-1, 0, 2]), counting(4, 3, 2)),
    ("reshape", (counting(1, 1), []), counting()),
    ("reshape", (counting(3, 0), [0, 7, 0]), counting(0, 7, 0)),
    ("reshape", (counting(0, 6), [2, 0, -1]), counting(2, 0, 3)),
    ("reshape", (counting(0, 6), [-1, 4]), counting(0, 4)),
    ("full", ([], 3), tensor(3.0)),
    ("full", ([], True), tensor(True)),
    ("full", ([], 2j), tensor(2j, dtype=torch.complex128)),
    ("full", ([1], 300.7, torch.int8), int8(44)),
    ("full", ([], 2**53 + 1, torch.int64), tensor(2**53 + 1)),
    ("full", ([2], 1e6, torch.float16), torch.full([2], math.inf).half()),
    ("full", ([], 2 + 1j, torch.float32), tensor(2.0)),
    ("full_like", (int8(0), -2.9), int8(-2)),
    ("full_like", (tensor(0), 2**53 + 1), tensor(2**53)),
    ("full_like", (int8(0), -math.inf, torch.float32), tensor([-math.inf])),
    ("full_like", (tensor(0j), 1e300), tensor(complex(math.inf, 0))),
    ("full_like", (int8(), 1000), int8()),
    ("mean", (counting(2, 3), -1, True), tensor([[2.0], [5.0]])),
    ("mean", (counting(2, 3), [7], True, True), tensor([[3.5]])),
    ("mean", (int8(-3, -4),), int8(-3)[0]),
    ("mean", (tensor([2**24 + 1]),), tensor(2**24)),
    ("mean", (tensor([True, False]),), tensor(True)),
    ("sum", (counting(2, 3), [], True), tensor([[21.0]])),
    ("sum", (counting(), -1), tensor(1.0)),
    ("sum", (int8(100, 100, 101),), int8(45)[0]),
    ("sum", (tensor([2**30] * 4, dtype=torch.int32),), tensor(2**32)),
    ("sum", (tensor([True, True]),), tensor(2)),
    ("sum", (tensor([1.7, 1.7]), 0, False, False, torch.int8), int8(2)[0]),
    ("scale", (counting(2), 3, 0.5), tensor([3.5, 6.5])),
    ("scale", (counting(2), 3, 0.5, False), tensor([4.5, 7.5])),
    ("scale", (int8(5, -5), 2.9, -1.9), int8(9, -11)),
    ("scale", (tensor([1e-3]).half(), 1e5), tensor([math.inf]).half()),
]


@pytest.mark.parametrize(("name", "arguments", "want"), VALUES)
def test_values(name, arguments, want):
    assert_equal(getattr(paddle, name)(*arguments), want)


ERRORS = [
    ("add", (counting(2), counting(2).double()), "one dtype"),
    ("multiply", (counting(2), tensor(2)), "one dtype"),
    ("add", (counting(2, 3), counting(1, 3), 1), "axis"),
    ("add", (counting(2, 3), counting(3), -2), "axis"),
    ("add", (counting(2, 3), counting(), 2), "axis"),
    ("add", (counting(2, 3, 4), counting(4, 1), 2), "axis"),
    ("add", (counting(2, 3, 4), counting(4, 1)), "broadcast"),
    ("subtract", (tensor(True), tensor(True)), "(?i)bool"),
    ("divide", (counting(2, 2).long(), tensor([1, 0])), "Zero"),
    ("divide", (tensor(True), tensor(False)), "Zero"),
    ("concat", ([],), "at least one"),
    ("concat", ([counting(), counting()],), "0-d"),
    ("concat", ([counting(2, 2), counting(0)],), "rank"),
    ("concat", ([counting(2, 2), counting(0, 3)],), "(?i)size"),
    ("concat", ([counting(1), counting(1).double()],), "one dtype"),
    ("concat", ([counting(0), counting(0)], 1), "out of range"),
    ("dot", (counting(2, 3), counting(1, 3)), "one shape"),
    ("dot", (counting(2, 2, 2), counting(2, 2, 2)), "rank"),
    ("dot", (counting(2, 2), counting(2, 2).double()), "one dtype"),
    ("matmul", (counting(2), counting(2).double()), "dtype"),
    ("matmul", (counting(2, 3), counting(3, 2), True), "matmul"),
    ("flatten", (counting(2, 3), 1, 0), "start"),
    ("reshape", (counting(4), [4, 0]), "0 at index 1"),
    ("reshape", (counting(4), [-1, -1]), "(?i)one"),
    ("reshape", (counting(4), [3, -1]), "invalid"),
    ("reshape", (counting(0, 6), [0, 0, -1]), "infer"),
    ("reshape", (counting(0, 6), [0, 4, -1]), "infer"),
    ("full", ([1], math.nan, torch.int32), "no integer"),
    ("full_like", (int8(0), math.inf), "no integer"),
    ("full_like", (int8(0), 127.5), "range"),
    ("full_like", (int8(0), -1, torch.uint8), "range"),
    ("full_like", (tensor(0), 2**63 - 1), "range"),
    ("full_like", (tensor(True), 2), "range"),
    ("full_like", (counting(1).half(), 65505), "range"),
    ("sum", (counting(2, 3), [0, -2]), "multiple times"),
    ("mean", (counting(2, 3), 2), "out of range"),
]


@pytest.mark.parametrize(("name", "arguments", "message"), ERRORS)
def test_errors(name, arguments, message):
    with pytest.raises((RuntimeError, IndexError), match=message):
        getattr(paddle, name)(*arguments)


# Each takes two 2 by 3 tensors.
ARGUMENTS = {
    "add": lambda x, y: (x, y[:, 0], 0),
    "subtract": lambda x, y: (x[:, 0], y, 0),
    "multiply": lambda x, y: (x, y[0]),
    "divide": lambda x, y: (x, y[:, 1], 0),
    "cast": lambda x, y: (x, torch.complex128),
    "concat": lambda x, y: ([x, y], -1),
    "dot": lambda x, y: (x, y),
    "matmul": lambda x, y: (x, y, True, False),
    "conj": lambda x, y: (x,),
    "flatten": lambda x, y: (x.t(),),
    "reshape": lambda x, y: (x, [0, 1, -1]),
    "empty": lambda x, y: (x.shape, x.dtype, x.device),
    "empty_like": lambda x, y: (x,),
    "full": lambda x, y: (x.shape, 1, x.dtype, x.device),
    "full_like": lambda x, y: (x, 1),
    "mean": lambda x, y: (x, [0], True),
    "sum": lambda x, y: (x, [1]),
    "scale": lambda x, y: (x, 2, 1, False),
}
FACTORIES = ("empty", "empty_like", "full", "full_like")


def call(name, x, y):
    result = getattr(paddle, name)(*ARGUMENTS[name](x, y))
    return result.zero_() if name.startswith("empty") else result


def test_every_operator_is_covered():
    assert sorted(ARGUMENTS) == paddle.__all__


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_agrees_with_a_wide_one(dtype):
    x, y = tensor([[6, 2, 4], [2, 2, 4]]).to(dtype), tensor([[2, 1, 1], [1, 2, 1]]).to(dtype)
    for name in ARGUMENTS.keys() - ({"subtract"} if dtype == torch.bool else set()):
        got, want = call(name, x, y), call(name, x.double(), y.double())
        widens = name == "sum" and dtype in (torch.bool, torch.int32)
        assert got.dtype == (torch.int64 if widens else want.dtype if name == "cast" else dtype)
        if dtype not in INEXACT:
            want = want.real.long()
        assert torch.equal(got.to(torch.complex128), want.to(got.dtype).to(torch.complex128)), name


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128], ids=str)
@pytest.mark.parametrize("name", [name for name in ARGUMENTS if name not in FACTORIES])
def test_gradients(name, dtype):
    torch.manual_seed(0)
    operands = [(torch.rand(2, 3, dtype=dtype) + 1).requires_grad_() for _ in range(2)]
    for check in (torch.autograd.gradcheck, torch.autograd.gradgradcheck):
        assert check(lambda x, y: call(name, x, y), operands, fast_mode=True)


@pytest.mark.parametrize("name", ARGUMENTS)
def test_opcheck(name):
    arguments = ARGUMENTS[name](*(counting(2, 3).requires_grad_() for _ in range(2)))
    arguments = torch.utils._pytree.tree_map_only(
        torch.Tensor, lambda x: x.detach().requires_grad_(), arguments
    )
    # `test_compiles_once_for_all_sizes` traces the operators, and zeroes what `empty` returns.
    checks = ("test_schema", "test_autograd_registration", "test_faketensor")
    torch.library.opcheck(getattr(torch.ops.bten_paddle, name), arguments, test_utils=checks)


def test_compiles_once_for_all_sizes():
    def everything(x, y):
        return [call(name, x, y) for name in ARGUMENTS]

    def outputs_and_gradients(function, shape):
        operands = [counting(*shape).requires_grad_() for _ in range(2)]
        outputs = function(*operands)
        return outputs, torch.autograd.grad(sum(x.abs().sum() for x in outputs), operands)

    compiled = torch.compile(everything, backend="aot_eager", fullgraph=True, dynamic=True)
    for stance, shape in (("default", (2, 3)), ("fail_on_recompile", (5, 4))):
        with torch.compiler.set_stance(stance):
            got = outputs_and_gradients(compiled, shape)
        torch.testing.assert_close(got, outputs_and_gradients(everything, shape))


def test_compiled_fill_values_may_come_from_sizes():
    def fill(x):
        return paddle.full([1], x.shape[0], torch.int8), paddle.full_like(x[:1], x.shape[0] / 2)

    compiled = torch.compile(fill, backend="aot_eager", fullgraph=True, dynamic=True)
    assert_equal(compiled(counting(5)), (int8(5), tensor([2.5])))
    assert_equal(compiled(counting(300)), (int8(44), tensor([150.0])))


@pytest.mark.parametrize("name", ARGUMENTS)
def test_only_reshapes_share_memory(name):
    x = counting(3, 2).t() if name == "flatten" else counting(2, 3)
    shares = call(name, x, counting(2, 3)).data_ptr() == x.data_ptr()
    assert shares == (name in ("flatten", "reshape"))


def test_like_results_are_row_major():
    x = counting(3, 2).t()
    assert paddle.empty_like(x).stride() == paddle.full_like(x, 1).stride() == (3, 1)


def test_default_dtype_is_paddles():
    torch.set_default_dtype(torch.float64)
    try:
        assert paddle.empty([1]).dtype == paddle.full([1], 1.0).dtype == torch.float32
    finally:
        torch.set_default_dtype(torch.float32)


def test_autocast_lowers_matmul_but_not_dot():
    x = counting(2, 2) / 7
    with torch.autocast("cpu", torch.bfloat16):
        product, dots = paddle.matmul(x, x.bfloat16()), paddle.dot(x, x)
    assert_equal(product, bten.matmul(x.bfloat16(), x.bfloat16()))
    assert_equal(dots, paddle.dot(x, x))


@pytest.mark.parametrize("reduce", [paddle.sum, paddle.mean])
def test_a_numpy_zero_is_not_taken_for_no_dims(reduce):
    x = counting(2, 3)
    assert_equal(reduce(x, np.array([0])), reduce(x, 0))
