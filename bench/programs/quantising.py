"""`bten.quantize` then `bten.dequantize`, beside the plain formula and Inductor's code for it."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

import bten

from .program import Program, Side, Step

_SIDE, _STORED = 4096, torch.float8_e4m3fn
_BLOCKS = {"tensor": (_SIDE, _SIDE), "row": (1, _SIDE), "group": (1, 32), "tile": (128, 128)}


def _weight() -> Tensor:
    return torch.randn(_SIDE, _SIDE, dtype=torch.bfloat16)


def _formula(block: tuple[int, int], prepare: Callable[..., Callable[..., object]]) -> Step:
    weight, largest = _weight(), torch.finfo(_STORED).max
    rows, columns = block

    @prepare
    def quantise(x: Tensor) -> tuple[Tensor, Tensor]:
        blocks = x.float().view(_SIDE // rows, rows, _SIDE // columns, columns)
        extreme = blocks.abs().amax((1, 3), keepdim=True)
        scale = torch.where(extreme == 0, 1, extreme / largest)
        return (blocks / scale).clamp(-largest, largest).to(_STORED), scale

    @prepare
    def restore(stored: tuple[Tensor, Tensor]) -> Tensor:
        return (stored[0].float() * stored[1]).to(weight.dtype).view(_SIDE, _SIDE)

    return lambda: [torch.as_tensor(restore(quantise(weight)))]


def _fused(block: tuple[int, int]) -> Step:
    weight = _weight()
    return lambda: [bten.dequantize(*bten.quantize(weight, _STORED, block), block, weight.dtype)]


def _program(name: str, block: tuple[int, int], compiles: bool) -> Program:
    prepare = partial(torch.compile, dynamic=False) if compiles else lambda function: function
    sides = Side(partial(_formula, block, prepare)), Side(partial(_fused, block), [bten.enable])
    peer, target = ("inductor", 1.3) if compiles else ("eager", 8)
    # Inductor may multiply by a reciprocal, which moves an element across a rounding.
    tolerance = 1e-2 if compiles else 0
    return Program(f"{name}_{peer}", f"a scale for each {name}", *sides, target, tolerance)


PROGRAMS = tuple(
    _program(name, block, compiles) for compiles in (False, True) for name, block in _BLOCKS.items()
)
