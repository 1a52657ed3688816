"""Scratch memory, huge pages, high ranks, long lists, vast sizes, and unsupported tensors."""

import json
import sys
from pathlib import Path

import pytest
import torch

import bten
from bten._check.call import Call
from harness import child
from harness.verify import assert_same


@pytest.mark.deselect_if(sys.platform != "linux", reason="reads /proc")
def test_scratch_memory_follows_the_work_not_the_tensor():
    # A fixed threshold stops glibc from keeping the warm-up calls' blocks for reuse.
    printed = child.output_of("-m", "harness.peak_memory", MALLOC_MMAP_THRESHOLD_="65536")
    growth = json.loads(printed)
    assert growth.pop("control") > 30
    assert {name: mib for name, mib in growth.items() if mib >= 2} == {}


def test_rank_64(device):
    """Ten dimensions that cannot be merged, among 54 of size one."""
    shape = [2 if dim % 7 == 0 else 1 for dim in range(64)]
    compact = torch.arange(1024.0, device=device.holds_tensors_on).view([2] * 10)
    compact = compact.permute(list(reversed(range(10))))
    x, index = compact.view(shape), torch.tensor([1, 0, 1], device=compact.device)
    mask = compact % 3 == 0
    pairs = [
        (bten.flip(x, [0, 63]), compact.flip(0, 9)),
        (bten.index(x, [None] * 63 + [index]), compact[..., index]),
        (bten.take(x, index), compact.take(index)),
        (bten.masked_select(x, mask.view(shape)), compact[mask]),
        (bten.masked_fill(x, mask.view(shape), -1), compact.masked_fill(mask, -1)),
        (bten.index_fill(x, 7, index[:1], -1), compact.index_fill(1, index[:1], -1)),
        (bten.add(x, x.contiguous()), compact * 2),
        (bten.sum(x, [0, 14, 63]), compact.sum((0, 2, 9))),
        (bten.cat([x, x], 63), torch.cat([compact, compact], 9)),
    ]
    for got, want in pairs:
        assert_same(got.squeeze(), want)


def _at_rank_64(tensor):
    return tensor.view(*[1] * (64 - tensor.dim()), *tensor.shape)


def test_writers_and_products_at_rank_64(device):
    with torch.device(device.holds_tensors_on):
        x, rows = torch.arange(12).view(3, 4), torch.tensor([2, 0, 1])
    mask, index = x % 3 == 0, x % 4
    high, high_mask, high_index = map(_at_rank_64, (x, mask, index))
    zeros = [torch.zeros_like(rows)] * 62
    pairs = [
        (bten.index_put(high, [*zeros, rows], x, True), x.index_add(0, rows, x)),
        (bten.index_copy(high, 62, rows, high), x.index_copy(0, rows, x)),
        (bten.index_add(high, 62, rows, high), x.index_add(0, rows, x)),
        (bten.put(high, rows, rows), x.put(rows, rows)),
        (bten.gather(high, 63, high_index), x.gather(1, index)),
        (bten.scatter_add(high, 63, high_index, high), x.scatter_add(1, index, x)),
        (bten.masked_scatter(high, high_mask, high), x.masked_scatter(mask, x)),
        (bten.nonzero(high_mask)[:, 62:], mask.nonzero()),
        (bten.matmul(high, high.mT), (x[:, None] * x).sum(2)),
        (bten.flatten(high.mT), x.t().flatten()),
    ]
    for got, want in pairs:
        assert_same(got.squeeze(), want)


@pytest.mark.parametrize(
    "function",
    [bten.sum, lambda x: bten.flip(x, [0]), lambda x: torch.ops.bten.all.dims(x, [])],
    ids=["sum", "flip", "all"],
)
def test_a_list_of_dimensions_stops_at_rank_64(function):
    with pytest.raises(RuntimeError, match="up to 64 dims"):
        function(torch.ones([1] * 65))


@pytest.mark.parametrize("dim", [0, 1])
@pytest.mark.parametrize("mixed", [False, True], ids=["alike", "mixed"])
def test_cat_of_10_000_inputs(dim, mixed):
    whole = torch.arange(60_000.0).view(-1, 3).movedim(0, dim).contiguous()
    pieces = list(whole.split([1, 3, 0, 4] * 2500, dim))
    if mixed:
        pieces[::7] = [piece.int().mT.contiguous().mT for piece in pieces[::7]]
    assert_same(bten.cat(pieces, dim), whole)
    with bten.enabled():
        assert_same(torch.cat(pieces, dim), whole)


def test_gradient_of_a_cat_of_10_000_inputs():
    leaves = [torch.zeros(1, requires_grad=True) for _ in range(10_000)]
    weights = torch.arange(10_000.0)
    assert_same(torch.cat(torch.autograd.grad(bten.cat(leaves), leaves, weights)), weights)


def _vast(*shape, dtype=torch.uint8):
    return torch.ones((), dtype=dtype).expand(shape)


_OVERFLOWS, _NO_MEMORY = "overflow", "can't allocate memory"
TOO_LARGE = [
    (Call("cat", ([_vast(2**62)] * 2,)), _OVERFLOWS),
    (Call("cat", ([_vast(2**62)] * 4,)), _OVERFLOWS),  # would wrap to an empty result
    (Call("cat", ([_vast(0, 2**62)] * 5, 1)), _OVERFLOWS),
    (Call("empty.memory_format", ([3, 2**31, 2**32],)), _OVERFLOWS),
    (Call("empty.memory_format", ([0, 2**32, 2**32],)), _OVERFLOWS),
    (Call("full", ([2**62], 1.0)), _OVERFLOWS),
    (Call("reshape", (torch.zeros(4), [2**62 + 1, 4, -1])), _OVERFLOWS),
    (Call("flatten.using_ints", (_vast(0, 2**32, 2**32), 1)), _OVERFLOWS),
    (Call("paddle_reshape", (torch.zeros(0, 4), [0, 2**32, 2**32, -1])), _OVERFLOWS),
    (Call("add.Tensor", (_vast(2**32, 1), _vast(2**32))), _OVERFLOWS),
    (Call("add.Tensor", (_vast(2, 1, 2**32), _vast(2**31, 1))), _OVERFLOWS),
    (Call("add.out", (_vast(2**32, 1), _vast(2**32)), {"out": torch.empty(0)}), _OVERFLOWS),
    (Call("exp", (_vast(2**62),)), _OVERFLOWS),
    (Call("index.Tensor", (_vast(2, 2**61), [_vast(8, dtype=torch.long)])), _OVERFLOWS),
    (Call("masked_fill.Scalar", (_vast(2**32, 1), _vast(2**32, dtype=torch.bool), 0)), _OVERFLOWS),
    (Call("matmul", (_vast(2, 2**32, 1), _vast(1, 2**31))), _OVERFLOWS),
    (Call("sum.dim_IntList", (_vast(0, 2**32, 2**32), [0])), _OVERFLOWS),
    (Call("full", ([2**58], True)), _NO_MEMORY),
    (Call("flip", (_vast(2**58), [0])), _NO_MEMORY),
    (Call("cast", (_vast(2**58), torch.int8)), _NO_MEMORY),
    (Call("take", (_vast(2), _vast(2**58, dtype=torch.long))), _NO_MEMORY),
    (Call("index_put", (_vast(2**58), [torch.tensor([0])], _vast())), _NO_MEMORY),
    (Call("masked_select", (_vast(2**58), torch.tensor(True))), _NO_MEMORY),
    (Call("nonzero", (_vast(2**58),)), _NO_MEMORY),
    (Call("sum.dim_IntList", (_vast(2**55, 2), [1])), _NO_MEMORY),
]


@pytest.mark.parametrize(("call", "says"), TOO_LARGE, ids=[call.op for call, _ in TOO_LARGE])
def test_a_result_too_large_is_refused_before_any_work(call, says):
    """A pass over any of these would not end."""
    with pytest.raises(RuntimeError, match=says):
        call.on_bten()()


def test_offsets_past_2_to_the_31(device):
    """Two short rows that lie 2 GiB apart; the pages between them are never touched."""
    gap = 2**31 + 64
    with torch.device(device.holds_tensors_on):
        storage = torch.empty(gap + 70, dtype=torch.uint8)
        near = torch.arange(140, dtype=torch.uint8).view(2, 70)
        rows, last = torch.tensor([1, 0, 1], dtype=torch.int32), torch.tensor([gap + 69])
    far = storage.as_strided((2, 70), (gap, 1)).copy_(near)
    mask = near % 3 == 0

    assert bten.take(storage, last).tolist() == bten.index(storage, [last]).tolist() == [139]
    for read in (
        lambda x: bten.index(x, [rows]),
        lambda x: bten.index(x, [rows, rows]),
        lambda x: bten.take(x, rows + 100),
        lambda x: bten.flip(x, [0, 1]),
        lambda x: bten.masked_select(x, mask),
        lambda x: bten.add(x, x),
        lambda x: bten.sum(x, 0),
        lambda x: bten.cat([x, x], 1),
    ):
        assert_same(read(far), read(near))
    for write in (
        lambda x: bten.index_put_(x, [rows], x.new_ones(()), accumulate=True),
        lambda x: bten.index_fill_(x, 1, rows, 9),
        lambda x: bten.masked_fill_(x, mask, 7),
        lambda x: bten.mul_(x, 3),
    ):
        assert_same(write(far), write(near))
    bten.put_(storage, last, storage.new_full((1,), 42))
    assert far[1, -1].item() == 42


def test_counts_past_2_to_the_31():
    rows = torch.ones(1, 1 << 16, dtype=torch.bool).expand((1 << 15) + 1, -1)
    assert bten.sum(rows).item() == 2**31 + 2**16


UNSUPPORTED = {
    "sparse": lambda: torch.ones(2, 2).to_sparse(),
    "quantized": lambda: torch.quantize_per_tensor(torch.ones(2, 2), 1.0, 0, torch.qint8),
    "nested": lambda: torch.nested.nested_tensor([torch.ones(2), torch.ones(3)]),
    "e8m0": lambda: torch.ones(2, 2).to(torch.float8_e8m0fnu),
}


@pytest.mark.filterwarnings("ignore:.*(prototype|deprecated)")
@pytest.mark.parametrize(
    ("op", "rest"),
    [("flip", ([0],)), ("masked_fill_.Scalar", (torch.tensor(True), 1)), ("exp", ()), ("sum", ())],
)
@pytest.mark.parametrize("kind", UNSUPPORTED)
@pytest.mark.deselect_if(
    lambda kind, op, rest: kind == "e8m0" and op not in ("exp", "sum"), reason="moves take e8m0"
)
def test_unsupported_tensor_is_named_with_the_operator(kind, op, rest):
    call = Call(op, (UNSUPPORTED[kind](), *rest))
    with pytest.raises((RuntimeError, TypeError), match=f"(?i){kind}") as raised:
        call.on_bten()()
    assert call.name in str(raised.value).splitlines()[0]


_PRINT_FLAGS_OF_A_LARGE_RESULT = r"""
import re, bten
result = bten.full([1 << 24], 1.0)
middle = result.data_ptr() + result.nbytes // 2
mapping = r"^(\w+)-(\w+) .*?^VmFlags:(.*?)$"
for start, end, flags in re.findall(mapping, open("/proc/self/smaps").read(), re.M | re.S):
    if int(start, 16) <= middle < int(end, 16):
        print(flags)
"""


@pytest.mark.deselect_if(
    not Path("/sys/kernel/mm/transparent_hugepage").exists(), reason="no transparent huge pages"
)
@pytest.mark.parametrize(("setting", "advised"), [("1", True), ("0", False)])
def test_large_results_ask_for_huge_pages_unless_told_not_to(setting, advised):
    flags = child.output_of("-c", _PRINT_FLAGS_OF_A_LARGE_RESULT, BTEN_HUGE_PAGES=setting).split()
    assert "wr" in flags
    assert ("hg" in flags) == advised
