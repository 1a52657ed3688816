"""Sends a function's calls elsewhere by exchanging its code.

The function stays the same object, so the change reaches every module that has imported it by name
and every method that is already bound. It keeps its globals and shows its old source, which is what
TorchScript and torch_geometric's templates read. It keeps its parameters too, because Dynamo
remembers those of each function that it has seen.
"""

import inspect
import sys
from collections.abc import Callable
from functools import partial
from types import CodeType, FrameType, FunctionType
from typing import Any

_originals: dict[FunctionType, FunctionType] = {}


def _detour_name(function: FunctionType) -> str:
    """The global of the function's own module that holds its replacement."""
    return "_bten_" + function.__qualname__.replace(".", "_")


def _forwarding_code(function: FunctionType) -> CodeType:
    parameters = inspect.signature(function).parameters.values()
    names = inspect.Signature([p.replace(default=p.empty, annotation=p.empty) for p in parameters])
    source = f"def {function.__name__}{names}: return {_detour_name(function)}{names}"
    constants = compile(source, __file__, "exec").co_consts
    return next(each for each in constants if isinstance(each, CodeType))


def divert(function: Any, replacement: Callable[..., Any]) -> None:
    """Make `function(...)` return `replacement(original, ...)`, with every default filled in."""
    # One with a closure is another library's wrapper, and could not take other code.
    if function in _originals or not isinstance(function, FunctionType) or function.__closure__:
        return
    original = FunctionType(function.__code__, function.__globals__, None, function.__defaults__)
    original.__annotations__ = function.__annotations__
    function.__globals__[_detour_name(function)] = partial(replacement, original)
    function.__code__ = _forwarding_code(function)
    _originals[function] = vars(function)["__wrapped__"] = original


def is_diverting() -> bool:
    return bool(_originals)


def restore_all() -> None:
    while _originals:
        function, original = _originals.popitem()
        function.__code__ = original.__code__
        del vars(function)["__wrapped__"]
        function.__globals__.pop(_detour_name(function), None)


def caller() -> FrameType:
    """For a replacement: the frame that called the diverted function."""
    return sys._getframe(3)
