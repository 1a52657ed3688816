"""`bten.enabled` and `bten.audit` in threads, tasks, generators and forked children."""

import asyncio
import inspect
import itertools
import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import torch

import bten
from bten._audit import verdict
from bten._drop_in import preferring_bten
from harness.call_paths import calls_to_bten
from harness.devices import deterministic
from harness.planting import wrong_flip

_X = torch.ones(3)


def _on():
    """Which of three operators really reach bten."""
    names = []
    for name in ("exp", "log", "sum"):
        names += [name] * calls_to_bten(getattr(_X, name))
    return " ".join(names)


@pytest.fixture(autouse=True)
def _leaves_nothing_installed():
    yield
    with preferring_bten(True):
        left = _on(), bten.rerouted()
    bten.disable()
    assert left == ("", [])


@pytest.fixture
def threads():
    """Three functions, each of which makes a call in a thread of its own and waits for it."""
    with ExitStack() as stack:
        pools = [stack.enter_context(ThreadPoolExecutor(1)) for _ in range(3)]
        yield [lambda *call, pool=pool: pool.submit(*call).result() for pool in pools]


@pytest.fixture
def tasks():
    """The same, with asyncio tasks."""
    loop = asyncio.new_event_loop()

    async def serve(queue):
        while True:
            reply, function, *arguments = await queue.get()
            reply.set_result(function(*arguments))

    def ask(queue, *call):
        reply = loop.create_future()
        queue.put_nowait((reply, *call))
        return loop.run_until_complete(asyncio.wait_for(reply, 60))

    queues = [asyncio.Queue() for _ in range(3)]
    servers = [loop.create_task(serve(queue)) for queue in queues]
    yield [lambda *call, queue=queue: ask(queue, *call) for queue in queues]
    for server in servers:
        server.cancel()
    loop.run_until_complete(asyncio.wait(servers))
    loop.close()


@pytest.fixture(params=["threads", "tasks"])
def workers(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("names", [("sum", "sum", "sum"), ("exp", "log", "sum")], ids=" ".join)
def test_blocks_may_begin_and_end_in_any_order(names, workers):
    for order in sorted(set(itertools.permutations([0, 0, 1, 1, 2, 2]))):
        inside = {}
        for who in order:
            if who in inside:
                workers[who](inside.pop(who).close)
            else:
                inside[who] = ExitStack()
                workers[who](inside[who].enter_context, bten.enabled(only=names[who]))
            want = sorted({names[each] for each in inside})
            assert (workers[who](_on).split(), bten.rerouted()) == (want, want), order


def test_only_the_innermost_block_of_each_counts(workers):
    first, second, _ = workers
    with ExitStack() as stack:
        first(stack.enter_context, bten.enabled())
        second(stack.enter_context, bten.enabled(only="log"))
        first(stack.enter_context, bten.enabled(exclude="sum, log"))
        assert _on() == "exp log"


def test_one_block_may_be_shared(workers):
    first, second, _ = workers
    shared, inner = bten.enabled(only="sum"), ExitStack()
    first(shared.__enter__)
    second(shared.__enter__)
    first(shared.__exit__, None, None, None)
    assert _on() == "sum"
    second(inner.enter_context, bten.enabled(only="exp"))
    assert _on() == "exp"
    second(inner.close)
    second(shared.__exit__, None, None, None)


def test_a_choice_beside_a_block_outlasts_it_and_takes_nothing_from_it(workers):
    first, second, _ = workers
    for choose, wanted in ((lambda: bten.enable(only="exp"), ["exp"]), (bten.disable, [])):
        with ExitStack() as stack:
            first(stack.enter_context, bten.enabled(only="sum"))
            assert _on() == "sum"
            second(choose)
            assert _on().split() == [*wanted, "sum"]
        assert _on().split() == wanted


def test_a_choice_inside_a_block_ends_with_it(workers):
    first, second, _ = workers
    with ExitStack() as outer:
        second(outer.enter_context, bten.enabled(only="log"))
        with ExitStack() as inner:
            first(inner.enter_context, bten.enabled(only="sum"))
            first(lambda: bten.enable(only="exp"))
            assert _on() == "exp log"
        assert _on() == "log"


def test_a_tasks_block_nests_in_one_around_the_event_loop():
    async def main():
        with bten.enabled(exclude="sum"):
            inner = _on()
        return inner, _on()

    with bten.enabled():
        assert asyncio.run(main()) == ("exp log", "exp log sum")


def test_a_block_that_cannot_begin_leaves_nothing(monkeypatch):
    reroute = torch.ops.bten._reroute

    def interrupted(names, *rest):
        reroute(names, *rest)
        if names:
            raise KeyboardInterrupt

    monkeypatch.setattr(torch.ops.bten, "_reroute", interrupted)
    with pytest.raises(KeyboardInterrupt), bten.enabled():
        pass
    assert _on() == ""


def test_a_decorator_may_be_reused_and_recur():
    decorate = bten.enabled(only=iter(["sum"]))

    @decorate
    def descend(depth):
        return [*(descend(depth - 1) if depth else []), _on()]

    assert (descend(2), decorate(_on)(), _on()) == (["sum"] * 3, "sum", "")


def _conversation(seen):
    try:
        seen.append((yield _on()))
        yield _on()
    except KeyError:
        yield f"caught with {_on()}"
    finally:
        seen.append(f"ended with {_on()}")
    return "result"


def test_a_generator_has_bten_only_while_it_runs():
    decorated, seen = bten.enabled(only="sum")(_conversation), []
    assert inspect.isgeneratorfunction(decorated)
    assert decorated.__name__ == "_conversation"
    finished, closed, failed = (decorated(seen) for _ in range(3))
    assert (next(finished), next(closed), next(failed), _on()) == ("sum", "sum", "sum", "")
    with bten.enabled(only="exp"):
        assert (finished.send("sent"), _on()) == ("sum", "exp")
    assert (finished.throw(KeyError()), _on()) == ("caught with sum", "")
    with pytest.raises(StopIteration, match="result"):
        next(finished)
    closed.close()
    with pytest.raises(ZeroDivisionError):
        failed.throw(ZeroDivisionError())
    assert seen == ["sent", *["ended with sum"] * 3]


def test_a_generators_own_block_pauses_with_it_and_follows_it(workers):
    @bten.enabled(only="sum")
    def steps():
        with bten.enabled(only="exp"):
            yield _on()
            yield _on()
        yield _on()

    running = steps()
    seen = [(worker(next, running), _on()) for worker in workers]
    assert seen == [("exp", ""), ("exp", ""), ("sum", "")]


def test_a_coroutine_has_bten_until_it_returns_or_is_cancelled():
    @bten.enabled(only="sum")
    async def wait_for(event):
        await event.wait()
        return await asyncio.to_thread(_on)

    async def main():
        events = [asyncio.Event() for _ in range(3)]
        first, cancelled, last = (asyncio.create_task(wait_for(event)) for event in events)
        events[0].set()
        seen = [await first]
        cancelled.cancel()
        events[2].set()
        return [*seen, await last, _on()]

    assert inspect.iscoroutinefunction(wait_for)
    assert asyncio.run(main()) == ["sum", "sum", ""]


def test_an_async_generator_has_bten_only_while_it_runs(caplog):
    seen, kept = [], []

    @bten.enabled(only="sum")
    async def talk():
        try:
            seen.append((yield _on()))
            await asyncio.sleep(0)
            yield _on()
        except KeyError:
            yield f"caught with {_on()}"
        finally:
            await asyncio.sleep(0)
            seen.append(f"ended with {_on()}")

    async def main():
        finished, closed = talk(), talk()
        kept.extend(talk() for _ in range(8))  # for the event loop to close, in any order
        assert {await anext(each) for each in (finished, closed, *kept)} == {"sum"}
        assert (_on(), await finished.asend("sent"), _on()) == ("", "sum", "")
        assert await finished.athrow(KeyError()) == "caught with sum"
        assert [value async for value in finished] == []
        await closed.aclose()

    assert inspect.isasyncgenfunction(talk)
    asyncio.run(main())
    assert (seen, caplog.text) == (["sent", *["ended with sum"] * 10], "")


def _in_forked_child():
    """What is on at the start, in a block, and after `disable`."""
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)

    def child():
        seen = [_on(), bten.enabled(only="log")(_on)()]
        bten.disable()
        with preferring_bten(True):
            writer.send([*seen, _on()])

    process = context.Process(target=child, daemon=True)
    process.start()
    assert reader.poll(120)
    process.join()
    return reader.recv()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_keeps_only_the_blocks_around_it(workers, threads):
    first, second, _ = workers
    audit = ExitStack()
    threads[2](audit.enter_context, bten.audit())
    with ExitStack() as stack:
        stack.callback(threads[2], audit.close)
        first(stack.enter_context, bten.enabled(only="sum"))
        assert _in_forked_child() == ["", "log", ""]
        second(stack.enter_context, bten.enabled(only="exp"))
        assert second(_in_forked_child) == ["exp", "log", ""]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_worker_forked_by_a_pools_thread_gets_the_main_threads_block(threads):
    with bten.enabled(only="sum"):
        assert threads[0](_in_forked_child) == ["sum", "log", ""]


def test_audits_in_two_threads_may_overlap(threads):
    first, second, _ = threads
    one, other = ExitStack(), ExitStack()
    sums = first(one.enter_context, bten.audit(only="sum"))
    logs = second(other.enter_context, bten.audit(only="log"))
    first(_on)
    assert _on() == ""
    first(one.close)
    second(_on)
    second(other.close)
    assert (sums.operators["sum"].calls, logs.operators["log"].calls) == (1, 1)


def test_overlapping_verdicts_leave_deterministic_mode_on(monkeypatch):
    """The second thread is let into its verdict, if it can be, before the first leaves its own."""
    judge, second_is_in, first_is_out = verdict._judge_values, threading.Event(), threading.Event()

    def audit_a_mismatch():
        with bten.audit(only="flip"):
            torch.arange(3).flip(0)

    def held_up(*arguments):
        if threading.current_thread() is second:
            second_is_in.set()
            first_is_out.wait(60)
        else:
            second.start()
            second_is_in.wait(0.3)
        return judge(*arguments)

    second = threading.Thread(target=audit_a_mismatch)
    monkeypatch.setattr(verdict, "_judge_values", held_up)
    with wrong_flip(), deterministic():
        audit_a_mismatch()
        first_is_out.set()
        second.join()
        assert (second_is_in.is_set(), torch.are_deterministic_algorithms_enabled()) == (True, True)
