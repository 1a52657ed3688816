"""What some releases of torch cannot do, so that there is nothing to compare bten with."""

import torch

# torch_geometric 2.8.1 calls it as it is imported.
PYG_CAN_BE_IMPORTED = hasattr(torch.jit, "script")
WITHOUT_PYG = "torch_geometric does not import under this torch, so test_pyg*.py are left out too"

# The faults that tests pass over by this were seen in 2.11, and are gone in 2.14.
IS_OLD_TORCH = torch.__version__ < "2.14"
