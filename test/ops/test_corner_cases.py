"""Inputs and transforms that the operator table does not reach."""

import pytest
import torch
from torch import tensor
from torch.autograd import forward_ad
from torch.testing import assert_close

import bten
from bten._torch_compat import behaviours

aten, ops = torch.ops.aten, torch.ops.bten
INF = float("inf")


@pytest.mark.parametrize("varies", [0, 1])
@pytest.mark.parametrize("name", ["mul", "div", "dot"])
def test_a_constant_operand_adds_nothing_to_the_tangent(name, varies):
    operands = [tensor([2.0, 2.0]), tensor([2.0, 2.0])]
    operands[varies] = tensor([INF, 1.0])

    def tangent(namespace):
        def f(x):
            return getattr(namespace, name)(*operands[:varies], x, *operands[varies + 1 :])

        return torch.func.jvp(f, (operands[varies],), (torch.ones(2),))[1]

    assert tangent(ops).isfinite().all()
    assert_close(tangent(ops), tangent(aten))


@pytest.mark.parametrize("name", ["exp_", "log_", "tan_", "mul_", "div_"])
def test_the_tangent_of_an_in_place_call_has_a_gradient(name):
    def gradient(namespace):
        x = tensor([0.5, 1.25], requires_grad=True)
        with forward_ad.dual_level():
            dual = forward_ad.make_dual(x, tensor([1.0, 3.0]))
            others = [dual * dual] if name in ("mul_", "div_") else []
            result = getattr(namespace, name)(dual * 1, *others)
            return torch.autograd.grad(forward_ad.unpack_dual(result).tangent.sum(), x)

    assert_close(gradient(ops), gradient(aten))


def test_vmap_reaches_through_views():
    x = torch.arange(24.0).view(2, 3, 4)
    assert torch.equal(torch.vmap(bten.flatten)(x), x.flatten(1))
    assert torch.equal(torch.vmap(lambda m: bten.reshape(m.t(), [-1]))(x), x.mT.flatten(1))


def test_duplicates_in_a_transposed_index_go_in_row_major_order():
    index, values = tensor([[0, 1], [1, 2]]).t(), tensor([[1.0, 2.0], [3.0, 4.0]]).t()
    assert bten.index_put(torch.zeros(3), [index], values).tolist() == [1, 2, 4]
    assert bten.put(torch.zeros(3), index, values).tolist() == [1, 2, 4]


def test_a_row_of_more_bytes_than_int64_counts():
    assert bten.masked_select(torch.zeros(1).expand(2**62), tensor(False)).shape == (0,)


def test_operands_that_broadcast_past_int64_are_refused():
    across, down = (torch.zeros(1, dtype=torch.long).expand(s) for s in ([2**40], [2**40, 1]))
    with pytest.raises(RuntimeError, match="too many elements"):
        bten.index_put_(torch.zeros(2, 2), [across, down], tensor(1.0))
    with pytest.raises(RuntimeError, match="too many elements"):
        bten.masked_select(across, tensor(True).expand(down.shape))


def test_a_zero_tensor_as_an_index():
    zeros = torch._efficientzerotensor(5, dtype=torch.long)
    assert bten.index(tensor([7.0, 8.0, 9.0]), [zeros]).tolist() == [7] * 5


def test_a_zero_divisor_leaves_out_unresized():
    out = torch.empty(0, dtype=torch.long)
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        bten.div(tensor([4, 6]), tensor([2, 0]), rounding_mode="floor", out=out)
    assert out.shape == (0,)
    assert bten.div(tensor([4, -7]), 2, rounding_mode="floor", out=out).tolist() == [2, -4]


def test_the_drop_in_accepts_what_aten_accepts():
    with bten.enabled():
        assert torch.add(1.5, 2.5).dtype == torch.float32
        assert torch.zeros(0, 3).index_add_(0, tensor([0]), torch.zeros(1, 3)).shape == (0, 3)
        assert torch.sum(torch.zeros(2, 3), 1, out=torch.ones(1).expand(2)).tolist() == [0, 0]


@pytest.mark.deselect_if(not behaviours()["MEAN_GRADIENT_IS_DENSE"], reason="nor can this torch")
def test_the_gradient_of_a_mean_can_be_written_to():
    x = torch.ones(4, requires_grad=True)
    (gradient,) = torch.autograd.grad(bten.mean(x), x)
    assert gradient.mul_(2).tolist() == [0.5] * 4


def test_the_gradient_of_a_transposed_weight_has_its_layout():
    x, weight = torch.arange(6).view(2, 3).half(), torch.ones(4, 3).half().requires_grad_()
    (gradient,) = torch.autograd.grad(bten.matmul(x, weight.t()).sum(), weight)
    assert gradient.is_contiguous()
    assert gradient.tolist() == [[3, 5, 7]] * 4


@pytest.mark.parametrize("dtype", [torch.uint8, torch.uint16, torch.uint32])
def test_a_divisor_wraps_to_the_dividends_dtype(dtype):
    x, span = torch.tensor([9], dtype=dtype), torch.iinfo(dtype).max + 1
    assert bten.div(x, span + 2, rounding_mode="trunc").tolist() == [4]
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        bten.div(x, span, rounding_mode="trunc")


@pytest.mark.deselect_if(behaviours()["FULL_CHECKS_COMPLEX32"], reason="this torch refuses it")
def test_full_of_complex32_overflows_to_infinity():
    assert ops.full([2], 1e5, dtype=torch.complex32).tolist() == [complex(INF, 0)] * 2


def test_index_add_of_nothing_ignores_alpha():
    x, index = torch.ones(2, 3), torch.zeros(0, dtype=torch.int64)
    assert_close(bten.index_add(x, 0, index, x[:0], alpha=1e39), x)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("shape", [(1,), (1, 1), (4,)])
@pytest.mark.parametrize("number", [257, 2049, 131_072])
@pytest.mark.parametrize("size", [1, 4])
def test_a_factor_or_divisor_of_one_element_keeps_its_precision(dtype, shape, number, size):
    x, other = tensor([2048, 0, 2**-10, 1], dtype=dtype)[:size], torch.full(shape, number)
    for name, options in [("mul", {}), ("div", {}), ("div", {"rounding_mode": "floor"})]:
        want = getattr(torch, name)(x, other, **options)
        got = getattr(bten, name)(x, other, **options)
        assert_close(got, want, rtol=0, atol=0, equal_nan=True)


def test_a_masked_mean_of_one_long_row_under_the_drop_in():
    x, mask = torch.full((1, 100_000), 0.5).half(), torch.ones(1, 100_000, dtype=torch.bool)
    with bten.enabled():
        assert (x.sum(1) / mask.sum(1)).item() == pytest.approx(0.5, abs=1e-3)


@pytest.mark.parametrize(
    "call",
    [
        lambda x, out: torch.cat([x[:2], x[2:4]], out=out),
        lambda x, out: torch.gather(x, 0, torch.arange(4), out=out),
        lambda x, out: torch.mean(torch.ones(2, 2, dtype=torch.long), 0, out=out),
        lambda x, out: torch.max(torch.ones(4, 2), 1, out=(out, torch.empty(0).int())),
        lambda x, out: torch.max(torch.ones(4, 2), 1, out=(out, tensor([0]).expand(4))),
        lambda x, out: torch.max(
            torch.ones(4, 2), 1, out=(out, torch.frombuffer(bytearray(8), dtype=torch.long))
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:An output with one or more elements was resized")
def test_a_call_that_the_drop_in_leaves_to_aten_raises_with_out_as_it_was(call):
    x = torch.arange(8.0)
    out = x[1:4]
    with bten.enabled(), pytest.raises(RuntimeError):
        call(x, out)
    assert (x.tolist(), out.tolist()) == (list(range(8)), [1, 2, 3])


def test_a_bound_that_is_a_tensor_is_rounded_whatever_its_rank():
    x, bound = torch.ones(3).to(torch.float8_e4m3fnuz), torch.tensor(-300)
    assert bten.isnan(bten.clamp_min(x, bound)).all()
    assert bten.clamp_min(x, -300).float().tolist() == [1, 1, 1]


def test_the_drop_in_leaves_a_negative_maximum_of_bytes_to_aten():
    x = torch.tensor([0, 7, 255], dtype=torch.uint8)

    def outcome(call):
        try:
            return call().tolist()
        except RuntimeError as error:  # as in torch 2.16
            return str(error)

    for call in (lambda: x.clamp_max(-7), lambda: x.clone().clamp_(1, -7)):
        want = outcome(call)
        with bten.enabled():
            assert outcome(call) == want


def test_the_modulus_resizes_its_out_as_aten_does():
    z = torch.ones(3, 2, dtype=torch.complex64).t()
    assert bten.abs(z, out=torch.empty(0)).stride() == torch.abs(z, out=torch.empty(0)).stride()
