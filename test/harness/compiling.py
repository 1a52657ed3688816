"""What the tests of torch.compile share."""

import pytest
import torch
from torch._functorch import config as functorch_config
from torch._inductor import config as inductor_config

# The two ways for a bten call to enter a graph: a backend, and the operators that a program names.
entry_points = pytest.mark.parametrize(
    "entry_point",
    [("bten", torch.ops.aten), ("inductor", torch.ops.bten)],
    ids=["backend", "operators"],
)


@pytest.fixture(autouse=True)
def compile_afresh():
    """For the tests of a module that imports it."""
    torch.compiler.reset()
    with (
        inductor_config.patch(fx_graph_cache=False, compile_threads=1),
        functorch_config.patch(enable_autograd_cache=False),
    ):
        yield
