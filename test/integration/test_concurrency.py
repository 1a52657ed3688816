"""Several threads in bten at once, threads that switch the drop-in, and forked workers."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.utils.data import DataLoader

import bten
from bten import _drop_in
from bten._check import oracle
from bten._check.agreement import kind_of
from cases import LARGE
from harness import child
from harness.call_paths import calls_to_bten, rerouted_calls
from harness.case import Variant
from harness.every_call import DIRECT, typical_calls
from harness.verify import assert_same


def _large_calls():
    """One for each operator that has a case large enough for the thread pool."""
    cases = {case.op: case for case in LARGE if torch.float32 in case.dtypes}.values()
    calls = [case.call(Variant(torch.float32, n=100_003)) for case in cases]
    return [call for call in calls if kind_of(call, torch.float32) != "matmul"]


def _together(*tasks):
    """Runs each task in a thread of its own, from a common start, and passes on what they raise."""
    start = threading.Barrier(len(tasks))

    def run(task):
        start.wait()
        return task()

    with ThreadPoolExecutor(len(tasks)) as pool:
        return list(pool.map(run, tasks))


def test_threads_that_share_inputs_get_the_bits_of_one_thread():
    calls = [*_large_calls(), *typical_calls()]
    want = [DIRECT.run(call) for call in calls]
    with oracle.threads(2):
        results = _together(*[lambda: [DIRECT.run(call) for call in calls]] * 4)
    for got in results:
        for ours, alone in zip(got, want, strict=True):
            assert_same(ours, alone)


def test_an_error_stays_in_its_thread():
    table, good = torch.arange(100_000.0), torch.arange(100_000).flip(0)
    bad = good.index_fill(0, torch.tensor(77_777), 100_000)

    def failing():
        for _ in range(30):
            with pytest.raises(IndexError, match="index 100000 "):
                bten.index(table, [bad])

    def passing():
        for _ in range(30):
            assert_same(bten.index(table, [good]), good.float())

    with oracle.threads(2):
        _together(failing, passing, failing, passing)


def test_threads_run_backward_through_one_graph():
    x = torch.ones(1000, requires_grad=True)
    loss = bten.sum(bten.mul(bten.index(x, [torch.arange(5000) % 1000]), 3))

    def gradients():
        return [torch.autograd.grad(loss, x, retain_graph=True)[0] for _ in range(30)]

    for each in _together(*[gradients] * 4):
        assert torch.stack(each).unique().tolist() == [15]


def _is_rerouted():
    return calls_to_bten(torch.ones(3).sum) > 0


def test_switching_the_drop_in_under_running_threads():
    """The product is one that bten hands back to aten. Both sides compute all of this exactly."""
    x, rows = torch.arange(4096.0).view(64, 64) % 7, torch.arange(500) % 64
    want = (x[rows] @ x + 1).sum(0)
    rounds, done = threading.Semaphore(0), threading.Event()

    def compute():
        try:
            while not done.is_set():
                assert torch.equal((x[rows] @ x + 1).sum(0), want)
                rounds.release()
        finally:
            rounds.release(1000)  # so that a failure does not leave the switch waiting
        return rerouted_calls()

    def switch():
        try:
            for choose in (bten.enable, bten.disable) * 100:
                choose()
                rounds.acquire()
        finally:
            done.set()

    assert sum(_together(compute, compute, switch)[:2]) > 0
    assert not _is_rerouted()


def test_of_two_choices_made_at_once_the_one_reported_is_in_force(monkeypatch):
    """The first thread is held up just after its choice has reached the dispatcher."""
    reroute = torch.ops.bten._reroute
    second = threading.Thread(target=bten.enable, kwargs={"only": "exp"})

    def overtaken(names, *rest):
        reroute(names, *rest)
        if names == ["sum"]:
            second.start()
            second.join(0.2)

    monkeypatch.setattr(_drop_in.untyped_ops, "_reroute", overtaken)
    try:
        bten.enable(only="sum")
        second.join()
        assert (bten.rerouted(), _is_rerouted()) == (["exp"], False)
    finally:
        bten.disable()


_FIRST_CALLS_AT_ONCE = """
import threading, torch, bten
start, sums = threading.Barrier(4), []
def work():
    start.wait()
    sums.append(bten.sum(bten.full([1 << 21], 1.0)).item())
threads = [threading.Thread(target=work) for _ in range(4)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
print(*sums)
"""


@pytest.mark.full
def test_the_first_calls_of_a_process_come_from_several_threads():
    assert child.output_of("-c", _FIRST_CALLS_AT_ONCE).split() == [f"{2.0**21}"] * 4


class _Results(torch.utils.data.Dataset):
    def __init__(self, calls):
        self.calls = calls

    def __len__(self):
        return len(self.calls)

    def __getitem__(self, position):
        return DIRECT.run(self.calls[position]), _is_rerouted()


@pytest.mark.deselect_if(sys.platform != "linux", reason="needs Linux to fork")
@pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
def test_workers_forked_after_the_thread_pool_has_run():
    """A worker that waited for the parent's pool would hang, which the timeout makes an error."""
    calls = _large_calls()
    with oracle.threads(2), bten.enabled():
        want = [DIRECT.run(call) for call in calls]
        loader = DataLoader(
            _Results(calls), None, num_workers=2, multiprocessing_context="fork", timeout=300
        )
        for (got, is_rerouted), parents in zip(loader, want, strict=True):
            assert_same(got, parents)
            assert is_rerouted
