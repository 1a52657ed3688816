"""Seeded operands of any dtype, in any memory layout."""

import functools
import math
import random

import torch

from bten._check import oracle
from bten._check.call import Call
from bten._dtypes import FLOATS, INTEGERS, SIGNED

LAYOUTS = ("transposed", "sliced", "padded", "offset", "expanded", "channels_last")

POOL_SIZE = 65521  # a prime, so no block size lines up with the repeats
_EDGE_VALUES = (0.0, -0.0, 1.0, -1.0, math.inf, -math.inf, math.nan)


def random_bits(dtype, count, seed=0):
    generator = torch.Generator().manual_seed(seed)
    octets = torch.randint(256, (count * dtype.itemsize,), dtype=torch.uint8, generator=generator)
    return octets.view(dtype)


def _integer_pool(dtype, kind, generator):
    """Half small and half over the whole range; divisors are never 0 or -1."""
    small = torch.randint(-20 if dtype in SIGNED else 0, 21, (POOL_SIZE,), generator=generator)
    values = torch.where(
        torch.rand(POOL_SIZE, generator=generator) < 0.5,
        small,
        random_bits(dtype, POOL_SIZE).long(),
    )
    if kind == "divisor":
        values[(values == 0) | (values == -1)] = 3
    return values.to(dtype)


def _rounded(values, dtype):
    """By way of float32, since from float64 aten rounds once on Arm and twice on x86-64."""
    return (values.float() if dtype in FLOATS and dtype.itemsize < 4 else values).to(dtype)


@functools.cache
def pool(dtype, kind):
    """Elements to draw from. `kind` is "any", "finite", "divisor" or "tame"."""
    generator = torch.Generator().manual_seed(1)
    if dtype == torch.bool:
        return torch.rand(POOL_SIZE, generator=generator) < 0.5
    if dtype in INTEGERS:
        return _integer_pool(dtype, kind, generator)
    wide = torch.complex128 if dtype.is_complex else torch.float64
    if kind == "tame":
        return _rounded(torch.rand(POOL_SIZE, dtype=wide, generator=generator) * 0.7 + 0.4, dtype)
    values = torch.randn(POOL_SIZE, dtype=wide, generator=generator) * 3
    if kind != "finite" and not dtype.is_complex:
        edges = torch.tensor([*_EDGE_VALUES, torch.finfo(dtype).smallest_normal / 2], dtype=wide)
        if kind == "divisor":
            edges = edges[:-1]  # aten's floor division is wrong once the quotient overflows
        picks = torch.randint(len(edges) * 10, (POOL_SIZE,), generator=generator)
        values = torch.where(picks < len(edges), edges[picks % len(edges)], values)
    return _rounded(values, dtype)


def stretch(values, start, count):
    """A copy of `count` elements of a pool, which repeats as needed."""
    repeats = (start + count) // POOL_SIZE + 1
    return (values.repeat(repeats) if repeats > 1 else values)[start : start + count].clone()


def _strides(shape, layout):
    fastest_first = list(reversed(range(len(shape))))
    if layout == "transposed":
        fastest_first.reverse()
    elif layout == "channels_last" and len(shape) > 2:
        fastest_first.remove(1)
        fastest_first.insert(0, 1)
    strides, step = [0] * len(shape), 2 if layout == "sliced" else 1
    for dim in fastest_first:
        if layout == "expanded" and dim == 0:
            continue
        strides[dim] = step
        step *= max(shape[dim], 1) + (layout in ("sliced", "padded"))
    return strides


class Operands:
    """Builds one call's operands. Equal arguments give equal operands, and indices and masks do not
    depend on the dtype.

    `layout` is "contiguous", one of `LAYOUTS`, "mixed" (a draw for each tensor), "conj" or "neg".
    `n` is the size that a case sweeps. `tame` keeps values where every derivative is moderate.
    """

    def __init__(self, dtype, layout="contiguous", n=None, device="cpu", seed=0, tame=False):
        self.dtype, self.layout, self.n, self.device, self.tame = dtype, layout, n, device, tame
        self.random = random.Random(seed)
        self._generator = torch.Generator().manual_seed(seed)

    def _laid_out(self, shape, make_storage):
        layout = self.random.choice(LAYOUTS) if self.layout == "mixed" else self.layout
        strides = _strides(shape, layout)
        margin = int(layout in ("offset", "sliced"))
        span = 1 + sum(max(size - 1, 0) * step for size, step in zip(shape, strides, strict=True))
        return make_storage(span + 2 * margin).to(self.device).as_strided(shape, strides, margin)

    def _drawn(self, kind, shape, dtype):
        values = pool(dtype or self.dtype, "tame" if self.tame else kind)
        start = self.random.randrange(POOL_SIZE // 2)
        tensor = self._laid_out(shape, functools.partial(stretch, values, start))
        if self.layout == "neg" and tensor.dtype == self.dtype:
            return torch._neg_view(tensor)
        return tensor.conj() if self.layout == "conj" else tensor

    def data(self, *shape, dtype=None):
        """Any values: real floats include zeros of both signs, infinities, NaN and subnormals."""
        return self._drawn("any", shape, dtype)

    def finite(self, *shape, dtype=None):
        return self._drawn("finite", shape, dtype)

    def divisor(self, *shape, dtype=None):
        return self._drawn("divisor", shape, dtype)

    def few(self, *shape, distinct=5):
        """Any values, but only so many, so that they tie. Tame ones never do."""
        if self.tame:
            return self.data(*shape)
        values = pool(self.dtype, "any")[self.random.randrange(POOL_SIZE // 2) :][:distinct]
        return self._laid_out(
            shape,
            lambda count: values[torch.randint(distinct, (count,), generator=self._generator)],
        )

    def sparse(self, *shape, density):
        """Zero, but for that share."""
        return self._laid_out(
            shape,
            lambda count: (torch.rand(count, generator=self._generator) < density).to(self.dtype),
        )

    def counts(self, bound, *shape):
        """Whole numbers below `bound`, in the dtype."""
        return self.index(bound, *shape, dtype=self.dtype, negative=False)

    def in_order(self, *shape):
        """Any values, rising along the last dimension."""
        values = self.data(*shape).resolve_neg().cpu()
        rising = oracle.expected(Call("sort", (values,), result=0))
        laid_out = self._laid_out(shape, lambda count: torch.zeros(count, dtype=self.dtype))
        return rising.to(self.device) if 0 in laid_out.stride() else laid_out.copy_(rising)

    def number(self):
        """A Python number of the dtype's category."""
        if self.dtype == torch.bool:
            return True
        return 3 if self.dtype in INTEGERS else 1.3 - 0.7j if self.dtype.is_complex else -1.3

    def index(self, bound, *shape, dtype=torch.int64, negative=True):
        """Indices below `bound`, with duplicates."""
        low = -bound if negative else 0
        return self._laid_out(
            shape,
            lambda count: torch.randint(low, bound, (count,), generator=self._generator).to(dtype),
        )

    def distinct(self, bound, count):
        return torch.randperm(bound, generator=self._generator)[:count].to(self.device)

    def mask(self, *shape, density=0.5):
        return self._laid_out(
            shape, lambda count: torch.rand(count, generator=self._generator) < density
        )

    def runs(self, count, length):
        """A mask of whole runs of true and false."""
        starts = torch.rand(count // length + 1, generator=self._generator) < 0.5
        return starts.repeat_interleave(length)[:count].to(self.device)
