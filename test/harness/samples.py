"""Inputs for casts and predicates: every value of the small dtypes, hard ones of the others."""

import functools

import torch

from bten._dtypes import FLOAT8, INTEGERS
from harness.operands import random_bits


def _every_value(dtype):
    half = 2 ** (8 * dtype.itemsize - 1)
    bits = torch.int8 if dtype.itemsize == 1 else torch.int16
    return torch.arange(-half, half).to(bits).view(dtype)


def _with_neighbours(values):
    bits = values.view(torch.int32 if values.dtype == torch.float32 else torch.int64)
    return torch.cat([bits - 1, bits, bits + 1]).view(values.dtype)


def _rounding_boundaries(dtype):
    """Values of the narrow floats, the ties between them, and the tie at which each overflows."""
    parts = []
    for narrow in (*FLOAT8, torch.float16, torch.bfloat16):
        values = _every_value(narrow).double()
        values = values[values.isfinite() & (values >= 0)].unique()
        values = torch.cat([values, 2 * values[-1:] - values[-2:-1]])
        ties = (values[:-1] + values[1:]) / 2
        if narrow.itemsize == 2:
            values, ties = values[::31], torch.cat([ties[:40], ties[40::7], ties[-1:]])
        parts += [values, ties]
    return torch.cat(parts).to(dtype)


def _hard_floats(dtype):
    powers = 2.0 ** torch.arange(66, dtype=dtype)
    limits = torch.finfo(dtype)
    edges = torch.tensor([torch.inf, torch.nan, limits.max, limits.smallest_normal], dtype=dtype)
    values = _with_neighbours(torch.cat([_rounding_boundaries(dtype), powers, powers - 0.5, edges]))
    return torch.cat([values, -values, random_bits(dtype, 20_000)])


def _hard_integers(dtype):
    """Near each power of two, and near the ties of floats that keep 3 to 53 bits."""
    powers = 1 << torch.arange(64)
    ties = powers[:, None] + (powers[:, None] >> torch.tensor([3, 4, 8, 11, 24, 53]))
    values = (torch.cat([powers, ties.flatten()])[:, None] + torch.arange(-2, 3)).flatten()
    scattered = random_bits(torch.int64, 20_000) >> (torch.arange(20_000) % 64)
    return torch.cat([values, -values, scattered]).to(dtype)


@functools.cache
def samples(dtype):
    if dtype == torch.bool:
        return torch.arange(131) % 3 == 0
    if dtype.is_complex:
        parts = samples(dtype.to_real())
        zeros = torch.zeros_like(parts)
        pairs = [(parts, parts.roll(12_345)), (parts[::5], zeros[::5]), (zeros[::5], parts[::5])]
        return torch.view_as_complex(torch.cat([torch.stack(pair, 1) for pair in pairs]))
    if dtype.itemsize <= 2:
        return _every_value(dtype)
    return _hard_integers(dtype) if dtype in INTEGERS else _hard_floats(dtype)
