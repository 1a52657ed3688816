"""Bad input to the indexing and mask operators."""

import pytest
import torch
from torch import ones, tensor, zeros

from bten._check.call import Call
from harness.refusal import assert_refused, assert_refused_like_aten, refusal


def _mask(*shape):
    return ones(shape, dtype=torch.bool)


def _overlapping():
    return zeros(1).expand(4)


_FILL, _MASKED_FILL = "index_fill_.int_Scalar", "masked_fill_.Scalar"
_FIRST = tensor([0])
_EITHER = (IndexError, RuntimeError)

# fmt: off
REFUSALS = [
    refusal("past the end", IndexError, "index.Tensor", zeros(4, 13), [None, tensor([0, 27])],
            says=(27, 13)),
    refusal("before the start", IndexError, "index.Tensor", zeros(13), [tensor([-14])],
            says=(-14, 13)),
    refusal("second index", IndexError, "index.Tensor", zeros(40, 13), [tensor([1]), tensor([27])],
            says=(27, 13)),
    refusal("into nothing", IndexError, "index.Tensor", zeros(0), [_FIRST]),
    refusal("0-d input", IndexError, "index.Tensor", zeros(()), [_FIRST]),
    refusal("too many", IndexError, "index.Tensor", zeros(3, 3), [_FIRST] * 3, says=(2, 3)),
    refusal("float index", IndexError, "index.Tensor", zeros(3), [zeros(1)]),
    refusal("int16 index", IndexError, "index.Tensor", zeros(3), [_FIRST.short()]),
    refusal("no broadcast", IndexError, "index.Tensor", zeros(3, 3),
            [_FIRST.repeat(5), _FIRST.repeat(7)], says=(5, 7)),
    refusal("mask shape", IndexError, "index.Tensor", zeros(4, 13), [_mask(4, 11)], says=(11, 13)),
    refusal("mask rank", IndexError, "index.Tensor", zeros(4), [_mask(4, 1)]),
    refusal("only None", (IndexError, RuntimeError), "index.Tensor", zeros(3), [None],
            unlike_aten=True),

    refusal("past the end", IndexError, "index_put_", zeros(13), [tensor([0, 27])], ones(2),
            says=(27, 13)),
    refusal("adding past the end", IndexError, "index_put_", zeros(13, 2), [tensor([0, 27])],
            ones(2, 2), True, says=(27, 13)),
    refusal("functional", IndexError, "index_put", zeros(13), [tensor([27])], ones(1),
            says=(27, 13)),
    refusal("values shape", RuntimeError, "index_put_", zeros(9), [_FIRST.repeat(5)], ones(7),
            says=(5, 7)),
    refusal("values for a mask", RuntimeError, "index_put_", zeros(5), [_mask(5)], ones(7),
            says=(5, 7)),
    refusal("values dtype", RuntimeError, "index_put_", zeros(9), [tensor([0, 1])],
            ones(2).double()),
    refusal("mask shape", IndexError, "index_put_", zeros(13), [_mask(11)], ones(11),
            says=(11, 13)),
    refusal("float index", IndexError, "index_put_", zeros(3), [zeros(1)], ones(1)),
    refusal("0-d input", IndexError, "index_put_", zeros(()), [_FIRST], ones(1)),

    refusal("past the end", IndexError, _FILL, zeros(2, 13), 1, tensor([0, 27]), 1, says=(27, 13)),
    refusal("before the start", IndexError, _FILL, zeros(13), 0, tensor([0, -14]), 1,
            says=(-14, 13)),
    refusal("dim", IndexError, _FILL, zeros(2, 2), 5, _FIRST, 1, says=(5,)),
    refusal("matrix index", RuntimeError, _FILL, zeros(3), 0, _FIRST[None], 1),
    refusal("float index", IndexError, _FILL, zeros(3), 0, zeros(1), 1),
    refusal("into nothing", RuntimeError, _FILL, zeros(0), 0, _FIRST, 1),
    refusal("value overflows", RuntimeError, _FILL, zeros(3).byte(), 0, _FIRST, 300, says=(300,)),
    refusal("complex value", RuntimeError, _FILL, zeros(3), 0, _FIRST, 1j),
    refusal("vector value", RuntimeError, "index_fill_.int_Tensor", zeros(3), 0, _FIRST, ones(2)),

    refusal("past the end", IndexError, "index_copy_", zeros(13), 0, tensor([0, 27]), ones(2),
            says=(27, 13)),
    refusal("before the start", IndexError, "index_copy_", zeros(13), 0, tensor([0, -14]), ones(2),
            says=(-14, 13)),
    refusal("dim", IndexError, "index_copy_", zeros(3), -4, _FIRST, ones(1), says=(-4,)),
    refusal("source count", IndexError, "index_copy_", zeros(9), 0, _FIRST.repeat(5), ones(7),
            says=(5, 7)),
    refusal("slice shape", RuntimeError, "index_copy_", zeros(2, 5), 0, _FIRST, ones(1, 7),
            says=(5, 7)),
    refusal("source rank", IndexError, "index_copy_", zeros(2, 5), 0, _FIRST, ones(1)),
    refusal("matrix index", IndexError, "index_copy_", zeros(3), 0, _FIRST[None], ones(1)),
    refusal("float index", RuntimeError, "index_copy_", zeros(3), 0, zeros(1), ones(1)),
    refusal("source dtype", RuntimeError, "index_copy_", zeros(3), 0, _FIRST, ones(1).double()),
    refusal("expanded", RuntimeError, "index_copy_", _overlapping(), 0, _FIRST, ones(1)),

    refusal("past the end", IndexError, "put_", zeros(3, 5), tensor([0, 27]), ones(2),
            says=(27, 15)),
    refusal("adding before the start", IndexError, "put_", zeros(3, 5), tensor([0, -16]), ones(2),
            True, says=(-16, 15)),
    refusal("source count", IndexError, "put_", zeros(9), _FIRST.repeat(5), ones(7), says=(5, 7)),
    refusal("source dtype", RuntimeError, "put_", zeros(3), _FIRST, ones(1).double()),
    refusal("float index", RuntimeError, "put_", zeros(3), zeros(1), ones(1)),
    refusal("into nothing", IndexError, "put_", zeros(0), _FIRST, ones(1)),
    refusal("expanded", RuntimeError, "put_", _overlapping(), _FIRST, ones(1)),

    refusal("past the end", IndexError, "take", zeros(3, 5), tensor([27]), says=(27, 15)),
    refusal("from nothing", IndexError, "take", zeros(3, 0), _FIRST),
    refusal("int16 index", RuntimeError, "take", zeros(3), _FIRST.short()),
    refusal("dim", IndexError, "flip", zeros(2, 2), [7], says=(7,)),
    refusal("repeated dim", RuntimeError, "flip", zeros(2, 2), [1, -1]),

    refusal("float mask", RuntimeError, "masked_select", zeros(3), ones(3)),
    refusal("uint8 mask", RuntimeError, "masked_select", zeros(3), ones(3).byte()),
    refusal("no broadcast", RuntimeError, "masked_select", zeros(5), _mask(7), says=(5, 7)),
    refusal("uint8 mask", RuntimeError, _MASKED_FILL, zeros(3), ones(3).byte(), 1),
    refusal("no broadcast", RuntimeError, _MASKED_FILL, zeros(5), _mask(7), 1, says=(5, 7)),
    refusal("mask is larger", RuntimeError, _MASKED_FILL, zeros(5), _mask(2, 5), 1),
    refusal("value overflows", RuntimeError, _MASKED_FILL, zeros(3).half(), _mask(3), 1e9),
    refusal("vector value", RuntimeError, "masked_fill_.Tensor", zeros(3), _mask(3), ones(3)),
    refusal("short source", RuntimeError, "masked_scatter_", zeros(13), _mask(13), ones(11),
            says=(11, 13)),
    refusal("short source by row", RuntimeError, "masked_scatter_", zeros(3, 5), _mask(3, 1),
            ones(14), says=(14, 15)),
    refusal("source dtype", RuntimeError, "masked_scatter_", zeros(3), _mask(3), ones(3).double()),
    refusal("float mask", RuntimeError, "masked_scatter_", zeros(3), ones(3), ones(3)),
    refusal("mask is larger", RuntimeError, "masked_scatter_", zeros(5), _mask(2, 5), ones(10)),
    refusal("expanded", RuntimeError, "masked_scatter_", _overlapping(), _mask(4), ones(4)),

    # aten's error for a bad index is one or the other, by layout.
    refusal("past the end", _EITHER, "index_select", zeros(2, 13), 1, tensor([0, 27]),
            says=(27, 13)),
    refusal("negative", _EITHER, "index_select", zeros(13), 0, tensor([0, -1]), says=(-1, 13)),
    refusal("0-d input", _EITHER, "index_select", zeros(()), 0, tensor([1])),
    refusal("from nothing", _EITHER, "index_select", zeros(0, 2), 0, _FIRST),
    refusal("from an empty vector", IndexError, "index_select", zeros(0), 0, _FIRST),
    refusal("dim", IndexError, "index_select", zeros(3), 7, _FIRST, says=(7,)),
    refusal("matrix index", IndexError, "index_select", zeros(3), 0, _FIRST[None]),
    refusal("float index", RuntimeError, "index_select", zeros(3), 0, zeros(1)),

    refusal("past the end", _EITHER, "index_add_", zeros(13), 0, tensor([0, 27]), ones(2),
            says=(27, 13)),
    refusal("negative", _EITHER, "index_add_", zeros(13, 2), 0, tensor([0, -1]), ones(2, 2),
            says=(-1, 13)),
    refusal("complex32", IndexError, "index_add_", zeros(3, 2).chalf(), 0, tensor([27]),
            ones(1, 2).chalf(), says=(27,)),
    refusal("into nothing", _EITHER, "index_add", zeros(0, 2), 0, tensor([5]), ones(1, 2),
            unlike_aten=True),
    refusal("dim", IndexError, "index_add", zeros(3), 7, _FIRST, ones(1), says=(7,)),
    refusal("matrix index", IndexError, "index_add_", zeros(3), 0, _FIRST[None], ones(1)),
    refusal("float index", RuntimeError, "index_add_", zeros(3), 0, zeros(1), ones(1)),
    refusal("source count", RuntimeError, "index_add_", zeros(9), 0, _FIRST.repeat(5), ones(7),
            says=(5, 7)),
    refusal("slice shape", RuntimeError, "index_add_", zeros(2, 5), 0, _FIRST, ones(1, 7),
            says=(5, 7)),
    refusal("source dtype", RuntimeError, "index_add_", zeros(3), 0, _FIRST, ones(1).double()),
    refusal("complex alpha", RuntimeError, "index_add_", zeros(3), 0, _FIRST, ones(1),
            {"alpha": 1j}),
    refusal("expanded", RuntimeError, "index_add_", _overlapping(), 0, _FIRST, ones(1)),

    refusal("past the end", RuntimeError, "gather", zeros(2, 13), 1, tensor([[0], [27]]),
            says=(27, 13)),
    refusal("negative", RuntimeError, "gather", zeros(13), 0, tensor([0, -1]), says=(-1, 13)),
    refusal("from nothing", RuntimeError, "gather", zeros(0), 0, _FIRST),
    refusal("dim", IndexError, "gather", zeros(3), 7, _FIRST, says=(7,)),
    refusal("index rank", RuntimeError, "gather", zeros(3, 3), 0, _FIRST),
    refusal("index is wider", RuntimeError, "gather", zeros(2, 5), 0, _FIRST.repeat(1, 7),
            says=(5, 7)),
    refusal("int16 index", RuntimeError, "gather", zeros(3), 0, _FIRST.short()),

    refusal("past the end", RuntimeError, "scatter_add_", zeros(13), 0, tensor([0, 27]), ones(2),
            says=(27, 13)),
    refusal("negative row", RuntimeError, "scatter_add_", zeros(13, 20), 0,
            tensor([[0], [-1]]).expand(2, 20), ones(2, 20), says=(-1, 13)),
    refusal("dim", IndexError, "scatter_add", zeros(3), 7, _FIRST, ones(1), says=(7,)),
    refusal("index rank", RuntimeError, "scatter_add_", zeros(3, 3), 0, _FIRST, ones(1)),
    refusal("index is wider", RuntimeError, "scatter_add_", zeros(2, 5), 0, _FIRST.repeat(1, 7),
            ones(1, 7), says=(5, 7)),
    refusal("short source", RuntimeError, "scatter_add_", zeros(9), 0, _FIRST.repeat(7), ones(5),
            says=(5, 7)),
    refusal("source dtype", RuntimeError, "scatter_add_", zeros(3), 0, _FIRST, ones(1).double()),
    refusal("float index", RuntimeError, "scatter_add_", zeros(3), 0, zeros(1), ones(1)),
    refusal("expanded", RuntimeError, "scatter_add_", _overlapping(), 0, _FIRST, ones(1)),
]

# Each writes or reads a vector of 13 elements, or 13 rows, at `index`.
INDEXERS = {
    "index": lambda i: Call("index.Tensor", (zeros(13), [i])),
    "index rows": lambda i: Call("index.Tensor", (zeros(13, 5), [i])),
    "index pairs": lambda i: Call("index.Tensor", (zeros(99, 13), [torch.zeros_like(i), i])),
    "take": lambda i: Call("take", (zeros(13), i)),
    "index_put_": lambda i: Call("index_put_", (zeros(13), [i], ones(len(i)))),
    "index_put_ adding": lambda i: Call("index_put_", (zeros(13), [i], ones(len(i)), True)),
    "index_put_ adding bfloat16":
        lambda i: Call("index_put_", (zeros(13, 2).bfloat16(), [i], ones(()).bfloat16(), True)),
    "put_": lambda i: Call("put_", (zeros(13), i, ones(len(i)))),
    "index_copy_": lambda i: Call("index_copy_", (zeros(13), 0, i, ones(len(i)))),
    "index_fill_": lambda i: Call(_FILL, (zeros(2, 13), 1, i, 1)),
}
# The same for the operators that refuse negative indices.
STRICT_INDEXERS = {
    "index_select": lambda i: Call("index_select", (zeros(13, 5), 0, i)),
    "index_add_": lambda i: Call("index_add_", (zeros(13, 2), 0, i, ones(len(i), 2))),
    "gather": lambda i: Call("gather", (zeros(13), 0, i)),
    "gather rows": lambda i: Call("gather", (zeros(13, 3), 0, i[:, None].expand(-1, 3))),
    "scatter_add_": lambda i: Call("scatter_add_", (zeros(1, 13), 1, i[None], ones(1, len(i)))),
}
# fmt: on


@pytest.mark.parametrize(("call", "error", "says", "unlike_aten"), REFUSALS)
def test_refuses(call, error, says, unlike_aten):
    assert_refused_like_aten(call, error, says, unlike_aten)


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
@pytest.mark.parametrize("name", INDEXERS | STRICT_INDEXERS)
def test_one_bad_index_is_found_wherever_it_is(name, dtype):
    lowest, error = (-13, IndexError) if name in INDEXERS else (0, _EITHER)
    limits = torch.iinfo(dtype)
    # The last is 1 if it is truncated to half its width.
    bad_values = (13, lowest - 1, limits.max, limits.min, 2 ** (limits.bits // 2) + 1)
    places = [(37, at) for at in range(37)] + [(300_001, at) for at in (0, 170_003, 300_000)]
    for turn, (count, at) in enumerate(places):
        index = (torch.arange(count) % (13 - lowest) + lowest).to(dtype)
        index[at] = bad = bad_values[turn % len(bad_values)]
        assert_refused((INDEXERS | STRICT_INDEXERS)[name](index), error, says=(bad, 13))


@pytest.mark.parametrize(
    ("op", "rest", "want"),
    [("index.Tensor", (), [0, 2]), ("index_put", (tensor([7.0, 8.0]),), [7, 1, 8, 3])],
)
def test_uint8_mask_indexes_with_a_warning(op, rest, want, warned):
    mask = tensor([1, 0, 2, 0], dtype=torch.uint8)
    assert Call(op, (torch.arange(4.0), [mask], *rest)).on_bten()().tolist() == want
    assert "uint8" in warned()


@pytest.mark.parametrize(
    ("op", "rest"),
    [("index_put_", ([_FIRST], ones(1))), (_FILL, (0, _FIRST, 1)), (_MASKED_FILL, (_mask(4), 1))],
)
def test_filling_an_expanded_tensor_warns(op, rest, warned):
    assert Call(op, (_overlapping(), *rest)).on_bten()().tolist() == [1, 1, 1, 1]
    assert "expanded" in warned()
