"""Sending aten's calls to bten's kernels. The routes are in C++; this keeps track of the choice."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

from bten._names import DEVICE_TYPES, Names, operator_names
from bten._ops import untyped_ops


@cache
def routes() -> dict[str, list[str]]:
    """For each name that `only` and `exclude` take, the aten overloads that it reroutes."""
    return dict(untyped_ops._routes())


REROUTABLE = operator_names("bten reroutes no operator named", routes())


@dataclass(frozen=True)
class Routing:
    operators: frozenset[str] = frozenset()
    devices: frozenset[str] = frozenset()

    @classmethod
    def of(cls, only: Names | None, exclude: Names, devices: Names) -> "Routing":
        included = frozenset(REROUTABLE if only is None else REROUTABLE.read(only))
        excluded = frozenset(REROUTABLE.read(exclude))
        device_types = frozenset(DEVICE_TYPES.read(devices))
        if "cuda" in device_types and not untyped_ops._has_cuda():
            raise RuntimeError("this build of bten has no CUDA kernels; rebuild with BTEN_CUDA=1")
        return cls(included - excluded, device_types)

    def __bool__(self) -> bool:
        return bool(self.operators and self.devices)


# What the program has enabled, and what an audit needs within reach while that is nothing.
_chosen, _standby = Routing(), Routing()
# Keeps those two equal to what is installed when several threads choose at once.
_installing = threading.Lock()


def _install(chosen: Routing, standby: Routing) -> None:
    global _chosen, _standby
    with _installing:
        if (chosen, standby) != (_chosen, _standby):
            routing = chosen or standby
            untyped_ops._reroute(sorted(routing.operators), sorted(routing.devices), not chosen)
            _chosen, _standby = chosen, standby


def enable(*, only: Names | None = None, exclude: Names = (), devices: Names = "cpu") -> None:
    """Run bten's kernels wherever this process calls aten's, forward and backward, in any thread.

    `only` and `exclude` take the names in `bten.reroutable()`. `devices` takes "cpu" and "cuda".
    Each call replaces the choice before it. What bten does not support still runs on aten.
    Call it while no other thread is running operators.
    """
    _install(Routing.of(only, exclude, devices), _standby)


def disable() -> None:
    """Give every operator back to aten."""
    _install(Routing(), _standby)


@contextmanager
def enabled(
    *, only: Names | None = None, exclude: Names = (), devices: Names = "cpu"
) -> Iterator[None]:
    """`enable` for a `with` block or a decorated function; what held before comes back after."""
    before = _chosen
    enable(only=only, exclude=exclude, devices=devices)
    try:
        yield
    finally:
        _install(before, _standby)


def reroutable() -> list[str]:
    """Return the operator names that `only` and `exclude` take."""
    return sorted(routes())


def rerouted() -> list[str]:
    """Return the names of the operators that are enabled now."""
    return sorted(_chosen.operators) if _chosen else []


@contextmanager
def on_standby(routing: Routing) -> Iterator[None]:
    """While bten is not enabled, install `routing` for the sole use of `preferring_bten`."""
    before = _standby
    _install(_chosen, routing)
    try:
        yield
    finally:
        _install(_chosen, before)


@contextmanager
def preferring_bten(prefer: bool) -> Iterator[None]:
    """Choose the side on which this thread's rerouted calls run."""
    bypassed, insisted = untyped_ops._bypass(not prefer), untyped_ops._insist(prefer)
    try:
        yield
    finally:
        untyped_ops._bypass(bypassed)
        untyped_ops._insist(insisted)
