import pytest

pytest.register_assert_rewrite("harness")

from harness.devices import DEVICES  # noqa: E402


@pytest.fixture(params=DEVICES, ids=lambda device: device.name)
def device(request):
    """Each place where kernels can run."""
    return request.param
