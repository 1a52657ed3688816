"""What the tests of torch.compile share."""

from contextlib import contextmanager

import pytest
import torch
from torch._functorch import config as functorch_config
from torch._inductor import config as inductor_config
from torch._inductor.utils import fresh_cache

# The two ways for a bten call to enter a graph: a backend, and the operators that a program names.
entry_points = pytest.mark.parametrize(
    "entry_point",
    [("bten", torch.ops.aten), ("inductor", torch.ops.bten)],
    ids=["backend", "operators"],
)


@pytest.fixture(autouse=True)
def compile_afresh():
    """For the tests of a module that imports it. The caches' keys do not change when bten does."""
    torch.compiler.reset()
    with (
        inductor_config.patch(fx_graph_cache=False, compile_threads=1),
        functorch_config.patch(enable_autograd_cache=False),
    ):
        yield


@contextmanager
def empty_caches():
    """Turns the caches on again, in a new folder."""
    with (
        fresh_cache(),
        inductor_config.patch(fx_graph_cache=True),
        functorch_config.patch(enable_autograd_cache=True),
    ):
        yield
