"""Packages that some releases of torch cannot run."""

import torch

# torch_geometric 2.8.1 calls it as it is imported.
PYG_CAN_BE_IMPORTED = hasattr(torch.jit, "script")
WITHOUT_PYG = "torch_geometric does not import under this torch, so test_pyg*.py are left out too"
