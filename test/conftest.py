from contextlib import nullcontext

import pytest

pytest.register_assert_rewrite("harness")

from harness.devices import CPU, DEVICES, deterministic  # noqa: E402


@pytest.fixture(params=DEVICES, ids=lambda device: device.name)
def device(request):
    """Each place where kernels can run, in the mode in which the last duplicate wins there."""
    with request.param.running(), nullcontext() if request.param is CPU else deterministic():
        yield request.param
