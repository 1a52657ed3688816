"""Forward-mode autograd, as Python code sees it."""

import torch


def has_tangent(tensor: torch.Tensor) -> bool:
    """Whether forward-mode autograd is tracking `tensor`."""
    dual = torch.autograd.forward_ad.unpack_dual(tensor)  # type: ignore[no-untyped-call]
    return dual.tangent is not None
