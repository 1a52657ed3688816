"""A program that forks safely on aten does so on bten. Each runs in a process of its own."""

import sys

import pytest

from harness import child

pytestmark = pytest.mark.deselect_if(sys.platform != "linux", reason="needs Linux to fork")

# A child that hangs is ended by its alarm, and so reports a failure.
_PRELUDE = """
import os, signal, threading, torch
torch.set_num_threads(2)

def in_child(work):
    if pid := os.fork():
        return os.waitpid(pid, 0)[1] == 0
    signal.alarm(120)
    os._exit(0 if work() else 1)

def threads():
    return len(os.listdir("/proc/self/task"))

def on_aten_in_parallel():
    return torch.zeros(10**6).cos().sum() == 10**6

def parallel_on_bten_alone():
    import bten
    x = torch.ones(30_000, dtype=torch.float64)
    with bten.enabled():
        return (x + x)[-1] == 2

def starts_threads(work):
    before = threads()
    return work() and threads() > before
"""

_AFTER_IMPORT = """
import bten
outcomes = {"bten starts the pool": starts_threads(parallel_on_bten_alone)}
outcomes["aten in a child"] = in_child(on_aten_in_parallel)
outcomes["the parent goes on"] = parallel_on_bten_alone() and on_aten_in_parallel()
outcomes["a child has threads"] = in_child(lambda: starts_threads(parallel_on_bten_alone))
outcomes["a grandchild"] = in_child(
    lambda: parallel_on_bten_alone() and in_child(on_aten_in_parallel)
)

def from_a_thread():
    outcomes["from a thread"] = parallel_on_bten_alone() and in_child(on_aten_in_parallel)

thread = threading.Thread(target=from_a_thread)
thread.start(), thread.join()
print(len(outcomes), *(name for name, good in outcomes.items() if not good))
"""

_BEFORE_IMPORT = """
on_aten_in_parallel()
print(in_child(lambda: parallel_on_bten_alone() and in_child(parallel_on_bten_alone)))
"""


def test_both_sides_of_a_fork_can_use_threads():
    assert child.output_of("-c", _PRELUDE + _AFTER_IMPORT).strip() == "6"


def test_bten_is_first_imported_in_a_child_whose_pool_is_dead():
    assert child.output_of("-c", _PRELUDE + _BEFORE_IMPORT).strip() == "True"
