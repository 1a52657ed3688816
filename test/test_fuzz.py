"""Random shapes, layouts and dtypes, given the checks that the table's cases get.

The seed of each draw comes from its label, which a failure prints.
"""

import math
import random

import pytest
import torch

from bten._dtypes import DTYPES, INEXACT, NUMBERS
from cases.indexing_kin import elements, slices, with_zeros
from cases.scatter import values_for
from harness.case import Case, Variant
from harness.verify import verify

DRAWS = 300


def _shape(m, lowest_rank=0, highest_rank=5):
    rank = m.random.randint(lowest_rank, highest_rank)
    shape = [m.random.choice((1, 2, 2, 3, 4, 5)) for _ in range(rank)]
    if shape and m.random.random() < 0.4:
        shape[m.random.randrange(rank)] = m.random.randint(6, 70)
    return shape


def _broadcasting_to(m, shape):
    kept = shape[m.random.choice((0, 0, m.random.randint(0, len(shape)))) :]
    return [1 if m.random.random() < 0.3 else size for size in kept]


def _some_dims(m, shape):
    dims = m.random.sample(range(len(shape)), m.random.randint(0, len(shape)))
    return [dim - len(shape) * m.random.randint(0, 1) for dim in dims]


def _indices(m, shape):
    """Integer indices, masks and gaps that broadcast together; at least one is not a gap."""
    common, indices, dim = _shape(m, 1, 2), [], 0
    while dim < len(shape):
        covered = shape[dim : dim + m.random.randint(1, 2)]
        cells, kind = math.prod(covered), m.random.random()
        if kind < 0.2 and cells >= common[-1]:
            indices.append((m.distinct(cells, cells) < common[-1]).view(covered))
            dim += len(covered) - 1
        elif kind < 0.6 or (dim == len(shape) - 1 and all(i is None for i in indices)):
            dtype = m.random.choice((torch.int32, torch.int64))
            indices.append(m.index(shape[dim], *_broadcasting_to(m, common), dtype=dtype))
        else:
            indices.append(None)
        dim += 1
    while indices[-1] is None:
        indices.pop()
    return indices


def _index(m):
    shape = _shape(m, 1, 4)
    return m.data(*shape), _indices(m, shape)


def _index_put(m):
    shape = _shape(m, 1, 4)
    arguments = values_for(m, shape, _indices(m, shape), lambda s: _broadcasting_to(m, list(s)))
    return *arguments, m.random.random() < 0.5


def _masked(m, shape=None):
    shape = _shape(m) if shape is None else shape
    own = _broadcasting_to(m, shape) if m.random.random() < 0.2 else shape
    return m.data(*own), m.mask(*_broadcasting_to(m, shape), density=m.random.random())


def _masked_scatter(m):
    shape = _shape(m)
    return *_masked(m, shape), m.data(*shape)


def _along_one_dimension(m):
    shape = _shape(m, 1, 4)
    dim = m.random.randrange(len(shape))
    return (
        shape,
        dim - len(shape) * m.random.randint(0, 1),
        m.random.choice((torch.int32, torch.int64)),
    )


def _index_add(m):
    shape, dim, dtype = _along_one_dimension(m)
    return slices(m, shape, dim, m.random.randint(0, 20), dtype)


def _scatter_add(m):
    shape, dim, dtype = _along_one_dimension(m)
    sizes = [m.random.choice((size, size, m.random.randint(1, size))) for size in shape]
    sizes[dim] = m.random.randint(1, 12)
    expanded = [d for d in range(len(shape)) if m.random.random() < 0.4]
    return elements(m, shape, dim, sizes, expanded, dtype, spare=m.random.randint(0, 1))


def _binary(m):
    shape = _shape(m)
    return m.data(*_broadcasting_to(m, shape)), m.divisor(*_broadcasting_to(m, shape))


def _flip(m):
    shape = _shape(m)
    return m.data(*shape), _some_dims(m, shape)


def _reduction(m):
    shape = _shape(m)
    return m.finite(*shape), _some_dims(m, shape), m.random.random() < 0.5


def _matmul(m):
    batch, (rows, depth, columns) = _shape(m, 0, 2), _shape(m, 3, 3)
    left = m.random.choice(([depth], *[[*_broadcasting_to(m, batch), rows, depth]] * 3))
    right = m.random.choice(([depth], *[[*_broadcasting_to(m, batch), depth, columns]] * 3))
    return m.finite(*left), m.finite(*right)


def _cat(m):
    shape = _shape(m, 1, 4)
    dim = m.random.randrange(len(shape))
    sizes = [m.random.randint(0, 9) for _ in range(m.random.randint(1, 4))]
    return [m.data(*shape[:dim], size, *shape[dim + 1 :]) for size in sizes], dim


def _reshape(m):
    shape = _shape(m, 1)
    cut = m.random.randint(0, len(shape))
    return m.data(*shape), m.random.choice(([*shape[:cut], -1], [-1, *shape[cut:]], shape[::-1]))


FUZZED = {
    "index.Tensor": (_index, DTYPES),
    "index_put": (_index_put, DTYPES),
    "flip": (_flip, DTYPES),
    "masked_select": (_masked, DTYPES),
    "masked_fill.Scalar": (lambda m: (*_masked(m), m.number()), DTYPES),
    "masked_scatter": (_masked_scatter, DTYPES),
    "index_select": (lambda m: _index_add(m)[:3], DTYPES),
    "index_add": (_index_add, DTYPES),
    "gather": (lambda m: _scatter_add(m)[:3], DTYPES),
    "scatter_add": (_scatter_add, DTYPES),
    "nonzero": (lambda m: (with_zeros(m, _shape(m), m.random.random()),), DTYPES),
    "sub.Tensor": (_binary, NUMBERS),
    "mul.Tensor": (_binary, DTYPES),
    "div.Tensor": (_binary, DTYPES),
    "sum.dim_IntList": (_reduction, DTYPES),
    "mean.dim": (_reduction, INEXACT),
    "matmul": (_matmul, DTYPES),
    "cat": (_cat, DTYPES),
    "reshape": (_reshape, DTYPES),
}


@pytest.mark.parametrize("op", FUZZED)
def test_random_calls_agree_with_aten(op, device):
    arguments, dtypes = FUZZED[op]
    draw = random.Random(op)
    for turn in range(DRAWS):
        layout = draw.choice(("contiguous", "mixed", "mixed"))
        verify(Case(op, f"draw {turn}", arguments), Variant(draw.choice(dtypes), layout), device)
