"""Telling the products that torch's BLAS computes, whose bits may vary, from bten's own."""

import torch

from bten._dtypes import COMPLEX

_ALWAYS_BLAS = (torch.float32, torch.float64, *COMPLEX)


def calls_blas(call):
    """On the CPU, within `own_bfloat16_products`."""
    return call.name == "matmul" and call.args[0].dtype in _ALWAYS_BLAS


def own_bfloat16_products():
    """Some processors would leave the larger ones to oneDNN."""
    return torch.backends.mkldnn.flags(enabled=False, allow_tf32=None)
