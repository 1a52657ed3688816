"""aten's call, compiled by Inductor. The points of a sweep share code with dynamic shapes."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import torch

from bten._check.call import Call

from .cases import Case
from .other_aten import Spellings


def _apply(function: Callable[..., Any], arguments: tuple[Any, ...], keywords: Any) -> Any:
    return function(*arguments, **keywords)


@lru_cache(maxsize=1)
def _compiled_for(series: str, dynamic: bool) -> Callable[..., Any]:
    torch.compiler.reset()
    torch._dynamo.config.capture_dynamic_output_shape_ops = True
    return torch.compile(_apply, fullgraph=True, dynamic=dynamic)


def spellings(call: Call, case: Case) -> Spellings:
    if call.name.startswith(("empty", "_amp")):
        return  # there is no loop to generate
    compiled = _compiled_for(case.series, case.axis is not None)
    aten = replace(call, result=None).on_aten()
    yield "compiled", lambda: compiled(aten.func, aten.args, aten.keywords)
