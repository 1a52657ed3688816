from contextlib import nullcontext

import pytest

pytest.register_assert_rewrite("harness")

from harness import hidden_errors  # noqa: E402
from harness.call_paths import aten_beside_drop_in  # noqa: E402, F401
from harness.child import ROOT  # noqa: E402
from harness.devices import CPU, DEVICES, deterministic  # noqa: E402
from harness.releases import PYG_CAN_BE_IMPORTED  # noqa: E402
from harness.selection import Selection  # noqa: E402
from harness.tally import Totals, tally  # noqa: E402, F401
from harness.warned import warned  # noqa: E402, F401

collect_ignore_glob = [] if PYG_CAN_BE_IMPORTED else ["integration/test_pyg*.py"]


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run the slow tests too, at full size")


def pytest_configure(config):
    for plugin in (Selection(), Totals(), hidden_errors):
        config.pluginmanager.register(plugin)


@pytest.fixture(params=DEVICES, ids=lambda device: device.name)
def device(request):
    """Each place where kernels can run, in the mode in which the last duplicate wins there."""
    with request.param.running(), nullcontext() if request.param is CPU else deterministic():
        yield request.param


@pytest.fixture
def at_the_root(monkeypatch):
    """For commands that are typed at the top of the checkout."""
    monkeypatch.chdir(ROOT)


@pytest.fixture(scope="session")
def full(request):
    """Whether to run at full size."""
    return request.config.getoption("--full")
