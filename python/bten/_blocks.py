"""What `bten.enabled` returns: a `with` block, or a decorator for any kind of function."""

import inspect
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from functools import partial, wraps
from typing import Any, TypeVar, cast

from torch.utils._contextlib import context_decorator

from bten._choices import Choice, Place, Routing, blocks_from, close_blocks, open_blocks

Function = TypeVar("Function", bound=Callable[..., Any])


class _Resumed:
    """Entered for each step of one generator. Blocks that it holds open pause with it."""

    def __init__(self, routing: Routing) -> None:
        self._blocks = [Choice(routing)]

    def __enter__(self) -> None:
        open_blocks(self._blocks)

    def __exit__(self, *error: object) -> None:
        self._blocks = blocks_from(self._blocks[0]) or self._blocks
        close_blocks(self._blocks)


def _over_generator(routing: Routing, function: Callable[..., Any]) -> Callable[..., Any]:
    def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        stepped = context_decorator(_Resumed(routing), function)  # type: ignore[no-untyped-call]
        return (yield from stepped(*args, **kwargs))

    return generator


def _over_async_generator(routing: Routing, function: Callable[..., Any]) -> Callable[..., Any]:
    async def generator(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        body, resumed = function(*args, **kwargs), _Resumed(routing)
        step = partial(_first_step, body)
        while True:
            try:
                with resumed:
                    value = await step()
            except StopAsyncIteration:
                return
            try:
                step = partial(body.asend, (yield value))
            except GeneratorExit:
                with resumed:
                    await body.aclose()
                raise
            except BaseException as error:
                step = partial(body.athrow, error)

    return generator


def _first_step(body: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    """Hide `body` from the event loop, which at its end would close it ahead of its wrapper."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return body.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)


class Enabled:
    """One of these may be entered again, even while it is open or from another thread."""

    def __init__(self, routing: Routing) -> None:
        self._routing = routing
        self._open: list[Choice] = []

    def __enter__(self) -> None:
        block = Choice(self._routing)
        open_blocks([block])
        self._open.append(block)

    def __exit__(self, *error: object) -> None:
        # A generator's block may end in a thread other than the one that it began in.
        here, blocks = Place.here(), self._open[:]
        block = ([each for each in blocks if each.place.contains(here)] or blocks)[-1]
        self._open.remove(block)
        close_blocks([block])

    def __call__(self, function: Function) -> Function:
        def plain(*args: Any, **kwargs: Any) -> Any:
            with Enabled(self._routing):
                return function(*args, **kwargs)

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            with Enabled(self._routing):
                return await function(*args, **kwargs)

        if inspect.isgeneratorfunction(function):
            wrapper = _over_generator(self._routing, function)
        elif inspect.isasyncgenfunction(function):
            wrapper = _over_async_generator(self._routing, function)
        else:
            wrapper = coroutine if inspect.iscoroutinefunction(function) else plain
        return cast(Function, wraps(function)(wrapper))
