"""How to draw the calls that compare, sort, search, count and quantise."""

import torch

from bten._check import oracle
from bten._check.call import Call
from bten._dtypes import FLOATS, REALS
from cases.quantization import QUANTIZED, scale_shape
from harness.verify import truth


def _with_tensors(count):
    def arguments(m):
        shape = m.shape()
        first = m.target(shape if m.in_place or m.one_in(2) else m.broadcasting_to(shape))
        return first, *(m.data(m.broadcasting_to(shape), m.other_dtype(4)) for _ in range(count))

    return arguments


def _with_numbers(count):
    return lambda m: (m.target(m.shape()), *(m.number() for _ in range(count)))


def _lacking_a_bound(arguments):
    def draw(m):
        first, *bounds = arguments(m)
        return first, *(None if m.one_in(4) else bound for bound in bounds)

    return draw


def _tied(m, shape):
    """Often only a few distinct values, as they lie or in a new tensor."""
    values = m.data(shape)
    if m.one_in(2) or not values.numel():
        return values
    few = oracle.plain(values).flatten()[: m.integer(1, 4)]
    picks = torch.tensor([m.random.randrange(len(few)) for _ in range(values.numel())])
    return few[picks].view(shape)


def _along(m, *rest):
    shape = m.shape()
    return _tied(m, shape), m.dim(shape), *rest


def _stable_sort(m):
    values, dim = _along(m)
    return values, {"stable": m.one_in(2), "dim": dim, "descending": m.one_in(2)}


def _topk(m):
    values, dim = _along(m)
    length = values.size(dim) if values.dim() else 1
    k = m.pick(min(length, 3), m.integer(0, length + 1))
    return values, k, dim, m.one_in(2), not m.one_in(4)


def _position(m):
    values, dim = _along(m)
    return values, m.pick(dim, None), m.one_in(2)


def _truth(m):
    shape = m.shape()
    return m.pick(m.data(shape), m.mask(shape)), m.pick(m.dims(shape), None), m.one_in(2)


def _flags(m, count):
    return [m.one_in(2) for _ in range(count)]


def _in_order(m, shape):
    values = truth(_tied(m, shape))
    return values if values.is_complex() else oracle.expected(Call("sort", (values,), result=0))


def _search_options(m):
    return {"right": m.one_in(2), "out_int32": m.one_in(3)}


def _queries(m, shape):
    """Of a dtype that keeps the sequence in order when it is promoted."""
    return m.data(shape, m.pick(m.dtype, m.dtype, torch.float64))


def _searchsorted(m):
    shape = m.shape(1, 3)
    asked = [*shape[:-1], m.integer(0, 40)] if len(shape) > 1 else m.shape(0, 3)
    return _in_order(m, shape), _queries(m, asked), _search_options(m)


def _counts(m, bound):
    index = m.index(bound, m.shape(1, 1), negative=False, valid=True)
    if len(index) and m.one_in(8):
        index[m.random.randrange(len(index))] = -1
    return index


def _bincount(m):
    index = _counts(m, m.integer(1, 40))
    weights = m.data(index.shape, kind="finite") if m.dtype in REALS and m.one_in(2) else None
    return index, weights, m.pick(0, 0, 50, -1)


def _repeat_each(m):
    shape = m.shape(1, 3)
    dim = m.dim(shape)
    return m.data(shape), m.index(4, [shape[dim]], negative=False, valid=True), dim


def _cumsum(m):
    shape, options = m.shape(), {"dtype": m.pick(*FLOATS)} if m.one_in(5) else {}
    return m.target(shape, kind="finite", may_expand=False), m.dim(shape), options


ARGUMENTS = {
    **{f"{name}.Tensor": _with_tensors(1) for name in oracle.COMPARISONS},
    **{f"{name}.Scalar": _with_numbers(1) for name in oracle.COMPARISONS},
    **dict.fromkeys(("maximum", "minimum", "clamp_min.Tensor"), _with_tensors(1)),
    **dict.fromkeys(("clamp_min", "clamp_max"), _with_numbers(1)),
    "clamp": _lacking_a_bound(_with_numbers(2)),
    "clamp.Tensor": _lacking_a_bound(_with_tensors(2)),
    **dict.fromkeys(("abs", "neg"), _with_numbers(0)),
    **dict.fromkeys(("argmax", "argmin"), _position),
    **dict.fromkeys(("all.dims", "any.dims"), _truth),
    "sort.stable": _stable_sort,
    "argsort": lambda m: _along(m, m.one_in(2)),
    "topk": _topk,
    "_unique2": lambda m: (_tied(m, m.shape()), *_flags(m, 3)),
    "unique_dim": lambda m: _along(m, *_flags(m, 3)),
    "unique_consecutive": lambda m: (
        _tied(m, shape := m.shape()),
        *_flags(m, 2),
        m.pick(None, m.dim(shape)),
    ),
    "searchsorted.Tensor": _searchsorted,
    "searchsorted.Scalar": lambda m: (_in_order(m, m.shape(1, 1)), m.number(), _search_options(m)),
    "bucketize.Tensor": lambda m: (
        _queries(m, m.shape()),
        _in_order(m, m.shape(1, 1)),
        _search_options(m),
    ),
    "cumsum": _cumsum,
    "bincount": _bincount,
    "repeat_interleave.Tensor": lambda m: (_counts(m, m.pick(4, 40)),),
    "repeat_interleave.self_Tensor": _repeat_each,
}


def _blocks(m):
    shape = m.shape(0, 4)
    block = [m.pick(1, -1, 2, 3, 16, 32, 1000) for _ in shape]
    return m.data(shape, m.dtype if m.dtype in REALS else torch.bfloat16), block


def _quantize(m):
    values, block = _blocks(m)
    return values, m.pick(*QUANTIZED), block


def _dequantize(m):
    values, block = _blocks(m)
    counts = scale_shape(values.shape, block)
    return values, m.data(counts, m.pick(torch.float32, torch.bfloat16)), block, m.pick(*FLOATS)


WITHOUT_TWIN = {"quantize": _quantize, "dequantize": _dequantize}
