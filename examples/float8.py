"""Stores a layer's weight in float8, and shows what the size of a block does to its output."""

import torch

import bten

torch.manual_seed(0)
# A few outliers leave most of the range unused, unless they have scales of their own.
weight, inputs = torch.randn(2048, 2048), torch.randn(64, 2048)
weight[:8, :8] *= 1e5
exact = inputs @ weight[128:].T

for name, block in {"tensor": [-1, -1], "row": [1, -1], "tile": [128, 128]}.items():
    values, scale = bten.quantize(weight, torch.float8_e4m3fn, block)
    restored = bten.dequantize(values, scale, block, torch.float32)
    error = torch.dist(inputs @ restored[128:].T, exact) / exact.norm()
    size = (values.nbytes + scale.nbytes) / weight.nbytes
    print(f"A scale for each {name}: {size:.0%} of the size, and an error of {error:.3f}")
