"""Counts of what the tests compared, which pytest prints at its end with `--full` or `-v`."""

from collections import Counter

import pytest


class _Totals(Counter):
    __hash__ = object.__hash__  # pytest keeps its plugins in a set

    def pytest_terminal_summary(self, terminalreporter):
        terminalreporter.section("compared with aten")
        for label, count in sorted(self.items()):
            terminalreporter.line(f"{count:9,}  {label}")


@pytest.fixture
def tally(request, full):
    """One test's counts. They are added to the totals under the name of its function."""
    counts = Counter()
    yield counts
    if full or request.config.getoption("verbose") > 0:
        plugins = request.config.pluginmanager
        if not plugins.has_plugin("tally"):
            plugins.register(_Totals(), "tally")
        test = request.node.originalname.removeprefix("test_")
        plugins.get_plugin("tally").update({f"{test}: {k}": n for k, n in counts.items()})
