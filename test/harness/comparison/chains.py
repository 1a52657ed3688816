"""Comparing the ends of two chains of operators, such as modules and derivatives."""

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten

from bten._check.agreement import TOLERANCES
from bten._dtypes import INEXACT
from harness.verify import geometry

# A chain's roundings scale with its largest values, as those of a matrix product do.
_ULPS = {2: TOLERANCES["reduction"]["cpu"], 4: TOLERANCES["matmul"]["cpu"]}


def _assert_tensor_agrees(got, want):
    if want.layout == torch.strided:
        assert geometry(got) == geometry(want)
    tolerance = {}
    if want.dtype in INEXACT and want.dtype.to_real().itemsize in _ULPS and want.numel():
        sizes = want.detach().to_dense().to(torch.complex128).abs().nan_to_num(0, 0, 0)
        ulps = _ULPS[want.dtype.to_real().itemsize].summing_ulps
        allowed = ulps * torch.finfo(want.dtype).eps * sizes.max().item()
        tolerance = {"rtol": 0, "atol": max(allowed, 1e-5)}
    torch.testing.assert_close(got, want, equal_nan=True, **tolerance)


def assert_chains_agree(got, want):
    """The same structure, dtypes and strides. float64 has `assert_close`'s tolerance."""
    (ours, our_structure), (theirs, their_structure) = tree_flatten(got), tree_flatten(want)
    assert our_structure == their_structure
    for our, their in zip(ours, theirs, strict=True):
        if isinstance(their, Tensor):
            _assert_tensor_agrees(our, their)
        else:
            assert our == their
