"""Fails a test during which the drop-in hid an error of bten's.

After such an error the drop-in runs the call on aten. If aten has an answer the test would see only
that, though either bten is at fault or the override should not have accepted the call.
"""

import pytest
import torch


@pytest.hookimpl(wrapper=True)
def _fail_if_an_error_is_hidden():
    before, _ = torch.ops.bten._hidden_errors()
    result = yield
    count, message = torch.ops.bten._hidden_errors()
    if count > before:
        pytest.fail(
            f"aten answered {count - before} of the calls that bten refused; the last: {message}",
            pytrace=False,
        )
    return result


pytest_runtest_setup = pytest_runtest_call = pytest_runtest_teardown = _fail_if_an_error_is_hidden
