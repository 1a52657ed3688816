"""Where bten enters Inductor, which has no public hook this late in a compilation.

Each wrapper acts only on a graph that holds a bten call or that came through bten's backend.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from torch._functorch import config as functorch_config
from torch._guards import TracingContext
from torch._inductor import compile_fx
from torch._inductor.codecache import FxGraphHashDetails
from torch._inductor.custom_graph_pass import get_hash_for_files
from torch._inductor.fx_passes import joint_graph, reinplace
from torch._inductor.scheduler import Scheduler
from torch._library.utils import is_builtin
from torch._ops import OpOverload, OpOverloadPacket
from torch.fx import Graph, GraphModule
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

import bten
from bten import _tracing
from bten._inductor import hazards
from bten._inductor.fusion import reads_only_where_it_writes
from bten._inductor.in_place import plan_writes

T = TypeVar("T")

_any_graph = ContextVar("any_graph", default=False)


class _Compilation(NamedTuple):
    graph: Graph
    views: set[int]  # the positions of the results that are views of an input in eager too
    first_saved: int | None  # the position from which results are saved for backward


_compiling: ContextVar[_Compilation | None] = ContextVar("compiling", default=None)


@contextmanager
def _setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def for_any_graph() -> AbstractContextManager[None]:
    """Correct what is compiled in this block even if it holds no bten call."""
    return _setting(_any_graph, True)


@cache
def revision() -> str:
    """For cache keys: changes when the corrections do."""
    sources = (*sorted(map(str, Path(__file__).parent.glob("*.py"))), _tracing.__file__)
    return get_hash_for_files(sources, bten.__version__).hex()


def _operators(module: GraphModule) -> Iterator[OpOverload]:
    """Including those in subgraphs, and those that a wrapper takes as an argument."""
    for part in module.modules():
        for node in part.graph.nodes if isinstance(part, GraphModule) else ():
            for item in (node.target, *node.args):
                if isinstance(item, OpOverloadPacket):
                    yield from (getattr(item, overload) for overload in item)
                elif isinstance(item, OpOverload):
                    yield item


def _is_ours(module: GraphModule) -> bool:
    return _any_graph.get() or any(op.namespace == "bten" for op in _operators(module))


def _compilation(graph: Graph, is_backward: bool) -> _Compilation:
    context = TracingContext.try_get()
    if is_backward or context is None or (meta := context.fw_metadata) is None:
        return _Compilation(graph, set(), None)
    first = len(meta.tokens) + meta.num_mutated_inp_runtime_indices
    views = {
        position
        for position, result in enumerate(meta.output_info, first)
        if result.output_type.name in ("alias_of_input", "is_input")
    }
    return _Compilation(graph, views, len(meta.tokens) + meta.num_forward)


def _hash(original: Any, details: Any, module: Any, inputs: Any, *args: Any, **kwargs: Any) -> None:
    """Never load what was compiled without these corrections.

    The first key is made before tracing, when a custom operator or a subclass may hide a bten call.
    """
    original(details, module, inputs, *args, **kwargs)
    if module is not None and (
        _any_graph.get()
        or not all(map(is_builtin, _operators(module)))
        or any(map(is_traceable_wrapper_subclass, inputs))
    ):
        details.bten_revision = revision()


def _simplify(original: Any, module: GraphModule, *args: Any, **kwargs: Any) -> None:
    """Inductor replaces `x * 1` and `x + 0` by `x`, even as a result, and then describes `x` with
    the strides of the copy. They cost next to nothing in a fused loop, so they stay.
    """
    if not _is_ours(module):
        original(module, *args, **kwargs)


def _trace(original: Any, module: GraphModule, *args: Any, **kwargs: Any) -> Any:
    """A call such as `bten.reshape` may leave only aten's views in the traced graph."""
    with _setting(_any_graph, _is_ours(module)):
        return original(module, *args, **kwargs)


def _partition(original: Any, module: GraphModule, *args: Any, **kwargs: Any) -> Any:
    """Save a tensor rather than its view, which `hazards.separate_saved` might have to copy."""
    settings = {"recompute_views": True} if _is_ours(module) else {}
    with functorch_config.patch(settings):
        return original(module, *args, **kwargs)


def _compile(original: Any, module: GraphModule, *args: Any, **kwargs: Any) -> Any:
    ours = _compilation(module.graph, bool(kwargs.get("is_backward"))) if _is_ours(module) else None
    with _setting(_compiling, ours):
        return original(module, *args, **kwargs)


def _reinplace(original: Callable[..., None], graph: Graph, **options: Any) -> None:
    if (compiling := _compiling.get()) is None:
        return original(graph, **options)
    outermost, views, first_saved = compiling
    if graph is outermost and first_saved is not None:
        hazards.separate_saved(graph, first_saved)
    with hazards.averted(graph, views if graph is outermost else set()):
        plan_writes(graph)
        hazards.separate_operands(graph)
        original(graph, **options)


def _can_fuse(original: Any, scheduler: Any, dependency: Any, reader: Any, writer: Any) -> bool:
    return original(scheduler, dependency, reader, writer) and (
        _compiling.get() is None
        or reads_only_where_it_writes(scheduler, dependency, reader, writer)
    )


def _wrap(owner: object, name: str, wrapper: Callable[..., Any]) -> None:
    original = getattr(owner, name)
    setattr(
        owner, name, wraps(original)(lambda *args, **kwargs: wrapper(original, *args, **kwargs))
    )


def install() -> None:
    _wrap(FxGraphHashDetails, "__init__", _hash)
    _wrap(joint_graph, "remove_no_ops", _simplify)
    _wrap(compile_fx, "compile_fx", _trace)
    _wrap(compile_fx, "min_cut_rematerialization_partition", _partition)
    _wrap(compile_fx, "fx_codegen_and_compile", _compile)
    _wrap(reinplace, "reinplace_inplaceable_ops_core", _reinplace)
    _wrap(Scheduler, "fusable_weak_dep", _can_fuse)
