"""Operands that Hypothesis draws and shrinks, all but their elements: a seed picks those."""

import functools
import math
import random

import torch
from hypothesis import strategies as st

from bten._dtypes import DTYPES, FLOATS, INTEGERS, SIGNED
from harness.operands import POOL_SIZE, pool, stretch
from harness.samples import samples

_LAYOUTS = ("contiguous", "permuted", "spaced", "expanded", "overlapping")
_NEGATABLE = (*SIGNED, torch.float16, torch.float32, torch.float64, torch.complex64)
_MOST_ELEMENTS = 4000
_LIMITS = (7, 8, 15, 16, 24, 31, 32, 53, 63)
_INTEGERS = (
    *(0, 1, -1, 2, 3, -7, 2**64 - 1),
    *(sign * 2**bits - less for bits in _LIMITS for sign, less in ((1, 0), (1, 1), (-1, 0))),
)
_FLOATS = (
    *(0.0, -0.0, 1.0, 0.1, -2.5, 448.0, 465.0, 65504.0, 65520.0, 2.0**31, -(2.0**63)),
    *(3.4e38, 3.5e38, 1.7e308, 1e-8, 1e-40, 1e-46, 5e-324, math.inf, -math.inf, math.nan),
)

_between = functools.cache(st.integers)


def _edges(dtype):
    if dtype in INTEGERS:
        low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
        return torch.tensor([low, low + 1, high, 1, 2, -1 if low else high - 1], dtype=dtype)
    limits = torch.finfo(dtype)
    sizes = [0, 1, limits.max, limits.tiny, limits.tiny * limits.eps, math.inf, math.nan]
    return torch.tensor(sizes + [-size for size in sizes], dtype=torch.float64).to(dtype)


@functools.cache
def _pool(dtype, kind):
    generator = torch.Generator().manual_seed(0)

    def picks(values, count):
        return values[torch.randint(len(values), (count,), generator=generator)]

    if dtype == torch.bool:
        true = picks(torch.tensor([1, 1, 2, 127, 128, 254, 255], dtype=torch.uint8), POOL_SIZE)
        return (true * pool(dtype, "any")).view(dtype)
    if dtype.is_complex:
        parts = _pool(dtype.to_real(), kind)
        return torch.view_as_complex(torch.stack([parts, picks(parts, POOL_SIZE)], 1))
    if kind != "extreme":
        return pool(dtype, kind)
    sources = (_edges(dtype), samples(dtype), pool(dtype, "any"))
    return picks(torch.cat([picks(source, POOL_SIZE) for source in sources]), POOL_SIZE)


class Drawing:
    """Draws one call's operands. The first choice of each list is the one that failures shrink to.

    For a call `in_place`, the tensors drawn after its `target` may share that one's memory.
    """

    def __init__(self, draw, dtypes):
        self._draw, self._target = draw, None
        self.dtype = self.pick(*dtypes)
        self.random = random.Random(self.integer(0, 2**16))
        self.in_place = False

    def integer(self, low, high):
        return self._draw(_between(low, high))

    def pick(self, *choices):
        return choices[self.integer(0, len(choices) - 1)]

    def one_in(self, count):
        return self.integer(1, count) == count

    def other_dtype(self, one_in):
        return self.pick(*DTYPES) if self.one_in(one_in) else self.dtype

    def number(self):
        """Of any category, and often at the limit of some dtype."""
        own = complex if self.dtype.is_complex else float if self.dtype in FLOATS else int
        kind = self.pick(own, own, own, int, float, bool, complex)
        if kind is complex:
            return complex(self.pick(*_FLOATS), self.pick(*_FLOATS))
        choices = {int: _INTEGERS, float: _FLOATS, bool: (False, True)}[kind]
        return self.pick(*(choices[:6] if self.one_in(2) else choices))

    def shape(self, lowest_rank=0, highest_rank=5):
        """Small sizes, and often one that is long enough for vectors."""
        rank = self.integer(lowest_rank, highest_rank)
        shape = [self.pick(2, 1, 3, 4, 5, 2, 3) for _ in range(rank)]
        if shape and (longest := self.pick(None, 70, 70, None, 70, 600, None, 0)) is not None:
            longest = min(longest, max(_MOST_ELEMENTS // math.prod(shape), 8))
            shape[self.integer(0, rank - 1)] = self.integer(min(6, longest), longest)
        return shape

    def broadcasting_to(self, shape):
        if not self.one_in(2):
            return list(shape)
        return [1 if self.one_in(3) else size for size in shape[self.integer(0, len(shape)) :]]

    def dim(self, shape):
        return self.integer(-len(shape), len(shape) - 1) if shape else self.pick(0, -1)

    def dims(self, shape):
        dims = [d - len(shape) * self.one_in(2) for d in range(len(shape)) if self.one_in(2)]
        return self.random.sample(dims, len(dims))

    def _strides(self, shape, layout):
        if layout == "overlapping":
            return [self.random.randint(0, 4) for _ in shape]
        fastest_first = list(reversed(range(len(shape))))
        if layout == "permuted" or (layout != "contiguous" and self.one_in(2)):
            self.random.shuffle(fastest_first)
        strides, step = [0] * len(shape), self.pick(1, 2, 3) if layout == "spaced" else 1
        for dim in fastest_first:
            if layout != "expanded" or self.one_in(2):
                strides[dim] = step
                step *= max(shape[dim], 1) + (layout == "spaced") * self.random.randint(0, 2)
        return strides

    def _view(self, shape, make_storage, layouts=_LAYOUTS, shared=None):
        strides = self._strides(shape, self.pick("contiguous", *layouts))
        span = 1 + sum(max(size - 1, 0) * step for size, step in zip(shape, strides, strict=True))
        if shared is not None and span <= len(shared):
            return shared.as_strided(shape, strides, self.integer(0, len(shared) - span))
        offset = self.pick(0, 1, 0, 3, 8, 13)
        return make_storage(offset + span + 5).as_strided(shape, strides, offset)

    def data(self, shape, dtype=None, kind="extreme"):
        """`kind` is "extreme" or one of `operands.pool`. True is any byte but 0."""
        return self._tensor(shape, dtype or self.dtype, kind, _LAYOUTS, self._target)

    def target(self, shape, kind="extreme", may_expand=True):
        """The first argument, which an in-place form writes to."""
        if not self.in_place:
            return self.data(shape, kind=kind)
        self._target = self._tensor(shape, self.dtype, kind, self._writable(may_expand))
        return self._target

    def out(self, shape, beside):
        """Of `shape` or yet to be resized. It may share the memory of `beside`."""
        dtype = self.pick(self.dtype, torch.float32, self.dtype, torch.complex128, None)
        dtype = dtype or self.pick(*DTYPES)
        if self.one_in(4):
            return torch.empty(0, dtype=dtype)
        return self._tensor(shape, dtype, "extreme", self._writable(), beside)

    def _writable(self, may_expand=True):
        """Expansion is the only overlap of an output with itself that aten notices."""
        return _LAYOUTS[: 4 if may_expand and self.one_in(4) else 3]

    def _tensor(self, shape, dtype, kind, layouts, neighbour=None):
        shared = None
        if neighbour is not None and neighbour.dtype == dtype and self.one_in(4):
            is_apart = layouts is _LAYOUTS or neighbour.is_contiguous()
            if is_apart and list(neighbour.shape) == list(shape) and self.one_in(3):
                return neighbour
            shared = torch.empty(0, dtype=dtype).set_(neighbour.untyped_storage())
        negated = dtype in _NEGATABLE and self.one_in(8)
        if negated and dtype.is_complex:
            kind, shared = "finite", None  # torch negates a complex zero to either sign
        start = self.random.randrange(POOL_SIZE // 2)
        make_storage = functools.partial(stretch, _pool(dtype, kind), start)
        tensor = self._view(shape, make_storage, layouts, shared)
        if layouts is not _LAYOUTS and 0 in tensor.stride():
            return tensor  # with a bit set, torch would report any other fault first
        if dtype.is_complex and self.one_in(3):
            tensor = tensor.conj()
        return torch._neg_view(tensor) if negated else tensor

    def mask(self, shape):
        density = self.pick(0.5, 0.5, 0.05, 0.95, 0, 1)
        if density == 0.5:
            return self.data(shape, torch.bool)

        def make_storage(count):
            generator = torch.Generator().manual_seed(self.random.getrandbits(16))
            true = torch.randint(1, 256, (count,), dtype=torch.uint8, generator=generator)
            return (true * (torch.rand(count, generator=generator) < density)).view(torch.bool)

        return self._view(shape, make_storage)

    def index(self, bound, shape, negative=True, valid=False):
        """With duplicates. Unless `valid`, now and then one is out of range."""
        dtype = self.pick(torch.int64, torch.int64, torch.int32)
        generator = torch.Generator().manual_seed(self.random.getrandbits(16))
        low = -bound if negative and self.one_in(2) else 0

        def make_storage(count):
            return torch.randint(low, max(bound, 1), (count,), dtype=dtype, generator=generator)

        index = self._view(shape, make_storage)
        if not valid and index.numel() and self.one_in(8):
            limits = torch.iinfo(dtype)
            wrapping = (2**32, -(2**32), 2**61, 2**62) if dtype == torch.int64 else (2**29, 2**30)
            place = tuple(self.random.randrange(size) for size in shape)
            index[place] = self.pick(bound, -bound - 1, -1, limits.min, limits.max, *wrapping)
        return index
