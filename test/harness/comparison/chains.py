"""Comparing the ends of two chains of operators, such as modules and derivatives."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map

from bten._audit.aten_call import AtenCall, name_of
from bten._check import oracle
from bten._check.agreement import TOLERANCES, describe
from bten._check.call import Call, tensors_in
from bten._dtypes import INEXACT
from harness.verify import geometry

# In float32 a chain's roundings scale with its largest values, as those of a matrix product do.
_SUMMING_ERROR = TOLERANCES["matmul"]["cpu"].summing_ulps * torch.finfo(torch.float32).eps
# How much further from float64 than aten's a 16-bit element may be, in last places of its terms.
_NARROW_ULPS = 1.5


def _values(tensor):
    return oracle.plain(tensor.detach().to_dense()).to(oracle.widest(tensor.dtype))


def _finite_sizes(tensor):
    return _values(tensor).abs().nan_to_num(0, 0, 0)


def _with_inexact_tensors(convert, call):
    def converted(value):
        return convert(value) if isinstance(value, Tensor) and value.dtype in INEXACT else value

    return AtenCall(call.op, *tree_map(converted, (call.args, call.kwargs)))


@dataclass
class InFloat64:
    """The ends of `chain(run, call)`, if `run` computed in float64 and rounded once to `dtype`."""

    chain: Callable
    run: Callable[[AtenCall], Tensor]
    call: AtenCall
    dtype: torch.dtype

    def _run_widened(self, call):
        wide = _with_inexact_tensors(lambda tensor: tensor.to(oracle.widest(tensor.dtype)), call)
        if "dtype" in wide.kwargs:
            wide.kwargs["dtype"] = oracle.widest(self.dtype)
        return tensors_in(self.run(wide))[0].to(self.dtype)

    def _ends(self, call):
        return tree_leaves(self.chain(self._run_widened, call))

    @cached_property
    def ends(self):
        return self._ends(self.call)

    @cached_property
    def _ends_without_cancelling(self):
        """A product's terms add up for positive operands, and a quotient's for opposite signs."""
        if Call(name_of(self.call.op), ()).name in oracle.MATH:
            return []
        positive = _with_inexact_tensors(lambda x: _finite_sizes(x).to(x.dtype), self.call)
        first, *rest = positive.args
        if isinstance(first, Tensor) and first.dtype in INEXACT:
            first = (-_values(first)).to(first.dtype)
        opposite = AtenCall(positive.op, (first, *rest), positive.kwargs)
        return [self._ends(positive), self._ends(opposite)]

    def size_of_terms(self, place):
        runs = (self.ends, *self._ends_without_cancelling)
        return reduce(torch.maximum, (_finite_sizes(ends[place]) for ends in runs))


def _assert_as_near_as_aten(got, want, in_float64, place):
    assert (got.dtype, got.layout) == (want.dtype, want.layout)
    limits, got, want = torch.finfo(want.dtype), _values(got), _values(want)
    right = (got == want) | (got.isnan() & want.isnan())
    if in_float64 and not right.all():
        exact = _values(in_float64.ends[place])
        last_place = limits.eps * in_float64.size_of_terms(place).clamp(min=limits.smallest_normal)
        allowed = _finite_sizes(want - exact) + _NARROW_ULPS * last_place
        right |= (got == exact) | ((got - exact).abs() <= allowed)
        want = exact
    assert right.all(), describe(right, got, want)


def _assert_tensor_agrees(got, want, in_float64, place):
    if want.layout == torch.strided:
        assert geometry(got) == geometry(want)
    width, tolerance = want.dtype in INEXACT and want.dtype.to_real().itemsize, {}
    if width == 2:
        return _assert_as_near_as_aten(got, want, in_float64, place)
    if width == 4 and want.numel():
        tolerance = {
            "rtol": 0,
            "atol": max(_SUMMING_ERROR * _finite_sizes(want).max().item(), 1e-5),
        }
    torch.testing.assert_close(got, want, equal_nan=True, **tolerance)


def assert_chains_agree(got, want, in_float64=None):
    """The same structure, dtypes and strides. float64 has `assert_close`'s tolerance.

    A 16-bit element has aten's value, unless there is an `InFloat64` to judge it by.
    """
    (ours, our_structure), (theirs, their_structure) = tree_flatten(got), tree_flatten(want)
    assert our_structure == their_structure
    for place, (our, their) in enumerate(zip(ours, theirs, strict=True)):
        if isinstance(their, Tensor):
            _assert_tensor_agrees(our, their, in_float64, place)
        else:
            assert our == their
