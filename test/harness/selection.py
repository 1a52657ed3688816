"""Leaves out the tests that do not apply to this run, and says at its end how many and why.

`@pytest.mark.deselect_if(condition, reason=...)` is for what follows from the machine, the build or
the test's parameters. A condition that is a function gets those parameters by name. A skip is then
left to mean that something which could be here is missing.
"""

from collections import Counter

import pytest


def _holds(condition, item):
    if not callable(condition):
        return condition
    return condition(**(item.callspec.params if hasattr(item, "callspec") else {}))


def _reason_to_leave_out(item):
    marks = (mark for node in item.listchain() for mark in node.own_markers)
    for mark in marks:  # a module's come first
        if mark.name == "deselect_if" and _holds(mark.args[0], item):
            return mark.kwargs["reason"]
    if item.get_closest_marker("full") and not item.config.getoption("--full"):
        return "slow, and left to make test-full"
    return None


class Selection:
    def __init__(self):
        self._counts = Counter()

    @pytest.hookimpl(trylast=True)  # after -k and -m, so that only tests asked for are counted
    def pytest_collection_modifyitems(self, config, items):
        reasons = {item: reason for item in items if (reason := _reason_to_leave_out(item))}
        config.hook.pytest_deselected(items=list(reasons))
        items[:] = [item for item in items if item not in reasons]
        self._counts = Counter(reasons.values())
        if hasattr(config, "workeroutput"):
            config.workeroutput["deselected"] = dict(self._counts)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node):
        """Each of xdist's workers collects every test. One that crashed has no output."""
        self._counts |= Counter(getattr(node, "workeroutput", {}).get("deselected"))

    @pytest.hookimpl(wrapper=True, tryfirst=True)  # below the warnings and failures
    def pytest_terminal_summary(self, terminalreporter):
        yield
        for reason, count in self._counts.most_common():
            terminalreporter.line(f"{count:6,} deselected: {reason}")
