"""Counts of what the tests compared, which pytest prints at its end with `--full` or `-v`."""

from collections import Counter

import pytest


class Totals:
    """The counts travel in the tests' reports, so they also arrive from xdist's workers."""

    def __init__(self):
        self._counts = Counter()

    def pytest_runtest_logreport(self, report):
        self._counts.update(dict(report.user_properties).get("tally"))

    def pytest_terminal_summary(self, terminalreporter, config):
        if self._counts and (config.getoption("--full") or config.getoption("verbose") > 0):
            terminalreporter.section("compared with aten")
            for label, count in sorted(self._counts.items()):
                terminalreporter.line(f"{count:9,}  {label}")


@pytest.fixture
def tally(request):
    """One test's counts. They are added to the totals under the name of its function."""
    counts = Counter()
    yield counts
    test = request.node.originalname.removeprefix("test_")
    request.node.user_properties.append(("tally", {f"{test}: {k}": n for k, n in counts.items()}))
