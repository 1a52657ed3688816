"""Where bten differs from aten on purpose. The oracles are NumPy and exact arithmetic."""

import math
from fractions import Fraction

import numpy as np
import pytest
import torch
from torch import tensor

import bten
from bten._check.call import Call
from bten._check.oracle import threads
from bten._dtypes import FLOAT8, SIGNED
from harness.operands import Operands
from harness.refusal import assert_refused
from harness.verify import assert_same

NARROW = (torch.float16, torch.bfloat16, *FLOAT8)
STORES = {
    "index_put_": lambda x, i, v: bten.index_put_(x, [i], v),
    "put_": bten.put_,
    "index_copy_": lambda x, i, v: bten.index_copy_(x, 0, i, v),
    "scatter_": lambda x, i, v: bten.scatter_(x, 0, i % len(x), v),
}
ADDS = {
    "index_put_": lambda x, i, v: bten.index_put_(x, [i], v, accumulate=True),
    "put_": lambda x, i, v: bten.put_(x, i, v, accumulate=True),
    "index_add_": lambda x, i, v: bten.index_add_(x, 0, i, v),
    "scatter_add_": lambda x, i, v: bten.scatter_add_(x, 0, i, v),
    "scatter_reduce_": lambda x, i, v: bten.scatter_reduce_(x, 0, i, v, "sum"),
}


@pytest.mark.parametrize("name", STORES)
def test_last_duplicate_wins_on_two_threads(name):
    index, values = Operands(torch.float32).index(500_000, 2_000_000), torch.arange(2e6)
    want = np.zeros(500_000, np.float32)
    want[index.numpy()] = values.numpy()
    with threads(2):
        assert_same(STORES[name](torch.zeros(500_000), index, values), torch.from_numpy(want))


@pytest.mark.parametrize("name", ADDS)
def test_accumulation_runs_in_index_order(name):
    m = Operands(torch.float32)
    index, values = m.index(16, 2_000_000, negative=False), m.finite(2_000_000)
    want = np.zeros(16, np.float32)
    np.add.at(want, index.numpy(), values.numpy())
    with threads(2):
        assert_same(ADDS[name](torch.zeros(16), index, values), torch.from_numpy(want))


@pytest.mark.parametrize("slots", [1, 1_000_000])
@pytest.mark.parametrize("dtype", [*NARROW, torch.complex32])
@pytest.mark.parametrize("name", ADDS)
def test_narrow_floats_accumulate_in_float32(name, dtype, slots, device):
    count = 128 if dtype in FLOAT8 else 4096
    with torch.device(device.holds_tensors_on):
        ones, index = torch.ones(count).to(dtype), torch.zeros(count, dtype=torch.int64)
        total = ADDS[name](torch.zeros(slots).to(dtype), index, ones)
    assert total[0].item() == count


def test_float16_sum_does_not_overflow_on_the_way(device):
    x = tensor([4.0, -4.0], device=device.holds_tensors_on).half().repeat_interleave(32768)
    with threads(2):
        assert bten.sum(x).item() == 0
        assert bten.mean(x).item() == 0
        assert bten.dot(x, x.abs()).item() == 0


def test_float32_reductions_add_in_float64():
    assert bten.mean(tensor([2.0**127, 2.0**127])).item() == 2.0**127
    assert bten.sum(tensor([2.0**127, 2.0**127, -(2.0**127)])).item() == 2.0**127
    cancelling = tensor([2.0**30, 1.0, -(2.0**30)]).repeat_interleave(1000)
    assert bten.sum(cancelling).item() == 1000
    assert bten.dot(cancelling, torch.ones(3000)).item() == 1000
    assert bten.sum(cancelling[:, None].repeat(1, 3), 0).tolist() == [1000] * 3


def test_an_operator_that_raises_has_written_nothing():
    x = torch.zeros(3)
    assert_refused(Call("masked_scatter_", (x, x == 0, tensor([7.0, 8.0]))), RuntimeError)


_EVERYWHERE, _ORDER = torch.ones(4, dtype=torch.bool), torch.arange(4)
OVERLAPPING_WRITES = {
    "masked_scatter_": lambda to, source: bten.masked_scatter_(to, _EVERYWHERE, source),
    "index_put_": lambda to, source: bten.index_put_(to, [_ORDER], source),
    "index_put_ adding": lambda to, source: bten.index_put_(to, [_ORDER], source, True),
    "index_put_ by mask": lambda to, source: bten.index_put_(to, [_EVERYWHERE], source),
    "index_copy_": lambda to, source: bten.index_copy_(to, 0, _ORDER, source),
    "put_": lambda to, source: bten.put_(to, _ORDER, source),
    "index_add_": lambda to, source: bten.index_add_(to, 0, _ORDER, source),
    "scatter_add_": lambda to, source: bten.scatter_add_(to, 0, _ORDER, source),
    "scatter_": lambda to, source: bten.scatter_(to, 0, _ORDER, source),
    "scatter_reduce_": lambda to, source: bten.scatter_reduce_(to, 0, _ORDER, source, "amax"),
    "index_reduce_": lambda to, source: bten.index_reduce_(to, 0, _ORDER, source, "mean"),
    "where out": lambda to, source: bten.where(_EVERYWHERE, source, _ORDER, out=to),
    "target as index": lambda to, source: bten.put_(to, source, _ORDER.flip(0)),
    "target as fill index": lambda to, source: bten.index_fill_(to, 0, source, 3),
    "target as fill value": lambda to, source: bten.masked_fill_(to, _EVERYWHERE, source[1]),
    "add_": bten.add_,
    "mul_ by one element": lambda to, source: bten.mul_(to, source[2]),
    "sub out": lambda to, source: bten.sub(source, _ORDER, alpha=3, out=to),
}


@pytest.mark.parametrize("step", [1, 2])
@pytest.mark.parametrize("name", OVERLAPPING_WRITES)
def test_overlapping_input_is_refused_or_copied_first(name, step):
    write = OVERLAPPING_WRITES[name]
    start = tensor([0, 1, 2, 3, 1]).repeat_interleave(step)
    want, got = start.clone()[::step], start.clone()[::step]
    write(want[1:], want[:4].clone())
    try:
        write(got[1:], got[:4])
    except RuntimeError:
        want = start[::step]
    assert got.tolist() == want.tolist()


def test_mask_that_overlaps_its_target_is_refused_or_copied_first():
    x = torch.arange(300) % 3 != 0
    want = x.clone()
    try:
        bten.masked_fill_(x[1:], x[:-1], False)
        want[1:] &= ~want[:-1].clone()
    except RuntimeError:
        pass
    assert x.tolist() == want.tolist()


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
def test_indices_may_be_int32_and_negative(dtype, device):
    with torch.device(device.holds_tensors_on):
        x, last, seven = torch.zeros(3), tensor([-1], dtype=dtype), tensor([7.0])
        assert bten.take(torch.arange(3), last).tolist() == [2]
    assert bten.index_copy(x, 0, last, seven).tolist() == [0, 0, 7]
    assert bten.put(x, last, seven).tolist() == [0, 0, 7]
    assert bten.index_fill(x, 0, last, 7).tolist() == [0, 0, 7]


@pytest.mark.parametrize("mode", ["trunc", "floor"])
@pytest.mark.parametrize("dtype", SIGNED)
def test_lowest_integer_over_minus_one_wraps(dtype, mode, device):
    x = torch.full((67,), torch.iinfo(dtype).min, dtype=dtype, device=device.holds_tensors_on)
    assert_same(bten.div(x, torch.full_like(x, -1), rounding_mode=mode), x)
    assert_same(bten.div(x, -1, rounding_mode=mode), x)


def test_index_of_only_none_is_a_plain_error():
    assert_refused(Call("index.Tensor", (torch.zeros(3), [None])), (IndexError, RuntimeError))


def test_narrow_arithmetic_is_float32_arithmetic(device):
    with torch.device(device.holds_tensors_on):
        large, small, factor = torch.full((67,), 60000.0).half(), tensor([1e-3]).half(), tensor(1e5)
    assert bten.add(-large, large, alpha=2).tolist() == [60000] * 67
    for product in (bten.mul(small, factor), bten.mul(factor, small), bten.mul(small, 1e5)):
        assert product.tolist() == [100.0625]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_alpha_is_fused(dtype, device):
    b = Operands(dtype, device=device.holds_tensors_on).finite(67)
    alpha = tensor(0.3, dtype=dtype).item()
    rounded = b * alpha
    pairs = zip(b.tolist(), rounded.tolist(), strict=True)
    lost = [float(Fraction(alpha) * Fraction(x) - Fraction(product)) for x, product in pairs]
    assert bten.add(-rounded, b, alpha=alpha).tolist() == lost
    assert bten.sub(rounded, b, alpha=alpha).neg().tolist() == lost


@pytest.mark.parametrize("count", [1, 67])
def test_complex_parts_do_not_poison_each_other(count, device):
    def full(value):
        return torch.full((count,), value, dtype=torch.complex64, device=device.holds_tensors_on)

    infinite, huge = full(complex(math.inf, 0)), full(3e38 + 3e38j)
    assert bten.add(full(1 + 1j), infinite).tolist() == [complex(math.inf, 1)] * count
    assert bten.add(infinite, full(1 + 1j)).tolist() == [complex(math.inf, 1)] * count
    assert bten.sub(full(1 + 1j), infinite).tolist() == [complex(-math.inf, 1)] * count
    assert bten.div(huge, huge).tolist() == [1] * count
    assert bten.mean(infinite).item() == complex(math.inf, 0)


COMBINING_SCATTERS = [bten.scatter_reduce, bten.index_reduce]


@pytest.mark.parametrize("scatter", COMBINING_SCATTERS)
def test_a_mean_counts_in_integers(scatter, device):
    with torch.device(device.holds_tensors_on):
        terms, index = (2 * (torch.arange(800) < 100)).bfloat16(), torch.zeros(800).long()
        mean = scatter(torch.zeros(1).bfloat16(), 0, index, terms, "mean", include_self=False)
    assert mean.tolist() == [0.25]


@pytest.mark.parametrize("dtype", SIGNED)
@pytest.mark.parametrize("scatter", COMBINING_SCATTERS)
def test_scattered_extremes_of_integers_are_signed(scatter, dtype, device):
    with torch.device(device.holds_tensors_on):
        table, index = torch.zeros(2, dtype=dtype), tensor([0, 0, 1, 1])
        terms = tensor([-1, 1, -3, -2], dtype=dtype)
    assert scatter(table, 0, index, terms, "amax", include_self=False).tolist() == [1, -2]
    assert scatter(table, 0, index, terms, "amin", include_self=False).tolist() == [-1, -3]


def _gradients(scatter, table, index, terms, incoming, device, **options):
    with torch.device(device.holds_tensors_on):
        table, terms = (tensor(each, requires_grad=True) for each in (table, terms))
        result = scatter(table, 0, tensor(index), terms, "amax", **options)
        return [x.tolist() for x in torch.autograd.grad(result, (table, terms), tensor(incoming))]


@pytest.mark.parametrize("scatter", COMBINING_SCATTERS)
def test_an_excluded_element_takes_no_share_of_the_gradient(scatter, device):
    call = (scatter, [0.0], [0, 0], [0.0, -3.0], [6.0], device)
    assert _gradients(*call, include_self=False) == [[0], [6, 0]]
    assert _gradients(*call, include_self=True) == [[3], [3, 0]]


def test_a_source_beyond_the_index_gets_no_gradient(device):
    call = (bten.scatter_reduce, [0.0], [0], [5.0, 5.0, 2.0], [8.0], device)
    assert _gradients(*call) == [[0], [8, 0, 0]]


def test_update_scale_out_updates_the_tracker(device):
    with torch.device(device.holds_tensors_on):
        scale, tracker, clean = tensor([100.0]), tensor([0], dtype=torch.int32), tensor([0.0])
    for _ in range(10):
        out = torch.empty_like(scale)
        scale, _ = bten._amp_update_scale(scale, tracker, clean, 2.0, 0.5, 3, out=out)
    assert (scale.item(), tracker.item()) == (800, 1)


@pytest.mark.parametrize("mode", ["trunc", "floor"])
def test_bools_divide_with_rounding(mode, device):
    x = torch.arange(67, device=device.holds_tensors_on) % 3 == 0
    assert_same(bten.div(x, torch.ones_like(x), rounding_mode=mode), x)


@pytest.mark.parametrize("flag", [True, False])
def test_a_0d_mask_adds_a_dimension_as_in_numpy(flag, device):
    x, mask = torch.arange(6.0).view(2, 3), tensor(flag, device=device.holds_tensors_on)
    there = x.to(mask.device)
    assert_same(bten.index(there, [mask]), torch.from_numpy(x.numpy()[flag]))
    assert_same(bten.index(there, [None, mask]), torch.from_numpy(x.numpy()[:, flag]))
    assert_same(bten.index_put(there, [mask], there[0], accumulate=True), x + x[0] * flag)
