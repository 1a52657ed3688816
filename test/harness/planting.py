"""Replacing one of bten's kernels with a wrong one."""

import warnings
from contextlib import contextmanager

import torch
from torch.library import _scoped_library


@contextmanager
def planted(op, spoil):
    """On the CPU, `op` runs `spoil(right, *arguments)`, where `right` is its real kernel."""
    real = torch.library.get_kernel(f"bten::{op}", "CPU")

    def kernel(keys, *args, **kwargs):
        return spoil(lambda *given: real.call_boxed(keys, *given, **kwargs), *args)

    with _scoped_library("bten", "IMPL") as library:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that a kernel is overridden
            library.impl(op, kernel, "CPU", with_keyset=True)
        yield


def wrong_flip():
    return planted("flip", lambda right, x, dims: right(x, dims).roll(1))
